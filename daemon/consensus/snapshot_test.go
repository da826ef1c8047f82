package consensus

import (
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"chubby/internal/testkit/memstore"
)

func TestLogLevelsOff(t *testing.T) {
	for name, config := range map[string]Config{"by count": {SnapshotEntries: 50}, "by bytes": {SnapshotBytes: 50 * 1000}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, config, func(c *cell) {
				for range 50 {
					c.write(10, 1000)
					for id := range c.nodes {
						if length := len(c.disk(id).Logs()); length > 110 {
							c.Fatalf("%s keeps %d entries", id, length)
						}
					}
				}
				if length := len(c.disk("a").Logs()); length < 45 {
					c.Fatalf("only %d entries are left for followers that lag", length)
				}
				c.kill("b")
				c.start("b")
				c.settle()
			})
		})
	}
}

func TestLargeStateIsSnapshotLessOften(t *testing.T) {
	simulate(t, 0, Config{SnapshotEntries: 10}, func(c *cell) {
		c.must(Bootstrap(c.stores["a"], "a", strings.NewReader(strings.Repeat("x", 2*300*entryCostBytes))))
		c.start("a")
		c.elected()
		c.write(400, 0)
		time.Sleep(timeout)
		if got := len(c.disk("a").SnapshotMetas()) - 1; got != 1 {
			c.Fatalf("took %d snapshots, want 1", got)
		}
	})
}

func TestUnfinishedSnapshotKeepsTheLog(t *testing.T) {
	simulate(t, 1, Config{SnapshotEntries: 50}, func(c *cell) {
		c.disk("a").Inject(memstore.Faults{Snapshot: errDisk})
		c.write(200, 0)
		time.Sleep(timeout)
		if first, _ := c.disk("a").FirstIndex(); first != 2 || !strings.Contains(c.log.String(), errDisk.Error()) {
			c.Fatalf("the log starts at %d", first)
		}
		c.disk("a").Inject(memstore.Faults{})
		c.await("a retry", func() bool { return len(c.disk("a").SnapshotMetas()) == 2 })
	})
}

func TestFollowerFarBehindGetsOneSnapshot(t *testing.T) {
	simulate(t, 3, Config{SnapshotEntries: 40}, func(c *cell) {
		c.kill("b")
		c.write(220, 0)
		time.Sleep(time.Minute)
		c.start("b")
		c.within(atOnce, "catching up", func() { c.awaitLog("b") })
		c.settle()
		if got := len(c.disk("b").SnapshotMetas()) - 1; got != 1 {
			c.Fatalf("b has %d new snapshots", got)
		}
	})
}

func TestCrashBetweenSnapshotAndEmptyingTheLog(t *testing.T) {
	simulate(t, 3, Config{SnapshotEntries: 40}, func(c *cell) {
		c.kill("b")
		c.write(100, 0)
		c.settle()
		c.copySnapshot("a", "b")
		c.start("b")
		c.settle()
	})
}

func TestGapAfterSnapshotIsRefused(t *testing.T) {
	simulate(t, 1, Config{}, func(c *cell) {
		c.write(5, 0)
		c.stop("a")
		c.must(c.stores["a"].DeleteRange(2, 4))
		c.wantError(Replay(c.stores["a"], new(words)), "entries 2 to 4 are in neither")
	})
}

// script plays a leader, a, to an empty member, b.
type script struct {
	*cell
	conn *conn
}

func scripted(t *testing.T, test func(script)) {
	t.Helper()
	simulate(t, 0, Config{}, func(c *cell) {
		c.start("b")
		raw, err := c.listen("a").Dial(c.Context(), "b")
		c.must(err)
		test(script{c, newConn(c.Context(), raw, timeout)})
	})
}

func snapshotRequest(last position, size int) *raft.InstallSnapshotRequest {
	a := raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a"}}}
	return &raft.InstallSnapshotRequest{Term: 9, LastLogTerm: last.term, LastLogIndex: last.index,
		Size: int64(size), Configuration: raft.EncodeConfiguration(a), ConfigurationIndex: 1}
}

func (s script) install(last position, state string) {
	s.Helper()
	var response raft.InstallSnapshotResponse
	s.must(s.conn.exchange(kindSnapshot, snapshotRequest(last, len(state)), &response, strings.NewReader(state)))
	if !response.Success {
		s.Fatal("the snapshot was rejected")
	}
}

// append sends an entry of the given term for each word.
func (s script) append(previous position, term, commit uint64, words ...string) {
	s.Helper()
	request := raft.AppendEntriesRequest{Term: 9, PrevLogTerm: previous.term, PrevLogEntry: previous.index, LeaderCommitIndex: commit}
	for i, word := range words {
		request.Entries = append(request.Entries, &raft.Log{Index: previous.index + 1 + uint64(i), Term: term, Data: []byte(word)})
	}
	var response raft.AppendEntriesResponse
	s.must(s.conn.exchange(kindAppend, &request, &response, nil))
	if !response.Success {
		s.Fatalf("entries %v were rejected", words)
	}
}

func (s script) wantState(want string) {
	s.Helper()
	s.await("state "+want, func() bool { return s.state("b") == want })
}

func TestEntriesRepeatedAfterSnapshotAreAccepted(t *testing.T) {
	scripted(t, func(s script) {
		s.install(position{1, 5}, "five ")
		s.append(position{1, 5}, 1, 0, "six")
		s.append(position{1, 5}, 1, 0, "six")
		s.append(position{1, 3}, 1, 7, "four", "five", "six", "seven")
		s.wantState("five six seven ")
	})
}

func TestRepeatedEntriesDoNotLandBehindASnapshotThatOvertakesThem(t *testing.T) {
	scripted(t, func(s script) {
		s.install(position{1, 5}, "five ")
		// A stream that comes to nothing holds the main loop, while the entries and then the snapshot queue for it.
		b := s.nodes["b"]
		stream, sender := io.Pipe()
		time.AfterFunc(timeout/4, func() { sender.Close() })
		empty := snapshotRequest(position{1, 6}, 1)
		empty.RPCHeader, empty.SnapshotVersion = raftHeader("a"), snapshotVersion
		go func() { _, _ = b.askRaft(empty, stream) }()
		time.Sleep(timeout / 16)
		var repeated sync.WaitGroup
		repeated.Go(func() {
			entries := []*raft.Log{{Index: 4, Term: 1}, {Index: 5, Term: 1}, {Index: 6, Term: 1}}
			_, _ = b.answerAppend(&raft.AppendEntriesRequest{RPCHeader: raftHeader("a"), Term: 9, PrevLogEntry: 3, PrevLogTerm: 1, Entries: entries})
		})
		time.Sleep(timeout / 16)
		newer := snapshotRequest(position{1, 20}, len("twenty "))
		s.must(s.conn.exchange(kindSnapshot, newer, &raft.InstallSnapshotResponse{}, io.MultiReader(readerFunc(func([]byte) (int, error) {
			time.Sleep(timeout / 2)
			return 0, io.EOF
		}), strings.NewReader("twenty "))))
		repeated.Wait()
		if logs := s.disk("b").Logs(); len(logs) > 0 {
			s.Fatalf("the log has %d old entries, which no new one could follow", len(logs))
		}
	})
}

func TestLateSnapshotDiscardsNoEntries(t *testing.T) {
	scripted(t, func(s script) {
		s.install(position{1, 5}, "five ")
		s.append(position{1, 5}, 1, 0, "six", "seven")
		s.install(position{1, 5}, "five ")
		s.install(position{1, 6}, "five six ")
		s.append(position{1, 7}, 1, 7)
		s.wantState("five six seven ")
	})
}

func TestSnapshotReplacesLongerConflictingLog(t *testing.T) {
	scripted(t, func(s script) {
		s.install(position{1, 5}, "five ")
		s.append(position{1, 5}, 1, 0, "stale", "stale", "stale")
		s.install(position{2, 6}, "five six ")
		s.append(position{2, 6}, 2, 7, "seven")
		s.wantState("five six seven ")
	})
}

func TestLeaderFrozenInSnapshotDoesNotWedgeFollower(t *testing.T) {
	scripted(t, func(s script) {
		_, err := s.conn.send(kindSnapshot, snapshotRequest(position{1, 5}, 1000))
		s.must(err)
		time.Sleep(timeout)
		s.within(8*timeout, "freeing the main loop", func() { _, err = s.nodes["b"].answerSurvey("") })
		s.must(err)
	})
}

func TestCandidateThatWasSentASnapshotStillVotes(t *testing.T) {
	scripted(t, func(s script) {
		var voters raft.Configuration
		for _, id := range []string{"a", "b", "c"} {
			voters.Servers = append(voters.Servers, raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(id)})
		}
		for _, index := range []uint64{5, 6} { // b stands for election after the first, and is still a candidate at the second
			request := snapshotRequest(position{1, index}, len("state "))
			request.Configuration = raft.EncodeConfiguration(voters)
			s.must(s.conn.exchange(kindSnapshot, request, &raft.InstallSnapshotResponse{}, strings.NewReader("state ")))
			time.Sleep(4 * timeout)
		}
		raw, err := s.listen("c").Dial(s.Context(), "b")
		s.must(err)
		var response raft.RequestPreVoteResponse
		s.must(newConn(s.Context(), raw, timeout).exchange(kindPreVote, &raft.RequestPreVoteRequest{Term: 10, LastLogTerm: 9, LastLogIndex: 7}, &response, nil))
		if !response.Granted {
			s.Fatal("b refuses c, though a has long been silent")
		}
	})
}
