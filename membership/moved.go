package membership

import (
	"context"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wait"
)

// copyCheckPause is how long a live member may take to answer at its known address, and the pause between two such tests.
const copyCheckPause = time.Second

// mayHaveMoved reports whether a member's candidate address is worth trying.
//
// A copy of a member's folder, as on a cloned host, announces the member at a new address and answers there,
// until the replicas have told it to stop. Taking its word would leave everyone dialling a dead port. So this
// waits while both addresses answer. If the candidate falls silent first, it was a copy, and is dropped. If the
// old address does, the member has moved. Both may also lead to the same process, so the wait has a time limit.
func (g *Gossip) mayHaveMoved(ctx context.Context, e entry) bool {
	for began := time.Now(); e.Alive && time.Since(began) < answerOutranksGossip && g.answers(ctx, e.ID, e.Address); {
		if !g.answers(ctx, e.ID, e.candidate) {
			g.book.tried(e.ID, e.candidate, false)
			return false
		}
		wait.Sleep(ctx, copyCheckPause)
	}
	return true
}

// followBack looks for a member at the address that memberlist has for it, if it is silent at the book's.
//
// A member moves, and the book follows at once. It moves back before memberlist has given up on the first address.
// To memberlist it has then been there all along, so no event will ever correct the book.
func (g *Gossip) followBack(ctx context.Context, e entry) {
	if !g.answers(ctx, e.ID, e.Address) {
		g.tryCandidate(ctx, e.ID, e.gossiped)
	}
}

func (g *Gossip) answers(ctx context.Context, id, address string) bool {
	dial, cancel := context.WithTimeout(ctx, copyCheckPause)
	defer cancel()
	conn, err := g.config.Network.Dial(dial, address, pki.ServiceGossip, id)
	if err == nil {
		conn.Close()
	}
	return err == nil
}
