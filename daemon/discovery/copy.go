package discovery

import (
	"context"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wire"
)

// findCopyTimeout is how long a member that has been told to stop may delay that, for the sake of its message.
const findCopyTimeout = 3 * time.Second

// FindCopy returns the address of another process that runs as this member, or "" if it finds none.
//
// Gossip tells a member nothing about itself. But the other replicas keep the address of the process that they
// met first for as long as it answers, so this asks them.
func (p *Peers) FindCopy(ctx context.Context, ownAddress string) string {
	ctx, cancel := context.WithTimeout(ctx, findCopyTimeout)
	defer cancel()
	others := p.OtherReplicas()
	answers := make(chan string, len(others))
	for _, other := range others {
		go func() {
			answer, _ := p.Ask(ctx, other.ID, other.Address, &wire.Hello{Status: true})
			answers <- p.copyIn(ctx, answer.GetStatus(), ownAddress)
		}()
	}
	for range others {
		if address := <-answers; address != "" {
			return address
		}
	}
	return ""
}

// copyIn returns the other address that a status has for this member, if this member answers there.
func (p *Peers) copyIn(ctx context.Context, status *wire.Status, ownAddress string) string {
	for _, m := range status.GetMembers() {
		if m.Id == p.config.Self && m.Address != ownAddress {
			if conn, err := p.config.Port.Dial(ctx, m.Address, pki.ServiceGossip, m.Id); err == nil {
				conn.Close()
				return m.Address
			}
		}
	}
	return ""
}
