package membership

import (
	"context"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wait"
)

// twinPause is how long a live member may take to answer at its known address, and the pause between two such tests.
const twinPause = time.Second

// mayHaveMoved waits while a member answers at both its known address and a candidate one. If the candidate is
// the first to fall silent, it drops that and returns false.
//
// A copy of a member's folder, as on a cloned host, announces the member at a new address and answers there,
// until the replicas have told it to stop. Taking its word would leave everyone dialling a dead port. A member
// that has moved does not answer at the old address, unless that leads to the same host: so the wait has an end.
func (g *Gossip) mayHaveMoved(ctx context.Context, e entry) bool {
	answers := func(address string) bool {
		dial, cancel := context.WithTimeout(ctx, twinPause)
		defer cancel()
		conn, err := g.config.Network.Dial(dial, address, pki.ServiceGossip, e.ID)
		if err == nil {
			conn.Close()
		}
		return err == nil
	}
	for began := time.Now(); e.Alive && time.Since(began) < proofOutlasts && answers(e.Address); {
		if !answers(e.candidate) {
			g.book.tried(e.ID, e.candidate, false)
			return false
		}
		wait.Sleep(ctx, twinPause)
	}
	return true
}
