package proctree

import (
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"chubby/internal/clock"
)

// makeAlarm creates the timer of wakeAt.
func (t *tree) makeAlarm() error {
	event := struct { // struct sigevent; a notify of 0 asks for a signal
		value          uintptr
		signal, notify int32
		_              [64]byte
	}{signal: int32(unix.SIGCONT)}
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_BOOTTIME, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&t.alarm)))
	if errno != 0 {
		return os.NewSyscallError("timer_create", errno)
	}
	return nil
}

// wakeAt has the kernel continue this process and signal t.changed at a time of clock.Now.
// Unlike Go's timers, that works in a stopped process and straight after a suspend.
func (t *tree) wakeAt(when time.Duration) {
	setting := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(when))}
	if when > clock.Now() {
		_, _, _ = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(t.alarm), unix.TIMER_ABSTIME, uintptr(unsafe.Pointer(&setting)), 0, 0, 0)
	}
}
