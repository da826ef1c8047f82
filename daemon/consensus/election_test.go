package consensus

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"chubby/internal/testkit/memstore"
	"chubby/internal/wait"
)

func TestLoneVoterLeadsAtOnce(t *testing.T) {
	simulate(t, 1, Config{}, func(c *cell) {
		c.write(2, 0)
		c.within(0, "a restart", func() { c.stop("a"); c.start("a"); c.must(c.elected().Confirm()) })
		if got := c.state("a"); got != "first 1 2 " {
			c.Fatalf("state is %q", got)
		}
	})
}

func TestEmptyMemberNeverLeads(t *testing.T) {
	simulate(t, 0, Config{}, func(c *cell) {
		n := c.start("a")
		time.Sleep(20 * timeout)
		if leader, _ := n.Leader(); leader != "" || n.Stats().Term != 0 {
			c.Fatalf("leader %q in term %d", leader, n.Stats().Term)
		}
	})
}

func TestKilledLeaderIsReplacedAtOnce(t *testing.T) {
	for _, voters := range []int{3, 5} {
		t.Run(fmt.Sprint(voters), func(t *testing.T) {
			simulate(t, voters, Config{}, func(c *cell) {
				for range 5 {
					old, number := c.leader(), c.term.Number()
					c.within(atOnce, "the election", func() { c.kill(old); c.elected() })
					if c.term.Number() != number+1 {
						c.Fatalf("term %d followed %d", c.term.Number(), number)
					}
					c.start(old)
					c.write(1, 0)
					c.settle()
				}
			})
		})
	}
}

// leaveBehind commits an entry that id does not get.
func (c *cell) leaveBehind(id string) {
	c.net.hold(c.leader(), id)
	c.write(3, 0)
}

func TestLongerLogWinsEarlyElection(t *testing.T) {
	for behind, ahead := range map[string]string{"b": "c", "c": "b"} {
		simulate(t, 3, Config{}, func(c *cell) {
			c.leaveBehind(behind)
			c.within(atOnce, "the election", func() { c.kill("a"); c.net.heal(); c.elected() })
			if c.leader() != ahead || c.state(ahead) != "first 1 2 3 " {
				c.Fatalf("%s leads with %q", c.leader(), c.state(c.leader()))
			}
		})
	}
}

func TestEarlyElectionDoesNotWaitForFrozenVoter(t *testing.T) {
	simulate(t, 5, Config{}, func(c *cell) {
		c.isolate("b")
		c.within(2*atOnce, "the election", func() { c.kill("a"); c.elected() })
	})
}

func TestFollowerRefusedAloneLeavesLeaderInPlace(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.net.reject("a", "b")
		c.undisturbed(40 * timeout)
		c.net.heal()
		c.undisturbed(4 * timeout)
		c.settle()
	})
}

func TestIsolatedFollowerReturnsQuietly(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.isolate("b")
		time.Sleep(40 * timeout)
		c.net.heal()
		c.undisturbed(4 * timeout)
		c.settle()
	})
}

func TestFrozenLeaderIsReplacedByTimer(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		old := c.term
		c.isolate("a")
		pending := inBackground(func() error { return old.Propose([]byte("lost")) })
		c.elected()
		if err := <-pending; !errors.Is(err, ErrNotLeader) || !wait.IsClosed(old.Done()) {
			c.Fatalf("the old leader's proposal returned %v", err)
		}
		c.write(1, 0)
		c.net.heal()
		c.settle()
		if strings.Contains(c.state("a"), "lost") {
			c.Fatalf("state is %q", c.state("a"))
		}
	})
}

// Whichever follower's timer fires first, the election is over when the second has fired.
func TestShorterLogDoesNotDelayTimerElection(t *testing.T) {
	for range 20 {
		simulate(t, 3, Config{}, func(c *cell) {
			c.leaveBehind("b")
			c.isolate("a")
			for _, id := range []string{"b", "c"} {
				c.await("a timer", func() bool { leader, _ := c.nodes[id].Leader(); return leader != "a" })
			}
			c.within(atOnce, "the election", func() { c.elected() })
		})
	}
}

func TestStopHandsOverToMostCurrentVoterThatAnswers(t *testing.T) {
	simulate(t, 5, Config{}, func(c *cell) {
		c.disk("c").Inject(memstore.Faults{Delay: timeout})
		c.write(20, 0)
		c.isolate("b")
		old := c.term
		c.within(2*atOnce, "the hand-over", func() { c.stop("a") })
		c.elected()
		if !wait.IsClosed(old.Done()) || c.leader() == "b" || c.leader() == "c" || c.term.Number() != old.Number()+1 {
			c.Fatalf("%s leads in term %d", c.leader(), c.term.Number())
		}
	})
}

func TestHandOverToMemberThatHasJustRestarted(t *testing.T) {
	simulate(t, 2, Config{}, func(c *cell) {
		c.kill("b")
		c.start("b")
		c.within(atOnce, "the hand-over", func() { c.stop("a") })
	})
}

func TestLeaderStaysToVoteForItsSuccessor(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.kill("b")
		c.within(atOnce, "the hand-over", func() { c.stop("a") })
		if n := c.nodes["c"]; !n.leads(c.term.Number() + 1) {
			c.Fatalf("c does not lead: %+v", n.Stats())
		}
	})
}

func TestStopIsBoundedWithNoSuccessor(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.isolate("a")
		n := c.nodes["a"]
		c.within(timeout, "stopping", func() { c.stop("a") })
		c.must(n.Stop())
		c.must(n.Err())
	})
}

func TestRollingRestartNeverStallsWrites(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		for _, id := range []string{"c", "b", "a", "c", "b", "a"} {
			c.within(2*atOnce, "a write after stopping "+id, func() {
				if c.stop(id); id == c.leader() {
					c.elected()
				}
				c.write(1, 0)
			})
			for range 30 { // long enough for Raft's back-off to reach its limit
				c.undisturbed(time.Second)
			}
			c.start(id)
			c.within(atOnce, "catching up", func() { c.awaitLog(id) })
		}
		c.settle()
	})
}

func TestWholeCellRestartsInAnyOrder(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.kill("c")
		c.write(2, 0)
		c.kill("b")
		c.kill("a")
		c.start("b")
		time.Sleep(10 * timeout)
		c.within(atOnce, "the election", func() { c.start("c"); c.elected() })
		c.start("a")
		c.settle()
		if got := c.state("c"); got != "first 1 2 " {
			c.Fatalf("state is %q", got)
		}
	})
}

func TestLeaderChangeIsSignalled(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		_, changed := c.nodes["c"].Leader()
		c.undisturbed(4 * timeout)
		if wait.IsClosed(changed) {
			c.Fatal("signalled with no change")
		}
		c.stop("a")
		c.elected()
		c.settle()
		if !wait.IsClosed(changed) {
			c.Fatal("not signalled")
		}
	})
}
