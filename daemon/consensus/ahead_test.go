package consensus

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"chubby/internal/testkit/memnet"
	"chubby/internal/testkit/memstore"
	"chubby/internal/wait"
)

const farAway = timeout / 5 // one way

// moveApart delays every link, and opens the connections that requests will need side by side.
func (c *cell) moveApart() {
	c.net.Impose(memnet.Fault{Delay: farAway}, memnet.Route{From: memnet.Any, To: memnet.Any})
	for range 10 {
		c.overlap("warm", "warm")
		time.Sleep(timeout)
	}
}

// overlap submits an entry, and another while the first is on its way to the followers.
func (c *cell) overlap(first, second string) Proposal {
	p, err := c.term.Submit([]byte(first))
	c.must(err)
	<-p.Stored
	time.Sleep(atOnce)
	p, err = c.term.Submit([]byte(second))
	c.must(err)
	return p
}

func TestEntryDoesNotWaitForTheAnswerToTheOneBefore(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.moveApart()
		c.write(1, 0) // after which Raft has nothing of its own on the way
		c.within(2*farAway+2*atOnce, "two commits", func() { <-c.overlap("x", "y").Applied })
		c.settle()
		if !strings.HasSuffix(c.state("b"), " x y ") {
			c.Fatalf("state is %q", c.state("b"))
		}
	})
}

func TestEntrySentAheadCountsOnlyOnceItIsStored(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.moveApart()
		c.isolate("c")
		c.write(1, 0)
		second := c.overlap("x", "y")
		time.Sleep(farAway - atOnce/2)
		c.disk("b").Inject(memstore.Faults{Write: errDisk})
		<-c.term.Done()
		if wait.IsClosed(second.Applied) || !strings.HasSuffix(c.state("a"), " x ") {
			c.Fatalf("state is %q, and only x has reached a majority", c.state("a"))
		}
	})
}

func TestEntryThatOvertakesItsPredecessorIsSentAgain(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.moveApart()
		c.isolate("c")
		c.write(1, 0)
		heal := c.net.Impose(memnet.Fault{Delay: 2 * atOnce}, memnet.Route{From: "a", To: "b"})
		time.AfterFunc(atOnce/2, heal)
		<-c.overlap("x", "y").Applied
		if stored, _ := c.disk("b").LastIndex(); stored != c.term.node.Stats().AppliedIndex {
			c.Fatalf("entry %d has applied, and b has only %d", c.term.node.Stats().AppliedIndex, stored)
		}
	})
}

func TestAnswerAheadIsUsedOnceAndOnlyForTheRunThatGaveIt(t *testing.T) {
	for _, restarted := range []bool{false, true} {
		p, first, second := new(peer), position{1, 5}, position{1, 6}
		p.acceptedAhead(first)
		a := p.goAhead(first, second)
		a.accepted = true
		close(a.done)
		if restarted {
			p.contact.nonce++
		}
		if once, twice := p.acceptedAhead(second), p.acceptedAhead(second); once == restarted || twice {
			t.Errorf("with restarted %v, the answer was used: %v, and again: %v", restarted, once, twice)
		}
	}
}

// clogged is a network whose dials can be made to hang, as when a listener's queue is full.
type clogged struct {
	Network
	now *atomic.Bool
}

func (c clogged) Dial(ctx context.Context, id string) (net.Conn, error) {
	if c.now.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return c.Network.Dial(ctx, id)
}

func TestEntryNeverWaitsForADialToGoAhead(t *testing.T) {
	simulate(t, 0, Config{}, func(c *cell) {
		var hang atomic.Bool
		c.listen = func(id string) Network { return clogged{c.net.listen(id), &hang} }
		c.form(2)
		c.write(1, 0)
		b, written := c.term.node.peer("b"), time.Now()
		for !b.progressIn(c.term.number).answered.After(written) { // so that no heartbeat needs a connection for a while
			time.Sleep(hop)
		}
		only := b.takeIdle()
		b.closeIdle()
		b.keepIdle(only)
		hang.Store(true)
		c.within(atOnce, "two commits over one connection", func() {
			inBackground(func() error { return c.term.Propose([]byte("x")) })
			time.Sleep(hop / 2)
			c.must(c.term.Propose([]byte("y")))
		})
	})
}
