package membership

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"

	"chubby/daemon/port"
)

// gated is a network on which dials to one address fail while the gate is shut.
type gated struct {
	*port.Port
	address string
	shut    atomic.Bool
}

func (g *gated) Dial(ctx context.Context, address, service, id string) (net.Conn, error) {
	if address == g.address && g.shut.Load() {
		return nil, net.ErrClosed
	}
	return g.Port.Dial(ctx, address, service, id)
}

// memberlist never gives up on the first address here, so it has no news when the member answers there again.
// The same happens when a member is too slow to answer just while a copy of it runs.
func TestAMemberIsFoundAgainAtTheAddressThatItLeft(t *testing.T) {
	nodes := newNodes(t, 2)
	for _, n := range nodes {
		n.config.tune = func(c *memberlist.Config) { c.ProbeInterval = time.Hour }
	}
	observer, home := nodes[0], nodes[1]
	home.start()
	network := &gated{Port: observer.listen(), address: home.address()}
	observer.config.Network = network
	observer.run(home.address())
	converge(nodes...)

	network.shut.Store(true)
	away := &node{t: t, credentials: home.credentials, config: home.config}
	away.config.File += ".away"
	away.start(observer.address())
	observer.awaitMember(away, true)

	away.stop()
	network.shut.Store(false)
	observer.awaitMember(home, true)
}
