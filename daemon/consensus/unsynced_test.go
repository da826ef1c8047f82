package consensus

import (
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"chubby/internal/testkit/memstore"
)

func TestCommitTakesTheTimeOfOneSync(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		const sync = timeout / 4
		for id := range c.nodes {
			c.disk(id).Inject(memstore.Faults{Delay: sync})
		}
		c.within(sync+atOnce, "a commit", func() { c.write(1, 0) })
	})
}

// The entry is on one disk of three when its leader crashes, so it may be lost. Nobody may have acted on it.
func TestEntryThatTheLeaderHasNotStoredIsNeitherAppliedNorAcknowledged(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.isolate("c")
		c.disk("a").Inject(memstore.Faults{Delay: 3 * timeout, Write: errDisk})
		proposed := inBackground(func() error { return c.term.Propose([]byte("x")) })
		time.Sleep(2 * timeout)
		c.awaitLog("b")
		c.wantError(<-proposed, ErrNotLeader.Error())
		for id := range c.nodes {
			if strings.Contains(c.state(id), "x") {
				c.Fatalf("%s applied an entry that only one disk has", id)
			}
		}
	})
}

func TestDeposedLeaderVouchesOnlyForWhatItHasStored(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		a, term := c.nodes["a"], c.term.number
		c.disk("a").Inject(memstore.Faults{Delay: timeout / 2})
		inBackground(func() error { return c.term.Propose([]byte("x")) })
		time.Sleep(atOnce)
		index := a.Stats().LastIndex
		request := &raft.AppendEntriesRequest{RPCHeader: raftHeader("b"), Term: term + 1, PrevLogEntry: index, PrevLogTerm: term}
		response, err := a.askRaft(request, nil)
		c.must(err)
		if stored, _ := c.disk("a").LastIndex(); !response.(*raft.AppendEntriesResponse).Success || stored < index {
			c.Fatalf("it answered %+v with entry %d of %d on its disk", response, stored, index)
		}
	})
}
