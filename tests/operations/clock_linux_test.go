package operations

import (
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"chubby/client"
	"chubby/internal/clock"
	"chubby/tests/cell"
	"chubby/tests/failcall"
)

func TestUnreadableClockEndsHoldsAndTheCache(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	var unreadable atomic.Bool
	s := c.Connect(client.Options{Lease: 4 * time.Second, Clock: func() time.Duration {
		if unreadable.Load() {
			return clock.Unreadable
		}
		return clock.Now()
	}})
	hold := cell.Lock(t, s, "/l", exclusive)
	cell.Write(t, s, "/f", "old")
	cached := func() bool { _, _, hit, _ := s.ReadCached("/f"); return hit }
	cell.Eventually(t, "the file to be cached", func() bool { cell.Reads(t, s, "/f", "old"); return cached() })

	unreadable.Store(true)
	cell.Eventually(t, "the session to end", func() bool { // renewals go on until then
		cell.Expect(t, !hold.Valid() && hold.Remaining() <= 0 && !cached(), "without a clock, the hold reads valid or the cache answers")
		return s.Err() != nil
	})
	cell.Expect(t, strings.Contains(s.Err().Error(), "clock"), "the session ended with %v", s.Err())
	cell.Lock(t, c.Connect(long), "/l", exclusive)
}

func TestLockRunsNothingWithoutAClock(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	mark := filepath.Join(c.TempDir(), "ran")
	cmd := c.Command("lock", "/l", "touch", mark)
	var said strings.Builder
	var err error
	cmd.Stderr = &said
	failcall.During(t, unix.SYS_CLOCK_GETTIME, unix.CLOCK_BOOTTIME, unix.EPERM, func() { err = cmd.Start() }) // it inherits the filter
	cell.OK(t, err)
	defer time.AfterFunc(cell.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	err = cmd.Wait()
	_, notRun := os.Stat(mark)
	cell.Expect(t, err != nil && notRun != nil && strings.Contains(said.String(), "clock"), "ran: %v, ended with %v: %s", notRun == nil, err, &said)
}
