package consensus

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"chubby/internal/testkit/memstore"
)

// reshape makes changes such as "+d" (a new voter), "?d" (a new standby), "^d" (promote), "vd" (demote) and "-d".
func (c *cell) reshape(changes string) {
	c.Helper()
	for change := range strings.FieldsSeq(changes) {
		n, id := c.term.node, change[1:]
		switch change[0] {
		case '+':
			c.addStandby(id)
			c.must(n.Promote(c.Context(), id))
		case '?':
			c.addStandby(id)
		case '^':
			c.must(n.Promote(c.Context(), id))
		case 'v':
			c.must(n.Demote(c.Context(), id))
		case '-':
			c.must(n.Remove(c.Context(), id))
			c.kill(id)
		}
	}
}

// leaveOnly kills every member but the given ones, and starts those that are down.
func (c *cell) leaveOnly(ids string) {
	for id := range c.nodes {
		if !strings.Contains(ids, id) {
			c.kill(id)
		}
	}
	for _, id := range ids {
		if c.nodes[string(id)] == nil {
			c.start(string(id))
		}
	}
}

func TestBareMajorityElectsWithAVoterThatMissedChanges(t *testing.T) {
	for name, test := range map[string]struct{ seen, missed, left string }{
		"growth":          {"", "+d +e", "cde"},
		"a replacement":   {"", "+d -b", "cd"},
		"a promotion":     {"?d", "^d vb", "cd"},
		"a demotion lost": {"+d vd", "^d -b", "cd"},
		"several":         {"", "+d +e -b +f -d -e", "cf"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, Config{}, func(c *cell) {
				c.reshape(test.seen)
				c.settle()
				c.kill("c")
				c.reshape(test.missed)
				c.write(1, 0)
				c.settle()
				c.leaveOnly(test.left)
				c.within(8*timeout, "the election", func() { c.elected() })
				c.write(1, 0)
				c.settle()
				if got := c.state("c"); got != "first 1 2 " {
					c.Fatalf("state is %q", got)
				}
			})
		})
	}
}

// A member is a voter once the others have committed its promotion, whatever it knows itself.
func TestMemberThatMissedItsOwnPromotionVotes(t *testing.T) {
	for _, knows := range []string{"that it is a standby", "only the founder", "nothing"} {
		t.Run(knows, func(t *testing.T) {
			simulate(t, 4, Config{}, func(c *cell) {
				switch knows {
				case "that it is a standby":
					c.reshape("?e")
					c.settle()
					c.kill("e")
				case "only the founder":
					c.copySnapshot("a", "e")
				}
				c.must(c.term.node.raft.AddVoter("e", "e", 0, 0).Error())
				c.reshape("+f vb")
				c.settle()
				c.leaveOnly("def")
				c.within(8*timeout, "the election", func() { c.elected() })
				c.settle()
			})
		})
	}
}

func TestEarlyElectionCountsAVoterThatMissedChanges(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.disk("c").Inject(memstore.Faults{Delay: time.Hour})
		c.net.hold("a", "c")
		c.reshape("+d -b")
		c.awaitLog("d")
		c.net.reject("a", "c")
		c.disk("c").Inject(memstore.Faults{})
		if slices.Contains(c.nodes["c"].voters(), "d") {
			c.Fatal("c has heard of d")
		}
		c.kill("c")
		c.start("c")
		c.within(atOnce, "the election", func() { c.kill("a"); c.net.heal(); c.elected() })
	})
}

// The leader falls when a withdrawal has had time to reach its subject, and nobody else.
func TestWithdrawalThatIsNotCommittedLeavesACellThatElects(t *testing.T) {
	for name, withdraw := range map[string]func(*Node, *cell) error{
		"demotion": func(n *Node, c *cell) error { return n.Demote(c.Context(), "d") },
		"removal":  func(n *Node, c *cell) error { return n.Remove(c.Context(), "d") },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 4, Config{}, func(c *cell) {
				a, before := c.nodes["a"], c.nodes["a"].Stats().LastIndex
				c.disk("a").Inject(memstore.Faults{Delay: timeout / 4}) // places the cut between the survey and the entry
				inBackground(func() error { return withdraw(a, c) })
				time.Sleep(timeout / 8)
				c.net.reject("a", "b")
				c.net.reject("a", "c")
				c.await("the entry", func() bool { return a.Stats().LastIndex > before })
				time.Sleep(timeout / 4)
				c.kill("a")
				c.net.heal()
				c.within(8*timeout, "the election", func() { c.elected() })
			})
		})
	}
}

// Were the standby ahead, it would refuse a voter that holds its promotion from an earlier term, and not stand itself.
func TestStandbyHoldsOnlyCommittedEntries(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.reshape("?d")
		c.within(atOnce, "reaching the standby", func() { c.write(1, 0); c.awaitLog("d") })
		before := c.nodes["d"].Stats().LastIndex
		c.isolate("b")
		c.isolate("c")
		c.wantError(c.term.Propose([]byte("x")), ErrNotLeader.Error())
		if got := c.nodes["d"].Stats().LastIndex; got != before {
			c.Fatalf("the standby's log went from %d to %d with no commit", before, got)
		}
	})
}

func TestRemovedMemberDisturbsNobody(t *testing.T) {
	for _, knows := range []bool{false, true} {
		simulate(t, 4, Config{}, func(c *cell) {
			if !knows {
				c.kill("d")
			}
			c.must(c.term.node.Remove(c.Context(), "d"))
			time.Sleep(timeout)
			c.leaveOnly("abcd")
			c.undisturbed(20 * timeout)
			// An order to stand that was delayed for all this time skips the pre-vote.
			c.must(c.nodes["b"].peer("d").call(kindTimeoutNow, &raft.TimeoutNowRequest{}, &raft.TimeoutNowResponse{}))
			c.undisturbed(20 * timeout)
		})
	}
}

// Members come and go during changes, and the last change is cut short. Then only a majority is left,
// of the voters both before and after that change.
func TestAnyMajorityElectsAfterRandomChanges(t *testing.T) {
	const members = "abcdef"
	changes := []func(*Node, *cell, string) error{
		func(n *Node, c *cell, id string) error { return n.AddStandby(c.briefly(), id) },
		func(n *Node, c *cell, id string) error {
			_ = n.AddStandby(c.briefly(), id) // Promote fails too
			return n.Promote(c.briefly(), id)
		},
		func(n *Node, c *cell, id string) error { return n.Demote(c.briefly(), id) },
		func(n *Node, c *cell, id string) error { return n.Remove(c.briefly(), id) },
	}
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			simulate(t, 3, Config{SnapshotEntries: 5}, func(c *cell) {
				random := rand.New(rand.NewPCG(seed, 1))
				pick := func() string { return string(members[1+random.IntN(len(members)-1)]) }
				a, down := c.nodes["a"], pick()
				c.leaveOnly(strings.ReplaceAll(members, down, ""))
				for range 12 {
					_ = changes[max(1, random.IntN(5)-1)](a, c, pick()) // some are refused
					c.write(1, 0)
				}
				before, change, subject := a.voters(), changes[random.IntN(len(changes))], pick()
				c.disk("a").Inject(memstore.Faults{Delay: timeout / 4})
				inBackground(func() error { return change(a, c, subject) })
				time.Sleep(timeout / 8)
				for range 6 {
					if id := pick(); id != subject {
						c.net.reject("a", id)
					}
				}
				time.Sleep(timeout / 2)
				after, left := a.voters(), members
				c.kill("a")
				c.mend()
				for _, i := range append([]int{0}, random.Perm(len(members))...) {
					if fewer := strings.ReplaceAll(left, members[i:i+1], ""); hasMajority(fewer, before) && hasMajority(fewer, after) {
						left = fewer
					}
				}
				c.leaveOnly(left)
				for c.elected().Propose(nil) != nil {
				}
				if got := c.state(c.leader()); !strings.HasSuffix(got, " 12 ") {
					c.Fatalf("state is %q", got)
				}
			})
		})
	}
}

func hasMajority(up string, voters []string) bool {
	return len(slices.DeleteFunc(slices.Clone(voters), func(id string) bool { return !strings.Contains(up, id) })) >= majority(voters)
}
