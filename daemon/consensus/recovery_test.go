package consensus

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"chubby/internal/testkit/memstore"
)

func (c *cell) putBack(id string, old *memstore.Disk) {
	if c.nodes[id] != nil {
		c.kill(id)
	}
	c.stores[id] = old.Clone().Open(c.Context())
	c.start(id)
}

func (c *cell) seesRecovering(observer, id string) bool {
	return slices.ContainsFunc(c.nodes[observer].Servers(), func(s Server) bool { return s.ID == id && s.Recovering })
}

func (c *cell) awaitRecovery(id string) {
	c.Helper()
	c.await(id+" to recover", func() bool {
		return strings.Contains(c.log.String(), "counts as before\" at="+id) && !c.seesRecovering(id, id) && !c.seesRecovering(c.leader(), id)
	})
}

func (c *cell) wantNoLeader() {
	c.Helper()
	time.Sleep(40 * timeout)
	if len(c.terms) > 0 {
		c.Fatalf("%s was elected", (<-c.terms).node.config.ID)
	}
}

// Only a and b have an entry, and b forgets it while a is frozen. With c, it would elect a leader that lacks it.
func TestFolderThatWentBackElectsNobodyUntilItHasCaughtUp(t *testing.T) {
	for name, goOn := range map[string]func(*cell){
		"by its run":   func(c *cell) { c.kill("b"); c.start("b") },
		"by its log":   func(c *cell) { c.net.reject("a", "c"); c.write(1, 0); c.awaitLog("b") },
		"and restarts": func(c *cell) { c.kill("b"); c.start("b") },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, Config{}, func(c *cell) {
				c.acquaint()
				old := c.disk("b").Clone()
				goOn(c)
				time.Sleep(3 * pingInterval)
				c.kill("c")
				c.net.heal()
				c.write(1, 0)
				want := c.state("a")
				c.isolate("a")
				c.putBack("b", old)
				c.start("c")
				c.wantNoLeader()
				if name == "and restarts" {
					c.kill("b")
					c.start("b")
					c.wantNoLeader()
				}
				if !c.seesRecovering("c", "b") || c.nodes["c"].Stats().Term != c.term.Number() {
					c.Fatal("c does not show that b is recovering, or b has stood for election")
				}
				c.net.heal()
				c.elected()
				c.awaitRecovery("b")
				c.kill("a")
				c.elected()
				c.settle()
				if got := c.state("b"); got != want {
					c.Fatalf("state is %q, want %q", got, want)
				}
			})
		})
	}
}

// b's log is whole, but it has forgotten a term in which it voted.
func TestFolderThatWentBackByATermIsFoundOut(t *testing.T) {
	simulate(t, 5, Config{}, func(c *cell) {
		c.acquaint()
		c.leaveOnly("abc")
		c.kill("a")
		old := c.disk("b").Clone()
		c.nodes["c"].standForElection()
		time.Sleep(3 * pingInterval)
		c.putBack("b", old)
		c.start("d")
		c.wantNoLeader()
	})
}

// The folder goes back by too little for any ping to have told, but the leader knows what it acknowledged.
func TestFolderThatWentBackCountsForNoCommitOrRound(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.acquaint()
		c.kill("c")
		old := c.disk("b").Clone()
		c.write(1, 0)
		c.putBack("b", old)
		confirmed := inBackground(c.term.Confirm)
		c.within(3*timeout, "stepping aside", func() { c.wantError(c.term.Propose([]byte("x")), ErrNotLeader.Error()) })
		c.wantError(<-confirmed, ErrNotLeader.Error())
		c.wantNoLeader()
		c.start("c")
		c.elected()
		c.awaitRecovery("b")
		c.kill("c")
		c.undisturbed(4 * timeout)
	})
}

func TestRecoveringMemberAgreesToNoSurvey(t *testing.T) {
	simulate(t, 5, Config{}, func(c *cell) {
		c.acquaint()
		old := c.disk("b").Clone()
		c.write(1, 0)
		c.acquaint()
		for _, id := range []string{"c", "d", "e"} {
			c.net.reject("b", id) // so that it cannot recover
		}
		c.putBack("b", old)
		c.undisturbed(8 * timeout)
		c.settle()
		c.kill("e")
		c.wantError(c.term.node.Remove(c.Context(), "d"), "no quorum")
		c.must(c.term.node.Demote(c.Context(), "b"))
		c.wantError(c.term.node.Promote(c.briefly(), "b"), "has not caught up")
	})
}

func TestRecoveryUnderLoadDisturbsNobody(t *testing.T) {
	for _, config := range []Config{{}, {SnapshotEntries: 20}} {
		simulate(t, 3, config, func(c *cell) {
			c.acquaint()
			old := c.disk("b").Clone()
			c.write(200, 0)
			c.acquaint()
			c.putBack("b", old)
			c.within(4*timeout, "the recovery", func() {
				for !strings.Contains(c.log.String(), "counts as before") {
					c.within(atOnce, "a write", func() { c.write(1, 0) })
				}
			})
			c.settle()
		})
	}
}

func TestRecoveryWaitsUntilTheLeadersLogIsStored(t *testing.T) {
	simulate(t, 5, Config{}, func(c *cell) {
		c.acquaint()
		old := c.disk("b").Clone()
		c.kill("b")
		c.start("b")
		c.acquaint()
		c.write(10*maxBatchEntries, 0)
		c.kill("b")
		c.stores["b"] = old.Open(c.Context())
		old.Inject(memstore.Faults{Delay: timeout / 2})
		c.start("b")
		c.await("the recovery", func() bool { return strings.Contains(c.log.String(), "counts as before") })
		if last, _ := old.LastIndex(); last < c.term.node.Stats().LastIndex {
			c.Fatalf("b counts again with its log ending at %d", last)
		}
	})
}

// e is away during the recovery, and comes back remembering the lost run. The cell then needs both.
func TestMemberThatMissedARecoveryCausesNoOther(t *testing.T) {
	simulate(t, 5, Config{}, func(c *cell) {
		c.acquaint()
		old := c.disk("b").Clone()
		for range 3 {
			c.kill("b")
			c.start("b")
			c.acquaint()
		}
		c.kill("e")
		c.putBack("b", old)
		c.awaitRecovery("b")
		c.leaveOnly("bce")
		c.elected()
		c.undisturbed(8 * timeout)
	})
}

func TestFolderThatWasReplacedByARecoveredOneMustRecoverInTurn(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.acquaint()
		old := c.disk("b").Clone()
		c.kill("b")
		c.start("b")
		c.acquaint()
		lost := c.disk("b").Clone()
		c.putBack("b", old)
		c.awaitRecovery("b")
		c.kill("a")
		c.elected()
		c.kill("b")
		time.Sleep(4 * timeout)
		c.putBack("b", lost)
		c.wantNoLeader()
	})
}

func TestUndoingARestoreNeedsNoRecovery(t *testing.T) {
	simulate(t, 2, Config{}, func(c *cell) {
		c.acquaint()
		old := c.disk("b").Clone()
		c.write(1, 0)
		c.acquaint()
		right := c.disk("b").Clone()
		c.putBack("b", old)
		c.wantNoLeader()
		c.putBack("b", right)
		c.elected()
		c.write(1, 0)
	})
}

func TestFolderFromWhenItsMemberWasAloneIsQuarantined(t *testing.T) {
	simulate(t, 1, Config{}, func(c *cell) {
		old := c.disk("a").Clone()
		c.reshape("+b +c")
		c.acquaint()
		c.kill("a")
		c.elected()
		term := c.term
		c.putBack("a", old)
		c.wantFailure("a", "served as the only voter")
		c.must(term.Propose([]byte("x")))
	})
}

// c was down all through the time that b loses, so nobody tells b. The two elect, and a holds what they lack.
func TestMemberThatALeaderContradictsIsQuarantined(t *testing.T) {
	for name, test := range map[string]struct {
		config  Config
		restart bool
		since   int // entries that the new leader writes
	}{
		"in its log":           {Config{}, false, 0},
		"by a longer log":      {Config{}, false, 60},
		"after a restart":      {Config{}, true, 0},
		"within its snapshot":  {Config{SnapshotEntries: 5}, true, 0},
		"by a snapshot inside": {Config{SnapshotEntries: 5}, false, 45},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, test.config, func(c *cell) {
				c.acquaint()
				c.kill("c")
				old := c.disk("b").Clone()
				c.write(50, 0)
				c.acquaint()
				want := c.state("a")
				c.net.reject("a", "b")
				c.net.reject("a", "c")
				c.kill("b")
				c.start("c")
				c.putBack("b", old)
				c.elected()
				for c.leader() != "c" {
					c.nodes["c"].standForElection()
					c.elected()
				}
				c.write(test.since, 0)
				if test.restart {
					c.kill("a")
					c.start("a")
				}
				c.net.heal()
				c.net.reject("a", "b")
				c.wantFailure("a", "contradicts entry")
				m := new(words)
				c.must(Replay(c.stores["a"], m))
				if m.String() != want {
					c.Fatalf("the evidence is %q, want %q", m, want)
				}
			})
		})
	}
}

func TestOtherEntryUnderTheSameTermIsAContradiction(t *testing.T) {
	scripted(t, func(s script) {
		s.install(position{1, 5}, "five ")
		s.append(position{1, 5}, 9, 6, "six")
		for _, term := range []uint64{8, 9} { // a deposed leader's word means nothing
			request := raft.AppendEntriesRequest{Term: term, PrevLogTerm: 1, PrevLogEntry: 5,
				Entries: []*raft.Log{{Index: 6, Term: 9, Data: []byte("other")}}}
			if err := s.conn.exchange(kindAppend, &request, new(raft.AppendEntriesResponse), nil); (err != nil) != (term == 9) {
				s.Fatalf("term %d gave %v", term, err)
			}
		}
		s.wantFailure("b", "contradicts entry 6")
	})
}
