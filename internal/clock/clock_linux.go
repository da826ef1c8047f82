// Package clock tells the time that leases are counted in: it never steps, and it goes on while
// the machine is suspended.
package clock

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Now returns the time since the machine started. Go's own monotonic clock stops during suspend.
func Now() time.Duration {
	var ts unix.Timespec
	// The raw call skips the scheduler's bookkeeping, which costs more than the call itself.
	_, _, _ = unix.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_BOOTTIME, uintptr(unsafe.Pointer(&ts)), 0)
	return time.Duration(ts.Nano())
}
