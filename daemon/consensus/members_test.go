package consensus

import (
	"context"
	"testing"
	"time"

	"chubby/internal/testkit/memstore"
)

func TestStandbyIsPromotedOnlyWhenCurrentAndAnswering(t *testing.T) {
	simulate(t, 1, Config{}, func(c *cell) {
		n := c.nodes["a"]
		c.wantError(n.Promote(c.briefly(), "b"), "not a replica")
		c.addStandby("b")
		c.settle()
		c.kill("b")
		time.Sleep(10 * hop)
		c.wantError(n.Promote(c.briefly(), "b"), "has not caught up")

		c.write(1, 0)
		c.disk("b").Inject(memstore.Faults{Delay: 3 * timeout})
		c.start("b")
		promoted := inBackground(func() error { return n.Promote(c.Context(), "b") })
		time.Sleep(2 * timeout)
		c.wantVoters("a")
		c.must(<-promoted)
		c.must(n.AddStandby(c.Context(), "b"))
		c.must(n.Promote(c.Context(), "b"))
		c.wantVoters("a", "b")
	})
}

func TestChangesThatWouldLoseQuorumAreRefused(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		n := c.nodes["a"]
		c.wantError(c.nodes["b"].Remove(c.Context(), "c"), ErrNotLeader.Error())
		c.kill("c")
		c.wantError(n.Remove(c.Context(), "b"), "no quorum")
		c.wantError(n.Demote(c.Context(), "a"), "no quorum")
		c.must(n.Remove(c.Context(), "c"))
		c.must(n.Remove(c.Context(), "c"))
		c.must(n.Demote(c.Context(), "b"))
		c.wantError(n.Remove(c.Context(), "a"), "only voter")
		c.wantVoters("a")
		c.undisturbed(10 * timeout)
	})
}

// The survey that precedes a demotion waits for a frozen voter, and the caller gives up meanwhile.
func TestChangeIsNotMadeAfterItsCallerHasGivenUp(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.isolate("c")
		ctx, cancel := context.WithTimeout(c.Context(), timeout/2)
		defer cancel()
		c.wantError(c.term.node.Demote(ctx, "c"), "deadline")
		for range 20 {
			c.wantError(c.term.node.AddStandby(ctx, "d"), "deadline")
		}
		c.undisturbed(4 * timeout)
		if c.wantVoters("a", "b", "c"); c.term.node.isServer("d") {
			c.Fatal("d was added")
		}
	})
}

func TestLeaderLeavesItsRemovalToItsSuccessor(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.within(atOnce, "the election and the removal", func() {
			c.wantError(c.nodes["a"].Remove(c.Context(), "a"), ErrNotLeader.Error())
			c.must(c.elected().node.Remove(c.Context(), "a"))
		})
		c.wantVoters("b", "c")
		c.undisturbed(10 * timeout)
	})
}

// Were a's demotion in its log alone, a could not stand, and would not vote for b's shorter log.
func TestLeaderThatFallsWhileGivingUpItsVoteLeavesACellThatElects(t *testing.T) {
	simulate(t, 2, Config{}, func(c *cell) {
		c.disk("a").Inject(memstore.Faults{Delay: 8 * timeout})
		c.wantError(c.nodes["a"].Demote(c.Context(), "a"), ErrNotLeader.Error())
		c.disk("a").Inject(memstore.Faults{})
		c.elected()
		c.write(1, 0)
	})
}

func TestServersAndStatsShowProgress(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.addStandby("d")
		c.settle()
		c.kill("c")
		c.write(2, 0)
		time.Sleep(2 * timeout)
		stats := c.nodes["b"].Stats()
		if stats.Term != c.term.Number() || stats.AppliedIndex != stats.LastIndex || time.Since(stats.LastContact) > timeout {
			c.Errorf("b has %+v", stats)
		}
		for _, s := range c.nodes["a"].Servers() {
			up := s.ID != "c"
			if s.Voter != (s.ID != "d") || (s.MatchIndex == stats.LastIndex) != up || (time.Since(s.LastContact) < timeout) != up {
				c.Errorf("a sees %+v", s)
			}
		}
	})
}
