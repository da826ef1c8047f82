package members

import (
	"errors"
	"os"
	"path/filepath"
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
	if _, err := s.Lock(cell.Context(t), "/late", client.LockOptions{Try: true}); !errors.Is(err, client.ErrLockBusy) {
		t.Errorf("while old leases may run, a lock gives %v", err)
	}
	refused(t, m.Run("lock", "-n", "--verbose", "/late", "true"), 1, "restored")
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
