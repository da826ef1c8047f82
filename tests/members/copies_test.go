package members

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

// awaitLog waits until a member's latest run has logged some text.
func awaitLog(t *testing.T, m *cell.Member, text string) {
	t.Helper()
	cell.Eventually(t, m.Name+" to log "+text, func() bool { return strings.Contains(m.Log(), text) })
}

// grantsNothing checks that a member finds no master to give it a lock, in much more time than an election takes.
func grantsNothing(t *testing.T, m *cell.Member) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	s, err := client.Connect(ctx, client.Options{Cell: m.Socket, Getenv: cell.NoEnv})
	if err == nil {
		defer func() { go s.Close() }()
		_, err = s.Lock(ctx, "/other", client.LockOptions{})
	}
	cell.Expect(t, err != nil, "a lock was granted through %s", m.Name)
}

func TestACloneIsRefusedAndItsOriginalGoesOn(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"follower", "master"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			c := cell.Start(t, cell.Options{})
			original := c.Master()
			if role == "follower" {
				original = c.Followers()[0]
			}
			s := original.Connect(client.Options{})
			hold := cell.Lock(t, s, "/l", client.LockOptions{})
			twin, flags := original.Clone()
			for range 3 { // as its service manager would
				refused(t, twin.Launch(flags...).Wait(), 1, "is a copy", "cloned host", "is at "+original.Address)
			}
			cell.Stands(t, s, hold)
			others := slices.DeleteFunc(c.Running(), func(m *cell.Member) bool { return m == original })
			others[0].Kill()
			cell.Write(t, others[1].Connect(client.Options{}), "/f", "this needs the original")
			original.Kill()
			cell.Expect(t, !strings.Contains(original.Log(), "has no vote"), "the original was distrusted")
			for _, m := range others[1].Status().Members { // with no master, this is its own address book
				cell.Expect(t, m.Address == c.Member(m.Name).Address, "%s is sought at %s", m.Name, m.Address)
			}
		})
	}
}

// The master and the clone would be a majority, and so would the other two.
func TestACloneMakesNoSecondMaster(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Proxied: true, Flags: []string{"--failover-timeout=500ms"}})
	master, followers := c.Master(), c.Followers()
	twin, flags := followers[0].Clone()
	refused(t, twin.Launch(flags...).Wait(), 1, "is a copy")
	c.Partition(master)
	cell.Lock(t, followers[1].Connect(client.Options{}), "/l", client.LockOptions{})
	for _, m := range followers {
		m.Pause() // out of the clone's reach too
	}
	twin.Start(flags...)
	awaitLog(t, twin, "has no vote")
	grantsNothing(t, master)
	grantsNothing(t, twin)
}

// Only the master and r2 have a write and a token. r2's volume goes back while the master is frozen.
func TestARestoredVolumeCatchesUpBeforeItVotes(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	restored, behind := c.Member("r2"), c.Member("r3")
	restored.Stop()
	snapshot := restored.SnapshotFolder()
	restored.Start()
	c.Member("r1").Stop() // r2 and r3 must meet, to elect and commit
	cell.Write(t, behind.Connect(client.Options{}), "/x", "old")
	master := c.Member("r1")
	master.Start()
	c.WaitReady()
	behind.Stop()
	s := master.Connect(client.Options{})
	cell.Write(t, s, "/x", "new")
	token := cell.Lock(t, s, "/l", client.LockOptions{}).Token()
	master.Pause()
	restored.Kill()
	restored.PutBack(snapshot)
	restored.Start()
	behind.Start()
	awaitLog(t, restored, "gone back in time")
	grantsNothing(t, restored)

	master.Resume()
	awaitLog(t, restored, "up to date again")
	master.Kill()
	s = restored.Connect(client.Options{})
	cell.Reads(t, s, "/x", "new")
	next := cell.Lock(t, s, "/next", client.LockOptions{}).Token()
	cell.Expect(t, next > token, "token %d came after %d", next, token)
}

// r3 is down through all the time that r2 loses, so nobody can tell. The two elect, and r1 holds what they lack.
func TestAReplicaThatHoldsLostWritesStops(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	witness, restored, behind := c.Member("r1"), c.Member("r2"), c.Member("r3")
	behind.Stop()
	restored.Stop()
	snapshot := restored.SnapshotFolder()
	restored.Start()
	s := witness.Connect(client.Options{})
	for range 10 {
		cell.Write(t, s, "/x", "lost")
	}
	witness.Pause()
	restored.Kill()
	restored.PutBack(snapshot)
	restored.Start()
	behind.Start()
	// Elections take the two past any term that r1 has seen. The last leaves r3 as the master.
	cell.Write(t, behind.Connect(client.Options{}), "/y", "x")
	for before := c.Status().Term; c.Status().Term < before+3 || c.Master() != behind; {
		c.Master().Restart()
	}
	witness.Resume()
	refused(t, witness.Process().Wait(), 1, "quarantined", "contradicts entry")
	refused(t, witness.Launch().Wait(), 1, "quarantined", "evidence")
}

// Whichever starts second stops, so the operator must be told where the other one runs.
func TestAnOriginalThatStartsSecondNamesItsClone(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	original := c.Followers()[0]
	original.Stop()
	twin, flags := original.Clone()
	twin.Start(flags...)
	awaitAddress(c, twin)
	cell.Write(t, twin.Connect(client.Options{}), "/f", "through the clone")
	refused(t, original.Launch().Wait(), 1, "is a copy", "is at "+twin.Address)

	twin.Stop()
	original.Start()
	awaitAddress(c, original)
	awaitLog(t, original, "up to date again")
}
