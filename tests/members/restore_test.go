package members

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

func TestARestoreUnderRunningClientsTurnsNothingBack(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 2})
	m, left, oldCell := c.Members[0], c.Members[1], c.Status().CellId
	local, remote := m.Connect(client.Options{}), c.Connect(client.Options{Lease: 4 * time.Second})
	write(t, local, "/file", "saved")
	early, remoteHold := lock(t, local, "/early"), lock(t, remote, "/remote")
	backup := filepath.Join(c.TempDir(), "backup")
	c.MustRun("backup", backup)
	write(t, local, "/file", "lost")
	late := lock(t, local, "/late")
	m.Kill()
	left.Kill()

	refused(t, c.Run("restore", backup, "--data", m.Dir), 64, "--yes")
	c.MustRun("restore", backup, "--data", m.Dir, "--yes")
	m.Start()
	left.Start() // against the operator's word
	awaitEnd(t, local)
	must(t, remoteHold.WaitInvalid(cell.Context(t)))
	refused(t, c.Run("cat", "/file", "--cell", m.Address), 77, "another cell")

	s := m.Connect(client.Options{})
	expect(t, s, "/file", "saved")
	// Generations and tokens are drawn from one counter.
	if stat := write(t, s, "/file", "new"); stat.Generation <= late.Token() {
		t.Errorf("the counter is at %d, and was at %d", stat.Generation, late.Token())
	}
	if _, err := s.Check(cell.Context(t), early.Sequencer(), client.CheckOptions{}); !errors.Is(err, client.ErrStaleSequencer) {
		t.Errorf("an old sequencer checks as %v", err)
	}
	if _, err := s.Lock(cell.Context(t), "/late", client.LockOptions{Try: true}); !errors.Is(err, client.ErrUnavailable) {
		t.Errorf("while old leases may run, a lock gives %v", err)
	}
	refused(t, m.Run("lock", "-n", "-E", "0", "/late", "true"), 69, "restored")
	if status := m.Status(); status.CellId == oldCell || !status.Frozen || len(status.Members) != 1 || left.Status().Quorum {
		t.Errorf("the new cell is %v, and the old %v", status, left.Status())
	}
}

func TestABadBackupChangesNothing(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	m, backup := c.Members[0], filepath.Join(c.TempDir(), "backup")
	c.MustRun("backup", backup)
	c.MustRun("put", "/file", "kept")
	m.Stop()
	whole, err := os.ReadFile(backup)
	must(t, err)
	fresh := c.NewMember("fresh")
	for word, content := range map[string]string{"truncated": string(whole[:len(whole)-1]), "not a Chubby": "a shopping list, and a long one"} {
		refused(t, c.RunWithInput(content, "restore", "-", "--yes", "--data", m.Dir), 1, word)
		refused(t, c.RunWithInput(content, append([]string{"restore", "-", "--yes"}, fresh.Flags()...)...), 1, word)
		absent(t, fresh.Dir)
	}
	m.Start()
	expect(t, c.Connect(client.Options{}), "/file", "kept")
}

func TestASurvivorRecoversAndGrowsAgain(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	before := write(t, c.Connect(client.Options{}), "/file", "kept")
	survivor := c.Master()
	for _, m := range c.Members {
		m.Kill()
	}
	c.MustRun("recover", "--yes", "--data", survivor.Dir)
	survivor.Start()
	c.Adopt(survivor)
	c.AddReplica()
	c.AddReplica()
	survivor.Kill()
	s := c.Connect(client.Options{})
	expect(t, s, "/file", "kept")
	if after := write(t, s, "/file", "new"); after.Generation <= before.Generation {
		t.Errorf("the generation went from %d to %d", before.Generation, after.Generation)
	}
}

func TestRecoverEndsLocalSessionsOfALaterTerm(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	m := c.Members[0]
	m.Restart()
	m.Restart()
	old := m.Connect(client.Options{})
	m.Kill()
	c.MustRun("recover", "--yes", "--data", m.Dir)
	m.Start()
	awaitEnd(t, old)
}

func TestNoSecondCellIsFoundedBesideOneThatServes(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	backup, stopped, spare := filepath.Join(c.TempDir(), "backup"), c.Members[0], c.NewMember("spare")
	c.MustRun("put", "/file", "saved")
	c.MustRun("backup", backup)
	stopped.Stop()
	c.Members[1].Restart(c.Members[1].Move()...) // the backup knows only its first address

	refused(t, c.Run(append([]string{"init", "--seeds", c.Addresses()}, spare.Flags()...)...), 1, `"r2"`, `"r3"`, "join")
	refused(t, c.Run(append([]string{"restore", backup, "--yes"}, spare.Flags()...)...), 1, `"r3"`, "--copy")
	absent(t, spare.Dir)
	refused(t, c.Run("restore", backup, "--yes", "--data", stopped.Dir), 1, `"r3"`)
	refused(t, c.Run("recover", "--yes", "--data", stopped.Dir), 1, `"r3"`)
	stopped.Start()
	c.WaitReady()

	c.MustRun(append([]string{"restore", backup, "--copy"}, spare.Flags()...)...)
	spare.Start()
	expect(t, spare.Connect(client.Options{}), "/file", "saved")
}

func TestRestoreSetsAsideTheMemberThatItReplaces(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	m, backup := c.Members[0], filepath.Join(c.TempDir(), "backup")
	c.MustRun("backup", backup)
	c.MustRun("put", "/file", "not in the backup")
	m.Stop()
	result := c.Run("restore", backup, "--yes", "--data", m.Dir)
	aside, _ := filepath.Glob(filepath.Join(m.Dir, "member.replaced-*"))
	if len(aside) != 1 || !strings.Contains(result.Stderr, aside[0]) {
		t.Fatalf("set aside: %q; the restore said: %s", aside, result.Stderr)
	}
	must(t, os.RemoveAll(filepath.Join(m.Dir, "member")))
	must(t, os.Rename(aside[0], filepath.Join(m.Dir, "member")))
	m.Start()
	expect(t, c.Connect(client.Options{}), "/file", "not in the backup")
}

func TestACopyOfALoneReplicaNeverStarts(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	original, copied := c.Members[0], c.NewMember("r1")
	original.Stop()
	must(t, os.CopyFS(copied.Dir, os.DirFS(original.Dir)))
	original.Start()
	refused(t, c.Run("serve", "--data", copied.Dir, "--listen", copied.Listen), 1, "a copy", original.Address)
	original.Stop()
	refused(t, c.Run("serve", "--data", copied.Dir, "--listen", copied.Listen), 1, "a copy")
	original.Start(original.Move()...)
	write(t, original.Connect(client.Options{}), "/file", "a real move needs no ceremony")
}
