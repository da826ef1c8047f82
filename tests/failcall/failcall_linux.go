package failcall

import (
	"errors"
	"runtime"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// AnyArgument selects every use of a call.
const AnyArgument = -1

// During runs f on a thread of its own, on which a call with the given first argument fails with
// errno. Goroutines that f starts are not affected.
func During(t testing.TB, call uint32, firstArgument int, errno syscall.Errno, f func()) {
	t.Helper()
	const load, jumpIfEqual, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	const callOffset, argumentOffset = 0, 16 // in struct seccomp_data
	var skipOthers uint8
	if firstArgument != AnyArgument {
		skipOthers = 1
	}
	filter := []unix.SockFilter{
		{Code: load, K: callOffset},
		{Code: jumpIfEqual, K: call, Jf: 3},
		{Code: load, K: argumentOffset},
		{Code: jumpIfEqual, K: uint32(firstArgument), Jf: skipOthers},
		{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread and its filter end with this goroutine
		program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(program))); errno != 0 {
			err = errors.Join(err, errno)
		}
		if err == nil {
			f()
		}
		done <- err
	}()
	if err := <-done; err != nil {
		t.Fatalf("cannot install a seccomp filter: %v", err)
	}
}
