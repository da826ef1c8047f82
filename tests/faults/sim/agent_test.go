package sim

import (
	"context"
	"errors"
	"net"
	"time"

	"chubby/daemon/relay"
	"chubby/internal/testkit/memnet"
	"chubby/internal/wait"
	"chubby/internal/wire"
	"chubby/tests/faults/workload"
)

const agentName = "agent"

// agent is a relay on a member without Raft. A replica that is cut off soon finds out from Raft, and recalls its
// clients' caches. An agent does not, so its clients go on until their leases are over.
type agent struct {
	cell *cell
	ctx  context.Context
}

// startAgent starts one that is cut off from the replicas, and connected again, over and over. The simulation has
// no local socket, so its clients come by the network.
func (c *cell) startAgent() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	a, clock := agent{c, ctx}, &hostClock{rate: c.anyRate()}
	r := relay.Start(relay.Config{Upstream: a, Logger: c.logger(agentName), Clock: func() time.Duration { return c.read(clock) }})
	port := c.network.Listen(agentName, "client").Serve(func(conn net.Conn, from string) {
		r.ServeRemote(conn, relay.Remote{Credentials: from, Name: from, Admin: true, Replica: a, Direct: func(link *wire.Link, _ *wire.Hello) { link.Close() }})
	})
	stopCutting := workload.Flap(workload.Between(c.random, time.Second, 1500*time.Millisecond), func() func() {
		return c.network.Separate([]string{agentName}, c.memberNames)
	})
	return func() {
		stopCutting()
		cancel()
		_ = port.Close()
		r.Stop()
		c.network.Reset(agentName)
	}
}

// Route implements relay.Upstream. It stands in for the locator by looking at the members themselves.
func (a agent) Route(ctx context.Context) (relay.Route, error) {
	p, changed := a.cell.master(), make(chan struct{})
	if p == nil {
		return relay.Route{}, errors.New("there is no master")
	}
	go func() {
		defer close(changed)
		for a.cell.master() == p && wait.Sleep(a.ctx, 200*time.Millisecond) { //nolint:revive // it only waits
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	conn, err := a.cell.network.Dial(ctx, memnet.Route{From: agentName, To: p.host}, "relay")
	return relay.Route{Conn: conn, Changed: changed}, err
}

func (agent) Detour(context.Context) (relay.Route, error) {
	return relay.Route{}, errors.ErrUnsupported
}
func (agent) Stretch(pause time.Duration) time.Duration { return pause }
func (agent) Master() (*wire.Redirect, <-chan struct{}) { return &wire.Redirect{}, nil }
func (agent) Addresses() []string                       { return nil }
