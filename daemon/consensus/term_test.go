package consensus

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"chubby/internal/testkit/memstore"
	"chubby/internal/wait"
)

func TestTermIsDeliveredOnlyWhenMachineIsCurrent(t *testing.T) {
	simulate(t, 1, Config{}, func(c *cell) {
		c.write(2, 0)
		c.stop("a")
		slow := &words{gate: make(chan struct{})}
		c.startWith("a", slow)
		time.Sleep(4 * timeout)
		if len(c.terms) > 0 || c.nodes["a"].Stats().AppliedIndex > 1 {
			c.Error("the Machine has applied nothing, yet the node is ready")
		}
		close(slow.gate)
		c.elected()
		if slow.String() != "first 1 2 " {
			c.Fatalf("state is %q", slow)
		}
	})
}

func TestOldTermStaysOverWhenItsMemberLeadsAgain(t *testing.T) {
	simulate(t, 1, Config{}, func(c *cell) {
		old := c.term
		c.nodes["a"].standForElection()
		c.elected()
		c.wantError(old.Propose([]byte("stale")), ErrNotLeader.Error())
		c.wantError(old.Confirm(), ErrNotLeader.Error())
		c.undisturbed(timeout)
	})
}

func TestEachConcurrentProposalReturnsAfterItsOwnEntry(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		var all sync.WaitGroup
		for letter := range rune(100) {
			all.Go(func() {
				word := "w" + string('Ā'+letter)
				if err := c.term.Propose([]byte(word)); err != nil || !strings.Contains(c.state("a"), word) {
					c.Errorf("%s is not applied; error %v", word, err)
				}
			})
		}
		all.Wait()
		c.settle()
	})
}

func TestOversizeProposalEndsOnlyTheTerm(t *testing.T) {
	simulate(t, 1, Config{}, func(c *cell) {
		c.wantError(c.term.Propose(make([]byte, MaxEntryBytes+1)), "over the limit")
		c.elected()
		c.write(1, 0)
	})
}

func TestConfirmTakesOneRoundTripAndIsShared(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.isolate("c")
		c.must(c.term.Confirm())
		c.within(4*hop, "a round, and perhaps a dial", func() { c.must(c.term.Confirm()) })
		before := c.net.carried("a", "b")
		c.within(6*hop, "a thousand rounds", func() {
			var all sync.WaitGroup
			for range 1000 {
				all.Go(func() {
					if err := c.term.Confirm(); err != nil {
						c.Error(err)
					}
				})
			}
			all.Wait()
		})
		if sent := c.net.carried("a", "b") - before; sent > 100 {
			c.Fatalf("sent %d bytes", sent)
		}
	})
}

func TestConfirmIgnoresStandbys(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.addStandby("d")
		c.addStandby("e")
		c.settle()
		c.isolate("b")
		c.isolate("c")
		c.wantError(c.term.Confirm(), ErrNotLeader.Error())
	})
}

// depose elects b while a, which hears nothing from b or c, still believes that it leads.
func (c *cell) depose() (old *Term) {
	old = c.term
	for _, id := range []string{"b", "c"} {
		c.net.hold(id, "a")
	}
	time.Sleep(10 * hop)
	for _, id := range []string{"b", "c"} {
		c.net.hold("a", id)
	}
	c.nodes["b"].standForElection()
	c.elected()
	if wait.IsClosed(old.Done()) {
		c.Fatal("the old leader already knows")
	}
	return old
}

func TestConfirmIgnoresAnswersToEarlierMessages(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		old := c.term
		c.must(old.Confirm())
		time.Sleep(10 * hop)
		earlier := inBackground(old.Confirm)
		time.Sleep(hop / 2) // its questions are on their way
		c.depose()
		later := inBackground(old.Confirm)
		time.Sleep(hop)
		c.nodes["b"].halt() // so that nothing but the old answers reaches a
		c.net.release("c", "a")
		c.must(<-earlier)
		c.wantError(<-later, ErrNotLeader.Error())
	})
}

func TestConfirmRejectsAnswersFromLaterTerm(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		old := c.depose()
		c.disk("a").Inject(memstore.Faults{Delay: 2 * timeout}) // keeps its Raft from stepping down
		inBackground(func() error { return old.Propose([]byte("x")) })
		time.Sleep(hop)
		c.net.heal()
		c.wantError(old.Confirm(), ErrNotLeader.Error())
	})
}

func TestConfirmFollowsTheConfiguration(t *testing.T) {
	simulate(t, 1, Config{}, func(c *cell) {
		c.must(c.term.Confirm())
		c.addStandby("b")
		c.must(c.term.node.Promote(c.Context(), "b"))
		c.isolate("b")
		c.wantError(c.term.Confirm(), ErrNotLeader.Error())
	})
}

// A heartbeat from the next leader must wait for the main loop: handled beside it,
// it would change the term under a write in progress.
func TestHeartbeatNeverChangesTermBesideMainLoop(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		old := c.term
		c.disk("a").Inject(memstore.Faults{Delay: 2 * timeout})
		pending := inBackground(func() error { return old.Propose([]byte("x")) })
		time.Sleep(hop)
		inBackground(func() error { return old.Propose([]byte("y")) }) // the main loop waits for x to be stored
		time.Sleep(4 * hop)
		c.nodes["b"].standForElection()
		c.elected()
		time.Sleep(timeout)
		if n := c.nodes["a"]; n.Stats().Term != old.Number() || n.raft.State() != raft.Leader {
			c.Fatal("the term changed during a write")
		}
		if got := c.term.node.Servers()[0]; !got.LastContact.IsZero() {
			c.Fatalf("a accepted a message of a term that it has not entered: %+v", got)
		}
		c.disk("a").Inject(memstore.Faults{})
		if err := <-pending; !errors.Is(err, ErrNotLeader) {
			c.Fatalf("the proposal returned %v", err)
		}
		c.settle()
	})
}

func TestCallsReturnAfterStop(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.isolate("a")
		n := c.nodes["a"]
		calls := []func() error{
			func() error { return c.term.Propose([]byte("x")) },
			c.term.Confirm,
			func() error { return n.AddStandby(c.Context(), "d") },
		}
		var pending []<-chan error
		for _, call := range calls {
			pending = append(pending, inBackground(call))
		}
		time.Sleep(hop)
		c.kill("a")
		for i, call := range calls {
			c.wantError(<-pending[i], ErrNotLeader.Error())
			c.wantError(call(), ErrNotLeader.Error())
		}
	})
}
