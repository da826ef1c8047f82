package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"

	"chubby/daemon/consensus"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

// transfers remembers the last order for which this member stepped aside. If its successor cannot win, the client
// sends the order to whoever does, and the cell would elect over and over.
type transfers struct {
	mu           sync.Mutex // guards the rest, and is held throughout a transfer
	session, seq uint64
}

// prepareTransfer lets the command through only on the member that it names. Any other steps aside for that one.
// The answer is then dropped with the term, and the client asks the next master.
func (r *replica) prepareTransfer(ctx context.Context, command *wire.Command) error {
	name := command.GetTransfer().GetName()
	roster, _ := r.server.Roster()
	i := slices.IndexFunc(roster.GetMembers(), func(m *wire.Member) bool { return m.Name == name || m.Id == name })
	if i < 0 {
		return wire.Errorf(wire.Code_NOT_FOUND, "there is no member %.300q; see chubby members", name)
	}
	successor := roster.Members[i]
	if successor.Id == r.member.self.ID {
		return nil
	}
	t := &r.transfers
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.session == command.Session && t.seq == command.Seq {
		return wire.Errorf(wire.Code_CONFLICT, "%q stood for election and did not stay the master; its log may say why", successor.Name)
	}
	err := r.node.Transfer(ctx, successor.Id)
	if !errors.Is(err, consensus.ErrNotLeader) && ctx.Err() == nil {
		return wire.Errorf(wire.Code_CONFLICT, "%q cannot become the master: %v; see chubby members", successor.Name, err)
	}
	t.session, t.seq = command.Session, command.Seq
	wait.Sleep(ctx, r.member.settings.AnswerTimeout())
	return wire.Errorf(wire.Code_UNAVAILABLE, "the master changed; ask again")
}
