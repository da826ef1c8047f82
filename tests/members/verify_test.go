package members

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"chubby/client"
	"chubby/raftstore"
	"chubby/tests/cell"
)

// corrupt gives a replica another value for /file than the rest have, with every checksum right.
func corrupt(t *testing.T, c *cell.Cell, m *cell.Member) {
	t.Helper()
	write(t, c.Connect(client.Options{}), "/file", "right value")
	awaitCaughtUp(c, m)
	m.Stop()
	store, err := raftstore.Open(filepath.Join(m.Dir, "member", "raft"))
	must(t, err)
	last, err := store.LastIndex()
	must(t, err)
	var tail []*raft.Log
	for index := last; len(tail) == 0 || !bytes.Contains(tail[0].Data, []byte("right value")); index-- {
		tail = append([]*raft.Log{{}}, tail...)
		must(t, store.GetLog(index, tail[0]))
	}
	tail[0].Data = bytes.ReplaceAll(tail[0].Data, []byte("right value"), []byte("wrong value"))
	must(t, store.DeleteRange(tail[0].Index, last))
	must(t, store.StoreLogs(tail))
	must(t, store.Close())
}

func awaitQuarantine(t *testing.T, c *cell.Cell, m *cell.Member) {
	t.Helper()
	refused(t, m.Process().Wait(), 1, "quarantined", "hash")
	refused(t, c.Run("serve", "--data", m.Dir), 1, "quarantined")
	expect(t, c.Connect(client.Options{}), "/file", "right value")
}

func TestVerifySaysWhoIsTheSameAndWhoIsSilent(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	if out := c.MustRun("verify"); strings.Count(out, "same") != 4 {
		t.Errorf("verify says:\n%s", out)
	}
	refused(t, c.Run("verify", "--credentials", c.Issue("user", false)), 77, "administrator")
	down := c.Followers()[0]
	down.Kill()
	if result := c.Run("verify"); result.Code != 69 || !strings.Contains(result.Stdout, "no answer: "+down.Name) {
		t.Errorf("with a replica down, verify gives %+v", result)
	}
}

func TestAReplicaThatDiffersIsFoundWithNobodyAsking(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Flags: []string{"--verify-every=200ms"}})
	odd := c.Followers()[0]
	corrupt(t, c, odd)
	odd.Start()
	awaitQuarantine(t, c, odd)
}

func TestAMasterThatDiffersStopsItself(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	odd := c.Followers()[0]
	corrupt(t, c, odd)
	odd.Start()
	for c.WaitReady(); c.Master() != odd; c.WaitReady() {
		// Only one that has the whole log can take over.
		master := c.Master()
		other := c.Followers()[0]
		if other == odd {
			other = c.Followers()[1]
		}
		other.Stop()
		c.MustRun("put", "/other", "x")
		master.Stop()
		other.Start()
		c.Master()
		master.Start()
	}
	awaitCaughtUp(c, c.Followers()[0])
	awaitCaughtUp(c, c.Followers()[1])
	if result := c.Run("verify"); result.Code != 1 || !strings.Contains(result.Stdout, "are stopping: "+odd.Name) {
		t.Fatalf("verify gives %+v", result)
	}
	awaitQuarantine(t, c, odd)
}

func TestTwoReplicasThatDifferRaiseTheAlarmAndGoOn(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 2})
	odd := c.Followers()[0]
	corrupt(t, c, odd)
	odd.Start()
	if result := c.Run("verify"); result.Code != 1 || !strings.Contains(result.Stdout, "no majority") {
		t.Fatalf("verify gives %+v", result)
	}
	if status := c.MustRun("status"); !strings.Contains(status, "these differed: r1, r2") {
		t.Errorf("the status is:\n%s", status)
	}
	c.MustRun("put", "/other", "x")
}
