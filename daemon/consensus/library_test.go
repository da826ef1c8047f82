package consensus

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"chubby/internal/testkit/memstore"
)

// These tests hold what docs/raft.md says of hashicorp/raft, where no test of a scenario does.

const libraryPath = "github.com/hashicorp/raft"

func TestRaftIsTheVersionThatWasChecked(t *testing.T) {
	page, err := os.ReadFile("../../docs/raft.md")
	if err != nil {
		t.Fatal(err)
	}
	checked := regexp.MustCompile(`checked against \*\*(v\S+)\*\*`).FindSubmatch(page)
	if checked == nil {
		t.Fatal("docs/raft.md does not say which version it was checked against")
	}
	built, err := exec.Command("go", "list", "-m", libraryPath).Output() // also shows a replacement
	if got := strings.TrimSpace(string(built)); err != nil || got != libraryPath+" "+string(checked[1]) {
		t.Fatalf("the build has %q (%v), and docs/raft.md was checked against %s. This package relies on the library's "+
			"internals: go through that page row by row, and then change the version there", got, err, checked[1])
	}
}

// The codec names each field that it sends. One that the library adds would silently arrive as zero.
func TestRaftsMessagesHaveNoNewFields(t *testing.T) {
	for want, message := range map[string]any{
		"ProtocolVersion ID Addr":                                                  raft.RPCHeader{},
		"Index Term Type Data Extensions AppendedAt":                               raft.Log{},
		"RPCHeader Term Leader PrevLogEntry PrevLogTerm Entries LeaderCommitIndex": raft.AppendEntriesRequest{},
		"RPCHeader Term LastLog Success NoRetryBackoff":                            raft.AppendEntriesResponse{},
		"RPCHeader Term Candidate LastLogIndex LastLogTerm LeadershipTransfer":     raft.RequestVoteRequest{},
		"RPCHeader Term Peers Granted":                                             raft.RequestVoteResponse{},
		"RPCHeader Term LastLogIndex LastLogTerm":                                  raft.RequestPreVoteRequest{},
		"RPCHeader Term Granted":                                                   raft.RequestPreVoteResponse{},
		"RPCHeader SnapshotVersion Term Leader LastLogIndex LastLogTerm Peers Configuration ConfigurationIndex Size": raft.InstallSnapshotRequest{},
		"RPCHeader Term Success": raft.InstallSnapshotResponse{},
		"RPCHeader":              raft.TimeoutNowRequest{},
	} {
		var got []string
		for field := range reflect.TypeOf(message).Fields() {
			got = append(got, field.Name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%T has the fields %q, and the codec was written for %q", message, got, want)
		}
	}
}

func TestPositionsComeFromStatsAndAMissingKeyIsAnError(t *testing.T) {
	scripted(t, func(s script) {
		s.install(position{1, 5}, "five ")
		s.append(position{1, 5}, 2, 0, "six")
		stats := s.nodes["b"].raft.Stats()
		if log, snapshot, err := parsePositions(stats); err != nil || log != (position{2, 6}) || snapshot != (position{1, 5}) {
			s.Fatalf("the log ends at %v and the snapshot at %v; error %v", log, snapshot, err)
		}
		for _, key := range []string{"last_log_term", "last_log_index", "last_snapshot_term", "last_snapshot_index"} {
			lacking := maps.Clone(stats)
			delete(lacking, key)
			_, _, err := parsePositions(lacking)
			s.wantError(err, key)
		}
	})
}

// keyRecorder notes the keys that are set in a store, but for this package's own.
type keyRecorder struct {
	Store
	keys lockedBuffer
}

func (r *keyRecorder) Set(key, value []byte) error {
	if string(key) != keyRuns {
		fmt.Fprintf(&r.keys, "%s ", key)
	}
	return r.Store.Set(key, value)
}

func (r *keyRecorder) SetUint64(key []byte, value uint64) error {
	fmt.Fprintf(&r.keys, "%s=%d ", key, value)
	return r.Store.SetUint64(key, value)
}

// Bootstrap writes the first of these keys itself. Package raftstore holds the second back until it has the third.
func TestRaftStoresItsTermAndVoteUnderTheKnownKeys(t *testing.T) {
	simulate(t, 0, Config{}, func(c *cell) {
		c.must(Bootstrap(c.stores["a"], "a", strings.NewReader("")))
		recorder := &keyRecorder{Store: c.stores["a"]}
		c.stores["a"] = recorder
		c.start("a")
		c.elected()
		if got, want := recorder.keys.String(), "CurrentTerm=1 CurrentTerm=2 LastVoteTerm=2 LastVoteCand "; got != want {
			c.Fatalf("Raft wrote %q, want %q", got, want)
		}
	})
}

// Once Raft's queue is full, handing it a proposal blocks until its main loop runs again.
func TestNoProposalWaitsForAHungDiskAfterItsTerm(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.disk("a").Inject(memstore.Faults{Delay: time.Hour})
		var results []<-chan error
		for range 8 * maxBatchEntries {
			results = append(results, inBackground(func() error { return c.term.Propose([]byte("x")) }))
			time.Sleep(hop)
		}
		c.within(6*timeout, "giving up", func() {
			for _, result := range results {
				c.wantError(<-result, ErrNotLeader.Error())
			}
		})
	})
}

// Raft acts on a committed change of voters by itself, so nothing here could hold that back afterwards.
func TestChangeOfVotersWaitsForTheLeadersDisk(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.disk("a").Inject(memstore.Faults{Delay: 2 * timeout})
		inBackground(func() error { return c.term.node.AddStandby(c.Context(), "d") })
		time.Sleep(timeout)
		if c.nodes["a"].isServer("d") || c.nodes["b"].isServer("d") {
			c.Fatal("the change took effect before the leader had stored it")
		}
		c.await("the change", func() bool { return c.nodes["b"].isServer("d") })
	})
}

func TestSurveyCountsEntriesThatAreStillBeingStored(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.disk("b").Inject(memstore.Faults{Delay: timeout / 2})
		c.write(1, 0)
		time.Sleep(atOnce)
		answer, err := c.nodes["b"].answerSurvey("")
		c.must(err)
		if want := c.nodes["a"].lastPosition(); answer.last != want {
			c.Fatalf("b says that its log ends at %v, want %v", answer.last, want)
		}
		c.undisturbed(4 * timeout)
	})
}

// Raft sends a change of voters a moment before it adopts it. No scenario can place a test in that moment.
func TestLastEntryCountsAsTheConfigurationBeforeRaftAdoptsIt(t *testing.T) {
	simulate(t, 2, Config{}, func(c *cell) {
		n := c.nodes["a"]
		demoted := raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a"}, {ID: "b", Address: "b", Suffrage: raft.Nonvoter}}}
		entry := &raft.Log{Index: n.raft.LastIndex(), Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(demoted)}
		if n.countsAsVoter("b", entry) {
			c.Fatal("b would be sent its own demotion at once")
		}
		if entry.Index--; !n.countsAsVoter("b", entry) {
			c.Fatal("an older configuration counted")
		}
	})
}

func TestLossOfQuorumIsRaftsOneWarning(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.isolate("a")
		time.Sleep(8 * timeout)
		if log := c.log.String(); strings.Count(log, `msg="raft: `) != 1 || !strings.Contains(log, `level=WARN msg="raft: failed to contact quorum`) {
			c.Fatal("want that warning, and no other line from Raft")
		}
	})
}

// Raft would otherwise keep its usual number of old entries, and leave a gap between them and the next.
func TestInstalledSnapshotEmptiesTheLog(t *testing.T) {
	scripted(t, func(s script) {
		library := s.nodes["b"].raft
		config := library.ReloadableConfig()
		config.TrailingLogs = minTrailingEntries // as after a snapshot of the member's own
		s.must(library.ReloadConfig(config))
		s.install(position{1, 5}, "five ")
		s.append(position{1, 5}, 1, 0, "six")
		s.install(position{1, 8}, "eight ")
		s.append(position{1, 8}, 1, 9, "nine")
		s.wantState("eight nine ")
	})
}

func TestStandbyIgnoresAnOrderToStand(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.reshape("?d")
		c.settle()
		c.must(c.nodes["b"].peer("d").call(kindTimeoutNow, &raft.TimeoutNowRequest{}, &raft.TimeoutNowResponse{}))
		c.undisturbed(20 * timeout)
	})
}

// b rejects each entry again and again, until c's slow disk has let it be committed.
func TestRejectionsByARecoveringMemberCauseNoBackOff(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.nodes["b"].recovering.Store(true)
		c.disk("c").Inject(memstore.Faults{Delay: 3 * timeout})
		for range 3 {
			c.write(1, 0)
			c.within(timeout/4+atOnce, "reaching b", func() { c.awaitLog("b") })
		}
	})
}
