package operations

// These tests follow the advice of docs/operations.md and of the messages, step by step.

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

func says(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		cell.Expect(t, strings.Contains(text, part), "%q is not in:\n%s", part, text)
	}
}

func awaitAdvice(t *testing.T, m *cell.Member, advice string) (status string) {
	t.Helper()
	cell.Eventually(t, "the status to say "+advice, func() bool {
		status = m.Run("status").Stdout
		return strings.Contains(status, advice)
	})
	return status
}

// rollBack writes /x, stops both members, and gives m a folder from before the write. It returns the newer one.
func rollBack(t *testing.T, m, witness *cell.Member) (newer string) {
	m.Stop()
	older := m.SnapshotFolder()
	m.Start()
	s := witness.Connect(long)
	for range 30 {
		cell.Write(t, s, "/x", "before")
	}
	time.Sleep(3 * time.Second) // a replica notes on disk what is committed only at intervals
	witness.Stop()
	m.Stop()
	newer = m.SnapshotFolder()
	m.PutBack(older)
	return newer
}

func TestQuarantineThatCostsTheQuorumHasAWayOut(t *testing.T) {
	t.Parallel()
	for survivor, kept := range map[string]string{"r1": "before", "r2": "after"} {
		t.Run("from "+survivor, func(t *testing.T) {
			t.Parallel()
			c := cell.Start(t, cell.Options{})
			witness, sound, restored := c.Member("r1"), c.Member("r2"), c.Member("r3")
			sound.Stop()
			rollBack(t, restored, witness)
			sound.Start()
			restored.Start()
			cell.Write(t, sound.Connect(long), "/x", "after")
			// Elections take the two past any term that the witness has seen.
			for before := c.Status().Term; c.Status().Term < before+3; {
				c.Master().Restart()
			}
			// The witness shows the restored replica up, and is then contradicted by the master.
			sound.Stop()
			witness.Start()
			cell.Eventually(t, "r3 to be found out", func() bool { return strings.Contains(restored.Log(), "gone back in time") })
			sound.Start()
			says(t, witness.Process().Wait().Stderr, "quarantined", "`chubby recover`", "`chubby recover --copy`")
			says(t, awaitAdvice(t, sound, "until the others have a quorum: r3"), "or quarantined, stop every member and run 'chubby recover'")

			spare := c.NewMember("spare")
			spare.PutBack(witness.SnapshotFolder())
			cell.OK(t, os.Remove(filepath.Join(spare.Dir, "chubby.toml")))
			copied := c.Run("recover", "--copy", "--data", spare.Dir, "--listen", spare.Listen)
			says(t, copied.Stderr, "point no client")
			cell.Expect(t, !strings.Contains(copied.Stderr, "invite"), "a drill is told to invite the others")
			spare.Start()
			says(t, spare.MustRun("cat", "/x"), "before")

			for _, m := range c.Running() {
				m.Stop()
			}
			m := c.Member(survivor)
			says(t, c.Run("recover", "--yes", "--data", m.Dir).Stderr, "invite the other members")
			m.Start()
			c.Adopt(m)
			cell.OK(t, os.RemoveAll(restored.Dir))
			c.MustRun(append([]string{"join", c.Invite("replica")}, restored.Flags()...)...)
			restored.Start()
			cell.Reads(t, restored.Connect(long), "/x", kept)
		})
	}
}

func TestPuttingTheNewerVolumeBackMendsACellOfTwo(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 2})
	witness, restored := c.Members[0], c.Members[1]
	newer := rollBack(t, restored, witness)
	witness.Start()
	restored.Start()
	status := awaitAdvice(t, witness, "r2. If the newer volume still exists, put it back")
	cell.Expect(t, !strings.Contains(status, "Start the voters"), "no voter is down, and the status says:\n%s", status)
	restored.Stop()
	restored.PutBack(newer)
	restored.Start()
	cell.Reads(t, restored.Connect(long), "/x", "before")
}

func TestOriginalTakesItsPlaceBackFromAClone(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	original, other := c.Member("r3"), c.Member("r1")
	original.Stop()
	twin, flags := original.Clone()
	twin.Start(flags...)
	cell.Write(t, twin.Connect(long), "/x", "through the clone")
	c.WaitStatus("the clone to vote", func(s *client.CellStatus) bool { return s.SpareFailures == 1 })
	says(t, original.Launch().Wait().Stderr, "is a copy")

	twin.Stop()
	original.Start()
	cell.Eventually(t, "the original to catch up", func() bool { return strings.Contains(original.Log(), "up to date again") })
	other.Stop()
	cell.Write(t, original.Connect(long), "/x", "this needs the original")
}

func TestRestoreIntoAnEmptyFolderKeepsTheReplicasName(t *testing.T) {
	t.Parallel()
	restore := func(c *cell.Cell, backup, listen string) string {
		return c.Run("restore", backup, "--copy", "--data", filepath.Join(c.TempDir(), "new"), "--listen", listen).Stderr
	}
	lone := cell.Start(t, cell.Options{Replicas: 1})
	deleteFolder(t, lone.Members[0].Dir)
	file, _ := rescued(t, lone.Members[0])
	says(t, restore(lone, file, cell.FreeAddress()), `as the replica "r1"`)

	c := cell.Start(t, cell.Options{})
	m := c.Member("r2")
	deleteFolder(t, m.Dir)
	file, _ = rescued(t, m)
	said := restore(c, file, m.Listen)
	says(t, said, `as the replica "r2"`)
	cell.Expect(t, !strings.Contains(said, "--name"), "the name was kept, and the restore says:\n%s", said)
	says(t, restore(c, file, cell.FreeAddress()), "were named r1, r2, r3", "--name r1")
}

func TestMetricsShowWhetherAnUpgradeIsFinished(t *testing.T) {
	t.Parallel()
	m, address := cell.Start(t, cell.Options{Replicas: 1}).Members[0], cell.FreeAddress()
	m.Restart("--metrics", address)
	for _, name := range []string{"cell_version", "newest_cell_version"} {
		cell.Eventually(t, name+" in the metrics", func() bool { return cell.Metric(address, "chubby_"+name) == wire.NewestCellVersion })
	}
}

// An operator who is stopping one member after another must not be told that another may go.
func TestStoppedVoterIsNoLongerCountedAsSpare(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	for _, m := range c.Members {
		m.Restart("--failover-timeout=1m") // after which silence alone would take four minutes to count
		c.WaitReady()
	}
	c.Followers()[0].Stop()
	c.WaitStatus("the stop to show", func(s *client.CellStatus) bool { return s.Quorum && s.SpareFailures == 0 })
}
