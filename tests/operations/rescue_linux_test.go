package operations

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

// rescued waits for a member to fail, and returns the file and the log entry that its last words name.
func rescued(t *testing.T, m *cell.Member) (path string, index int) {
	t.Helper()
	result := m.Process().Wait()
	found := regexp.MustCompile(`up to log entry (\d+) is saved in (.+)\n(?s:.*)chubby restore`).FindStringSubmatch(result.Stderr)
	cell.Expect(t, result.Code != 0 && found != nil, "%s ended with status %d", m.Name, result.Code)
	says(t, result.Stderr, "members remove "+m.Name, "--data DIR --name "+m.Name)
	for _, private := range []string{found[2], filepath.Dir(found[2])} {
		info, err := os.Stat(private)
		cell.OK(t, err)
		cell.Expect(t, info.Mode().Perm()&0o077 == 0, "%s has the mode %v", private, info.Mode())
	}
	index, _ = strconv.Atoi(found[1])
	return found[2], index
}

// restoreInto founds a cell from a backup in a stopped member's folder, and connects to it.
func restoreInto(c *cell.Cell, m *cell.Member, backup string) *client.Session {
	c.MustRun(append([]string{"restore", backup, "--yes"}, m.Flags()...)...)
	m.Start()
	c.Adopt(m)
	return m.Connect(long)
}

// deleteFolder is rm -r, which the member may get in the way of by writing its rescue.
func deleteFolder(t *testing.T, dir string) {
	cell.Eventually(t, "the folder to be deleted", func() bool { return os.RemoveAll(dir) == nil })
}

func TestDeletingEveryFolderLosesNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	s := c.Connect(long)
	var acknowledged atomic.Int64
	go func() {
		for n := int64(1); ; n++ {
			if _, err := s.Write(t.Context(), fmt.Sprint("/f/", n), []byte(fmt.Sprint(n)), client.WriteOptions{}); err != nil {
				return
			}
			acknowledged.Store(n)
		}
	}()
	cell.Eventually(t, "some writes", func() bool { return acknowledged.Load() >= 20 })
	for _, m := range c.Members {
		deleteFolder(t, m.Dir)
	}
	atDeletion := acknowledged.Load()

	newest, newestIndex := "", 0
	for _, m := range c.Members {
		if path, index := rescued(t, m); index > newestIndex {
			newest, newestIndex = path, index
		}
		cell.Expect(t, strings.Contains(m.Log(), filepath.Join(m.Dir, "member")), "%s does not name the file that it lost", m.Name)
	}
	// One may have been answered and not yet counted, and its successor cannot have been stored before the deletion.
	cell.Expect(t, acknowledged.Load() <= atDeletion+1, "%d writes were acknowledged after the deletion", acknowledged.Load()-atDeletion)
	cell.Expect(t, c.Run("status", "--timeout", "1s").Code != 0, "status shows a healthy cell")
	again := c.Run("serve", "--data", c.Members[0].Dir)
	cell.Expect(t, again.Code != 0 && strings.Contains(again.Stderr, "has saved its state in"), "a restart says %q", again.Stderr)

	// The rescue files stay where they are, and keep no folder from being used again.
	restored := restoreInto(c, c.Members[0], newest)
	for n := int64(1); n <= acknowledged.Load(); n++ {
		cell.Reads(t, restored, fmt.Sprint("/f/", n), fmt.Sprint(n))
	}
	c.MustRun(append([]string{"join", c.Invite("replica")}, c.Members[1].Flags()...)...)
	_, err := os.Stat(newest)
	cell.OK(t, err)
}

func TestIdleReplicaNoticesWhatItHasLost(t *testing.T) {
	t.Parallel()
	for _, lost := range []string{"raft/log/journal", "raft/log/raft.db", "raft/snapshots", "identity.json"} {
		t.Run(lost, func(t *testing.T) {
			t.Parallel()
			c := cell.Start(t, cell.Options{Replicas: 1})
			m := c.Members[0]
			m.MustRun("put", "/f", "kept")
			cell.OK(t, os.RemoveAll(filepath.Join(m.Dir, "member", lost)))
			path, _ := rescued(t, m)
			cell.Expect(t, strings.Contains(m.Log(), lost), "the log does not name %s", lost)
			cell.Reads(t, restoreInto(c, m, path), "/f", "kept")
		})
	}
}

func TestCellGoesOnWithoutTheMasterThatLostItsFolder(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	l, m := startLoad(t, c.Connect(long)), c.Master()
	deleteFolder(t, m.Dir)
	rescued(t, m)
	l.finish()
	c.WaitStatus("the loss to show", func(status *client.CellStatus) bool { return status.SpareFailures == 0 })
}

func TestStopRightAfterADeletionStillSavesTheState(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	m := c.Members[0]
	m.MustRun("put", "/f", "kept")
	m.Pause()
	deleteFolder(t, m.Dir)
	m.Process().Signal(syscall.SIGTERM)
	m.Resume()
	path, _ := rescued(t, m)
	cell.Reads(t, restoreInto(c, m, path), "/f", "kept")
}

func TestRescueIsTriedUntilItSucceeds(t *testing.T) {
	t.Parallel()
	// A file in the folder's place keeps even root from making it again.
	blocked := func(t *testing.T, env ...string) (*cell.Cell, *cell.Member) {
		t.Parallel()
		c := cell.Start(t, cell.Options{Replicas: 1})
		m := c.Members[0]
		m.Tool = m.With(env...)
		m.Restart()
		m.MustRun("put", "/f", "kept")
		m.Pause()
		deleteFolder(t, m.Dir)
		cell.OK(t, os.WriteFile(m.Dir, nil, 0o600))
		m.Resume()
		return c, m
	}
	complains := func(t *testing.T, m *cell.Member) {
		cell.Eventually(t, "a complaint", func() bool { return strings.Contains(m.Log(), "cannot save the state yet") })
	}
	t.Run("once there is a folder", func(t *testing.T) {
		c, m := blocked(t, "STATE_DIRECTORY=")
		complains(t, m)
		cell.Expect(t, c.Run("status", "--timeout", "1s").Code != 0, "status shows a healthy cell")
		cell.OK(t, os.Remove(m.Dir))
		path, _ := rescued(t, m)
		cell.Reads(t, restoreInto(c, m, path), "/f", "kept")
	})
	t.Run("in the service's spare folder", func(t *testing.T) {
		spare := t.TempDir()
		_, m := blocked(t, "STATE_DIRECTORY="+spare)
		path, _ := rescued(t, m)
		cell.Expect(t, strings.HasPrefix(path, spare), "it is saved in %s", path)
	})
	t.Run("unless it is told to stop", func(t *testing.T) {
		_, m := blocked(t, "STATE_DIRECTORY=")
		complains(t, m)
		m.Process().Signal(syscall.SIGTERM)
		result := m.Process().Wait()
		cell.Expect(t, result.Code != 0 && strings.Contains(result.Stderr, "its state is lost"), "it ended with status %d", result.Code)
	})
}

func TestDeletingTheStoreToMakeRoomLosesNothing(t *testing.T) {
	t.Parallel()
	if os.Getenv(namespaceVariable) == "" {
		rerunInNamespace(t)
		return
	}
	c := cell.Start(t, cell.Options{Replicas: 1})
	m := c.Members[0]
	moveToSmallDisk(t, m)
	s := m.Connect(long)
	cell.Write(t, s, "/f", "kept")
	filler := fill(t, filepath.Dir(m.Dir))
	go func() {
		for err := error(nil); err == nil; {
			_, err = s.Write(t.Context(), "/big", make([]byte, 1<<20), client.WriteOptions{})
		}
	}()
	cell.Eventually(t, "the member to find its disk full", func() bool { return strings.Contains(m.Log(), "the disk is full") })
	deleteFolder(t, filepath.Join(m.Dir, "member", "raft"))
	path, _ := rescued(t, m)
	cell.OK(t, os.Remove(filler))
	cell.Reads(t, restoreInto(c, m, path), "/f", "kept")
}
