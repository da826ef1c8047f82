package sim

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"chubby/client"
	"chubby/internal/testkit/memnet"
	"chubby/internal/wait"
)

// These are single faults that a schedule hits only once in thousands.

// inRelayedCell runs a test in a sound cell whose clients all stay with relays.
func inRelayedCell(t *testing.T, test func(*testing.T, *cell)) {
	synctest.Test(t, func(t *testing.T) {
		c := newCell(t, rand.New(rand.NewPCG(1, 0)))
		c.direct, c.moves, c.gathered = false, false, false
		defer c.end()
		test(t, c)
	})
}

func (c *cell) connectThrough(m *member, lease time.Duration) *client.Session {
	options := c.newUser("through " + m.name).options
	options.Cell, options.Lease = m.name+":1", lease
	s, err := client.Connect(c.t.Context(), options)
	if err != nil {
		c.t.Fatal(err)
	}
	return s
}

func (c *cell) follower() *member {
	if c.master().name == c.members[0].name {
		return c.members[1]
	}
	return c.members[0]
}

func TestRelayReachesEachOfManyShortLivedMastersAtOnce(t *testing.T) {
	inRelayedCell(t, func(t *testing.T, c *cell) {
		s := c.connectThrough(c.follower(), 10*time.Second)
		defer s.Close()
		for i := range 12 {
			old := c.master()
			_ = old.node.Demote(t.Context(), old.name) // which only hands over
			c.eventually(func() bool { return c.master() != nil })
			ctx, cancel := context.WithTimeout(t.Context(), 150*time.Millisecond)
			_, err := s.Write(ctx, "/file", nil, client.WriteOptions{})
			if cancel(); err != nil {
				t.Fatalf("after hand-over %d: %v", i+1, err)
			}
		}
	})
}

func TestClientLeavesAReplicaThatSendsEventsButHearsNothing(t *testing.T) {
	inRelayedCell(t, func(t *testing.T, c *cell) {
		deaf := c.follower()
		s := c.connectThrough(deaf, 2*time.Second)
		defer s.Close()
		if _, err := s.Watch(t.Context(), "/busy", false); err != nil {
			t.Fatal(err)
		}
		writer := c.connectThrough(c.members[slices.Index(c.memberNames, c.master().name)], 10*time.Second)
		defer writer.Close()
		ctx, stop := context.WithTimeout(t.Context(), 5*time.Second)
		defer stop()
		defer c.network.Block(memnet.Route{From: "through " + deaf.name, To: deaf.name})()
		defer c.network.Impose(memnet.Fault{Delay: 10 * time.Millisecond}, memnet.Route{From: "through " + deaf.name, To: memnet.Any})()
		for wait.Sleep(ctx, 5*time.Millisecond) {
			go func() { _, _ = writer.Write(ctx, "/busy", nil, client.WriteOptions{}) }()
		}
		if s.State() != client.Safe {
			t.Fatalf("the session is in state %v", s.State())
		}
	})
}
