//go:build upgrade

package upgrade

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"chubby/client"
	"chubby/raftstore"
	"chubby/tests/cell"
)

// identityFile has a folder's version. A replica notes the cell's there just after it has applied the rise.
func identityFile(m *cell.Member) string { return filepath.Join(m.Dir, "member", "identity.json") }

func awaitNote(t *testing.T, m *cell.Member, before string) {
	t.Helper()
	cell.Eventually(t, m.Name+" to note the rise in its folder", func() bool { return readFile(t, identityFile(m)) != before })
}

// contents sums up every file and directory in a folder.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	sums := map[string]string{}
	cell.OK(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			sums[path] = fmt.Sprintf("%x", sha256.Sum256([]byte(readFile(t, path))))
		} else if err == nil {
			sums[path] = entry.Type().String()
		}
		return err
	}))
	return sums
}

func TestTheReleaseLeavesAnUpgradedFolderAlone(t *testing.T) {
	t.Parallel()
	c := found(t, cell.Options{})
	m, backup := c.Member("r2"), filepath.Join(c.TempDir(), "backup")
	stock, unnoted := newStock(c, c.Member("r1")), readFile(t, identityFile(m))
	c.upgrade()
	current.on(c.Tool).MustRun("backup", backup)
	awaitNote(t, m, unnoted)

	start := c.takeDown(m, kill)
	before := contents(t, m.Dir)
	for _, args := range [][]string{{"serve"}, {"recover", "--yes"}, {"restore", backup, "--yes"}} {
		refused(t, c.Run(append(args, "--data", m.Dir)...), "upgrade")
		after := contents(t, m.Dir)
		cell.Expect(t, maps.Equal(after, before), "%q has changed the folder from\n%v\nto\n%v", args, before, after)
	}
	start(current)
	c.awaitCaughtUp(m)
	c.verify()
	stock.checkAll()
}

// A replica that is killed at the rise has not noted it, so the release opens its store. It must stop where it
// meets version 2, and leave all that was stored.
func TestTheReleaseStopsOnAFolderThatMissedTheNote(t *testing.T) {
	t.Parallel()
	for name, snapshots := range whereStored {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := found(t, cell.Options{})
			m := c.Member("r2")
			stock, unnoted := newStock(c, c.Member("r1")), readFile(t, identityFile(m))
			c.upgrade()
			awaitNote(t, m, unnoted)
			if snapshots {
				c.takeSnapshots(m)
			}
			comparison, err := c.Connect(client.Options{}).Verify(cell.Context(t))
			cell.Expect(t, err == nil && len(comparison.Silent()) == 0, "not every replica has applied the checkpoint: %v, %v", comparison, err)
			m.Kill()
			cell.OK(t, os.WriteFile(identityFile(m), []byte(unnoted), 0o600))

			before := storedUpTo(t, m, comparison.Index)
			refused(t, c.Run("serve", "--data", m.Dir), "version 2", "upgrade")
			cell.Expect(t, slices.Equal(storedUpTo(t, m, comparison.Index), before), "the release has changed the snapshot or the log")
			refused(t, c.Run("recover", "--yes", "--data", m.Dir), "version 2", "upgrade")
			cell.Expect(t, slices.Equal(storedUpTo(t, m, comparison.Index), before), "the release's recover has changed the snapshot or the log")

			serve(m, current)
			awaitNote(t, m, unnoted)
			c.awaitCaughtUp(m)
			c.verify()
			stock.checkAll()
		})
	}
}

// storedUpTo returns a stopped replica's snapshot, and its log entries up to a committed one. It reads a
// copy of the store, since opening one tidies it.
func storedUpTo(t *testing.T, m *cell.Member, last uint64) (records []string) {
	t.Helper()
	dir := t.TempDir()
	cell.OK(t, os.CopyFS(dir, os.DirFS(storeOf(m))))
	records = append(records, readFile(t, filepath.Join(dir, "snapshots", snapshotOf(m))))
	store, err := raftstore.Open(dir)
	cell.OK(t, err)
	defer store.Close()
	index, err := store.FirstIndex()
	for cell.OK(t, err); index <= last; index++ {
		var entry raft.Log
		cell.OK(t, store.GetLog(index, &entry))
		records = append(records, fmt.Sprint(entry.Index, entry.Term, string(entry.Data)))
	}
	return records
}

// A new replica's folder is marked with the cell's version. Without the mark, the first trace of it comes from the master.
func TestTheReleaseStopsAtWhatAnUpgradedMasterSends(t *testing.T) {
	t.Parallel()
	for name, snapshots := range whereStored {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := upgraded(t, cell.Options{Replicas: 1})
			if snapshots {
				c.takeSnapshots(c.Member("r1"))
			}
			m := c.enrol(current, "r2", c.Invite("replica"))
			refused(t, c.Run("serve", "--data", m.Dir), "format 2", "upgrade")
			identity := filepath.Join(m.Dir, "member", "identity.json")
			cell.OK(t, os.WriteFile(identity, []byte(strings.Replace(readFile(t, identity), `"version": 2`, `"version": 1`, 1)), 0o600))
			refused(t, c.Run("serve", "--data", m.Dir), "version 2", "upgrade")
			serve(m, current)
			c.WaitReady()
			c.verify()
		})
	}
}
