package local

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Process refers to one process. Unlike a pid, it cannot come to mean a later one.
type Process struct {
	pidfd *os.File
	raw   syscall.RawConn
}

// openProcess returns the process that connected a socket, or nil.
func openProcess(socket, pid int) *Process {
	fd, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_PEERPIDFD)
	if errors.Is(err, unix.ENOPROTOOPT) { // before Linux 6.5
		fd, err = unix.PidfdOpen(pid, 0)
	}
	if err != nil {
		return nil
	}
	_ = unix.SetNonblock(fd, true) // so that Go's poller takes it; if that fails, Wait returns false
	pidfd := os.NewFile(uintptr(fd), "pidfd")
	raw, _ := pidfd.SyscallConn() // fails only on nil
	return &Process{pidfd, raw}
}

// Wait returns true once every thread of the process has ended, and false if
// Close came first. It occupies no thread. One goroutine may wait at a time.
func (p *Process) Wait() (dead bool) { return p.raw.Read(exited) == nil }

// Close lets go of the process and ends Wait. It accepts nil, and may be repeated.
func (p *Process) Close() {
	if p != nil {
		p.pidfd.Close()
	}
}

// sharesOurPIDs reports whether the process is in the daemon's pid namespace, and not in one within
// it. The pidfd tells that even of a process that /proc hides. It accepts nil.
func (p *Process) sharesOurPIDs() (shares bool) {
	if p != nil {
		_ = p.raw.Control(func(fd uintptr) {
			pids, _ := findLine(fmt.Sprint("/proc/self/fdinfo/", fd), isPIDList)
			shares = len(pids) == 2
		})
	}
	return shares
}

func (p *Process) dead() (dead bool) {
	_ = p.raw.Control(func(fd uintptr) { dead = exited(fd) })
	return dead
}

func exited(pidfd uintptr) bool {
	fds := []unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(fds, 0); !errors.Is(err, unix.EINTR) {
			return err == nil && fds[0].Revents&unix.POLLIN != 0
		}
	}
}
