package daemon

import (
	"context"

	"chubby/daemon/verify"
	"chubby/internal/wire"
)

func (r *replica) newVerifier() *verify.Verifier {
	return verify.New(r.ctx, verify.Config{
		ID: r.self.ID, Logger: r.log, Replicas: r.replicasToVerify, Ask: r.askDigest,
		Propose: func(ctx context.Context, c *wire.Command) (*wire.Result, error) { return r.server.Propose(ctx, c, nil) },
		Quarantine: func(reason string) {
			if r.awaitStart(r.ctx, nil) { // a verdict may be among the first entries that it applies
				r.node.Quarantine(reason)
			}
		},
	})
}

func (r *replica) replicasToVerify() (replicas []verify.Replica) {
	roster := r.roster()
	for _, s := range r.node.Servers() {
		if m := findMember(roster, s.ID); m != nil {
			replicas = append(replicas, verify.Replica{ID: s.ID, Name: m.Name, Voter: s.Voter})
		}
	}
	return replicas
}

func (r *replica) askDigest(ctx context.Context, id string, index uint64) []byte {
	address, _ := r.gossip.Address(id)
	answer, _ := r.ask(ctx, id, address, &wire.Hello{Digest: index}) // it then counts as silent
	return answer.GetDigest().GetSum()
}
