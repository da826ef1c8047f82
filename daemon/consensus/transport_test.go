package consensus

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

func TestFrozenFollowerSlowsNothing(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.isolate("b")
		for range 100 {
			c.within(4*hop, "a write, and perhaps a dial", func() { c.write(1, 0) })
			time.Sleep(timeout / 5)
		}
		c.net.heal()
		c.settle()
	})
}

func TestWakeRetriesNow(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.addStandby("d") // a standby dials nobody
		for range 5 {
			c.settle()
			c.kill("d")
			c.write(1, 0)
			time.Sleep(time.Minute)
			c.start("d")
			c.nodes["a"].Wake("d")
			c.within(atOnce, "catching up", func() { c.awaitLog("d") })
		}
	})
}

func TestDeadPeerIsLoggedOnce(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		before := len(c.log.String())
		c.kill("c")
		for range 60 {
			c.undisturbed(time.Second)
		}
		if log := c.log.String()[before:]; strings.Count(log, "\n") != 1 || !strings.Contains(log, "unreachable") {
			c.Fatalf("logged:\n%s", log)
		}
	})
}

func TestIdleCellSendsLittle(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		before := c.net.carried("a", "b")
		time.Sleep(10 * time.Second)
		if perSecond := (c.net.carried("a", "b") - before) / 10; perSecond > 500 {
			c.Fatalf("%d bytes a second", perSecond)
		}
	})
}

// sendTo passes a request through a's transport to a listener that accepts all, and returns the messages that arrive.
func (c *cell) sendTo(request *raft.AppendEntriesRequest) (parts []raft.AppendEntriesRequest, err error) {
	port := c.listen("a") // under a voter's name, so that nothing is held back
	defer port.Close()
	arrived := make(chan raft.AppendEntriesRequest, 100)
	go func() {
		raw, _, err := port.Accept()
		if err != nil {
			return
		}
		for conn := newConn(c.Context(), raw, timeout); ; {
			var part raft.AppendEntriesRequest
			k, body, err := conn.receive()
			if k == kindTerm {
				_, _ = conn.send(kindTerm, &termResponse{})
				continue
			}
			if err != nil || decode(body, &part) != nil {
				return
			}
			arrived <- part
			_, _ = conn.send(kindAppend, &raft.AppendEntriesResponse{Success: true})
		}
	}()
	err = transport{c.nodes["a"]}.AppendEntries("a", "a", request, new(raft.AppendEntriesResponse))
	for len(arrived) > 0 {
		parts = append(parts, <-arrived)
	}
	return parts, err
}

func TestAppendIsSplitAndCommitsOnlyWhatItVouchesFor(t *testing.T) {
	simulate(t, 1, Config{}, func(c *cell) {
		request := &raft.AppendEntriesRequest{Term: c.term.Number(), PrevLogEntry: 10, PrevLogTerm: 1, LeaderCommitIndex: 99}
		for i, size := range []int{maxAppendBytes / 2, maxAppendBytes / 2, 2 * maxAppendBytes, 1} {
			request.Entries = append(request.Entries, &raft.Log{Index: 11 + uint64(i), Term: 2, Data: make([]byte, size)})
		}
		parts, err := c.sendTo(request)
		c.must(err)
		var got [][4]uint64
		for _, p := range parts {
			got = append(got, [4]uint64{p.PrevLogEntry, p.PrevLogTerm, uint64(len(p.Entries)), p.LeaderCommitIndex})
		}
		if want := [][4]uint64{{10, 1, 2, 12}, {12, 2, 1, 13}, {13, 2, 1, 14}}; !reflect.DeepEqual(got, want) {
			c.Fatalf("sent %v, want %v", got, want)
		}
	})
}

func TestNothingIsSentForFormerTerm(t *testing.T) {
	simulate(t, 1, Config{}, func(c *cell) {
		parts, err := c.sendTo(&raft.AppendEntriesRequest{Term: c.term.Number() - 1})
		if len(parts) > 0 || !errors.Is(err, ErrNotLeader) {
			c.Fatalf("sent %v; error %v", parts, err)
		}
	})
}

func TestPipeliningIsDeclined(t *testing.T) {
	if _, err := (transport{}).AppendEntriesPipeline("b", "b"); !errors.Is(err, raft.ErrPipelineReplicationNotSupported) {
		t.Fatal(err)
	}
}

func TestCodecRoundTripsAndRefusesEveryPrefix(t *testing.T) {
	for _, message := range []any{
		&raft.AppendEntriesRequest{Term: 1, PrevLogEntry: 2, PrevLogTerm: 3, LeaderCommitIndex: 1 << 63,
			Entries: []*raft.Log{{Index: 5, Term: 6, Type: raft.LogNoop}, {Index: 7, Term: 8, Data: []byte("data")}}},
		&raft.AppendEntriesResponse{Term: 1, LastLog: 2, NoRetryBackoff: true},
		&raft.RequestVoteRequest{Term: 1, LastLogIndex: 2, LastLogTerm: 3, LeadershipTransfer: true},
		&raft.RequestVoteResponse{Term: 1, Granted: true},
		&raft.RequestPreVoteRequest{Term: 1, LastLogIndex: 2, LastLogTerm: 3},
		&raft.RequestPreVoteResponse{Term: 1, Granted: true},
		snapshotRequest(position{2, 3}, 4),
		&raft.InstallSnapshotResponse{Term: 1, Success: true},
		&termResponse{term: 1},
		&surveyRequest{[]byte("a")},
		&surveyResponse{1, position{2, 3}, true},
	} {
		encoded := encode(nil, message)
		for size := range len(encoded) + 1 {
			got := reflect.New(reflect.TypeOf(message).Elem()).Interface()
			err := decode(encoded[:size], got)
			if whole := size == len(encoded); whole != (err == nil) || whole && !reflect.DeepEqual(got, message) {
				t.Errorf("%d of %d bytes of %+v gave %+v, error %v", size, len(encoded), message, got, err)
			}
		}
	}
}

func TestUnreadableFrameClosesOnlyItsConnection(t *testing.T) {
	for complaint, frame := range map[string][]byte{
		"upgrade the older one": {wireVersion + 1, byte(kindTerm), 0, 0, 0, 0},
		"unknown kind":          {wireVersion, 99, 0, 0, 0, 0},
		"bytes long":            {wireVersion, byte(kindAppend), 255, 255, 255, 255},
		"malformed":             {wireVersion, byte(kindAppend), 0, 0, 0, 0},
	} {
		scripted(t, func(s script) {
			_, err := s.conn.Write(frame)
			s.must(err)
			if _, _, err := s.conn.receive(); err == nil || !strings.Contains(s.log.String(), complaint) {
				s.Errorf("want %q; error %v", complaint, err)
			}
			s.must(s.nodes["b"].Err())
		})
	}
}
