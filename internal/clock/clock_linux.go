package clock

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Now returns the time since the machine started, or Unreadable. Go's own monotonic clock stops
// during suspend.
func Now() time.Duration {
	var ts unix.Timespec
	// The raw call skips the scheduler's bookkeeping, which costs more than the call itself.
	if _, _, errno := unix.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_BOOTTIME, uintptr(unsafe.Pointer(&ts)), 0); errno != 0 {
		return Unreadable
	}
	return time.Duration(ts.Nano())
}
