package consensus

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"chubby/internal/wait"
)

// Why Transfer refuses a member.
var (
	ErrNoVote    = errors.New("it has no vote")
	ErrNotFit    = errors.New("it is not answering, or is catching up")
	ErrFarBehind = errors.New("it is too far behind")
)

// Transfer ends this member's term, and has another voter stand for election. It returns ErrNotLeader once it has.
// Should that voter not win, the timers elect another.
//
// It does not use Raft's transfer, which is not safe for a member that goes on running: see handOver.
func (n *Node) Transfer(ctx context.Context, id string) error {
	return n.change(ctx, func(t *Term) error {
		voters := n.voters()
		if !slices.Contains(voters, id) {
			return ErrNoVote
		}
		if !slices.ContainsFunc(n.survey(t.number, "", len(voters)), func(c candidate) bool { return c.id == id }) {
			return cmp.Or(stillWanted(ctx, t), ErrNotFit)
		}
		// The cell serves nothing from when the term ends until the successor has the whole log. So the successor
		// must first show that it can get to the present end in the time that stepAside will give it.
		catchUp, cancel := context.WithTimeout(t.ctx, n.config.FailoverTimeout)
		defer cancel()
		for end := n.raft.LastIndex(); n.peer(id).progressIn(t.number).matchIndex < end; {
			if !wait.Sleep(catchUp, n.config.FailoverTimeout/128) {
				return cmp.Or(stillWanted(ctx, t), ErrFarBehind)
			}
		}
		if err := stillWanted(ctx, t); err != nil {
			return err
		}
		n.config.Logger.Info("handing over as master, as an administrator has asked", slog.Group("to", "member", id))
		n.stepAside(t, id)
		return ErrNotLeader
	})
}
