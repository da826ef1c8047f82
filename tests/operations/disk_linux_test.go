package operations

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

const smallDiskMiB = 192

func TestMemberWithAFullDiskLosesNothingAndComesBackAlone(t *testing.T) {
	t.Parallel()
	if os.Getenv(namespaceVariable) == "" {
		rerunInNamespace(t)
		return
	}
	c := cell.Start(t, cell.Options{})
	for _, m := range c.Members {
		moveToSmallDisk(t, m)
	}
	c.WaitReady()
	sessions := everywhere(c, long)
	l, s, files := startLoad(t, sessions...), sessions[0], 0
	contents := func(n int) string { return strings.Repeat(fmt.Sprintf("%8d", n), wire.MaxFileBytes/8) }

	for _, pick := range []func() *cell.Member{func() *cell.Member { return c.Followers()[0] }, c.Master} {
		m := pick()
		filler := fill(t, filepath.Dir(m.Dir))
		isFull := func() bool { return strings.Contains(m.Log(), "the disk is full") }
		for limit := files + 40; !isFull(); files++ { // the journal has its space already, so this takes a few
			cell.Expect(t, m.Running() && files < limit, "%s has exited, or does not notice its full disk", m.Name)
			cell.Write(t, s, fmt.Sprint("/big/", files), contents(files))
		}
		l.advances() // on that member's host too
		m.Restart()
		cell.Expect(t, isFull(), "%s started on a full disk, and does not say so", m.Name)
		l.advances()

		cell.OK(t, os.Remove(filler))
		c.WaitStatus("the member to be back", func(status *client.CellStatus) bool { return status.SpareFailures == 1 })
		for _, other := range c.Members { // so the quorum needs it
			if other != m {
				other.Kill()
				cell.Write(t, s, "/without", other.Name)
				other.Start()
			}
		}
		m.Restart()
		c.WaitReady()
	}
	l.finish()
	for n := range files {
		cell.Reads(t, s, fmt.Sprint("/big/", n), contents(n))
	}
}

func moveToSmallDisk(t *testing.T, m *cell.Member) {
	m.Stop()
	disk, aside := filepath.Dir(m.Dir), filepath.Join(m.TempDir(), "data")
	cell.OK(t, os.Rename(m.Dir, aside))
	cell.OK(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, fmt.Sprintf("size=%dm", smallDiskMiB)))
	t.Cleanup(func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) })
	cell.OK(t, exec.Command("cp", "-a", "--sparse=never", aside, m.Dir).Run())
	m.Start()
}

// fill takes all the free space of a small disk, and returns the file that has it.
func fill(t *testing.T, disk string) string {
	file, err := os.Create(filepath.Join(disk, "filler"))
	cell.OK(t, err)
	defer file.Close()
	for block, n := make([]byte, 1<<20), 0; err == nil && n <= smallDiskMiB; n++ {
		_, err = file.Write(block)
	}
	cell.Expect(t, errors.Is(err, syscall.ENOSPC), "filling the disk: %v", err)
	return file.Name()
}
