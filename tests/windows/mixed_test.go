//go:build wine

package windows

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

func awaitStatus(t *testing.T, m *cell.Member, what string, wanted func(*client.CellStatus) bool) {
	t.Helper()
	cell.Eventually(t, what, func() bool { status := m.Status(); return status.Quorum && wanted(status) })
}

func awaitVoters(t *testing.T, m *cell.Member, want int) {
	t.Helper()
	awaitStatus(t, m, "the voters to catch up", func(status *client.CellStatus) bool {
		voters := 0
		for _, member := range status.Members {
			if member.Role == "voter" && member.Alive && member.GetLagEntries() == 0 {
				voters++
			}
		}
		return voters == want
	})
}

// Each master is the one running replica that has every write, so no other can be elected.
func TestTheMasterMovesToWindowsAndBack(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 2})
	r1, r2, w := c.Member("r1"), c.Member("r2"), join(t, c, "replica")
	awaitVoters(t, r1, 3)
	s := c.Connect(client.Options{Cell: c.Addresses() + "," + w.address, Lease: time.Minute, NoCache: true})
	hold := cell.Lock(t, s, "/primary", client.LockOptions{})
	files := map[string]string{}
	write := func() {
		for range 20 {
			path := fmt.Sprintf("/Größe-%d", len(files))
			files[path] = strings.Repeat(path+"\r\n\x00\x1a", 20*len(files))
			cell.Write(t, s, path, files[path])
		}
	}
	agrees := func(asked *cell.Member, master string) {
		t.Helper()
		awaitStatus(t, asked, master+" to be master", func(status *client.CellStatus) bool { return status.Master == master })
		for path, contents := range files {
			cell.Reads(t, s, path, contents)
		}
		cell.Stands(t, s, hold)
	}

	r2.Stop()
	write()
	r1.Kill()
	r2.Start()
	agrees(r2, w.name)
	cell.Expect(t, w.exits(0, "", "cat", "/Größe-7") == files["/Größe-7"], "the Windows command changed a file's bytes")
	backup := filepath.Join(t.TempDir(), "backup")
	cell.OK(t, os.WriteFile(backup, []byte("an older one"), 0o600))
	w.exits(0, "", "backup", onWindows(backup))

	write()
	w.daemon.Kill()
	r1.Start()
	agrees(r1, r2.Name)

	w.serve()
	awaitVoters(t, r2, 3)
	r1.Stop()
	write()
	r2.Kill()
	r1.Start()
	agrees(r1, w.name) // from what it had stored before it was killed

	r1.Kill()
	w.daemon.Kill()
	restored := c.NewMember("restored")
	c.MustRun(append([]string{"restore", "--yes", backup}, restored.Flags()...)...)
	restored.Start()
	cell.Reads(t, restored.Connect(client.Options{}), "/Größe-7", files["/Größe-7"])
}
