package daemon

import (
	"context"
	"slices"
	"time"

	"chubby/daemon/consensus"
	"chubby/daemon/reconcile"
	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/membership"
)

// probeTimeout is how long a member may take to show that it still answers. An enrolment must have time left after it.
const probeTimeout = 3 * time.Second

// tendRoster starts the master's tasks that keep the roster up to date. They end with ctx.
func (r *replica) tendRoster(ctx context.Context) {
	m := r.member
	m.tasks.Go(func() { r.keys.Lead(ctx, m.logger) })
	m.tasks.Go(func() { reconcile.Credentials(ctx, r.server) })
	if m.settings.SecretFile != "" {
		m.tasks.Go(func() {
			reconcile.Secret(ctx, r.server, string(m.settings.SecretFile), m.identity.Authority.Certificate(), m.logger)
		})
	}
	m.tasks.Go(func() {
		reconcile.Agents(ctx, r.server, m.gossip.Members, time.Duration(m.settings.ForgetAgentAfter), m.logger)
	})
}

// retire is the Retire of enrol.Config.
func (r *replica) retire(ctx context.Context, old *wire.Member, successorAddress string) error {
	if address, answers := r.stillAnswers(ctx, old, successorAddress); answers {
		return wire.Errorf(wire.Code_ALREADY_EXISTS, "its member %q still answers at %s; stop that one, or give this host another --name", old.Name, address)
	}
	return r.voters.PrepareRemoval(ctx, old.Id)
}

// hasRun is the HasRun of enrol.Config.
func (r *replica) hasRun(id string) bool {
	return slices.ContainsFunc(r.node.Servers(), func(s consensus.Server) bool { return s.ID == id && (s.Voter || s.MatchIndex > 0) }) ||
		slices.ContainsFunc(r.member.gossip.Members(), func(m membership.Member) bool { return m.ID == id && m.Version != 0 })
}

// stillAnswers takes any sign of life: to Raft, to gossip, or to a call from any replica.
func (r *replica) stillAnswers(ctx context.Context, old *wire.Member, successorAddress string) (address string, answers bool) {
	m, address := r.member, r.addressOf(old.Id)
	if slices.ContainsFunc(r.node.Servers(), func(s consensus.Server) bool {
		return s.ID == old.Id && time.Since(s.LastContact) <= m.settings.AnswerTimeout()
	}) {
		return address, true
	}
	// Gossip takes seconds to notice a death. There is no need to wait for that if the successor has the address.
	if old.Agent && address != successorAddress && slices.ContainsFunc(m.gossip.Members(), func(other membership.Member) bool { return other.ID == old.Id && other.Alive }) {
		return address, true
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout+probeTimeout/4)
	defer cancel()
	// The member may be cut off from the master alone, and still be serving its clients through another replica.
	others := slices.DeleteFunc(m.peers.OtherReplicas(), func(other membership.Member) bool { return other.ID == old.Id })
	found := make(chan []*wire.MemberStatus, 1+len(others))
	go func() { found <- []*wire.MemberStatus{r.probe(ctx, old.Id)} }()
	for _, other := range others {
		go func() {
			answer, _ := m.peers.Ask(ctx, other.ID, other.Address, &wire.Hello{Probe: old.Id}) // one that is down must not block a replacement
			found <- answer.GetStatus().GetMembers()
		}()
	}
	for range cap(found) {
		for _, seen := range <-found {
			if seen.Alive {
				return seen.Address, true
			}
		}
	}
	return address, false
}

// probe is the Probe of master.Config.
func (r *replica) probe(ctx context.Context, id string) *wire.MemberStatus {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	address := r.addressOf(id)
	conn, err := r.member.port.Dial(ctx, address, pki.ServiceGossip, id)
	if err == nil {
		conn.Close()
	}
	return &wire.MemberStatus{Id: id, Address: address, Alive: err == nil}
}

// addressOf returns where a member was last heard of, or else where it joined.
func (r *replica) addressOf(id string) string {
	if address, known := r.member.gossip.Address(id); known {
		return address
	}
	roster, _ := r.server.Roster()
	return roster.Member(id).GetAddress()
}
