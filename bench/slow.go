//go:build linux

package main

import (
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const maxChunksInFlight = 1024

// alarm sleeps on a timerfd, since time.Sleep may be a millisecond late.
type alarm struct {
	*os.File
	fd int
}

func newAlarm() alarm {
	fd := get(unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC))
	return alarm{os.NewFile(uintptr(fd), "timer"), fd}
}

func (a alarm) sleepUntil(due time.Time) {
	if left := time.Until(due); left > 0 {
		must(unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(left))}, nil))
		get(a.Read(make([]byte, 8)))
	}
}

// slowDisk holds back each fsync and fdatasync of the programs that it starts, whatever their
// language, with a seccomp filter that they inherit. It needs Linux 5.19, and no privilege.
type slowDisk struct {
	commands chan *exec.Cmd
	started  chan *process
	syncs    atomic.Int64
}

// These are struct seccomp_notif and struct seccomp_notif_resp.
type (
	heldCall struct {
		id uint64
		_  [72]byte
	}
	verdict struct {
		id    uint64
		_     [12]byte
		flags uint32
	}
)

func newSlowDisk(delay time.Duration) *slowDisk {
	d := &slowDisk{commands: make(chan *exec.Cmd), started: make(chan *process)}
	go func() {
		runtime.LockOSThread() // for good: the filter is this thread's alone
		go d.serve(filterSyncs(), delay)
		for cmd := range d.commands {
			d.started <- start(cmd)
		}
	}()
	return d
}

func (d *slowDisk) start(cmd *exec.Cmd) *process {
	d.commands <- cmd
	return <-d.started
}

func filterSyncs() (listener uintptr) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_FSYNC, Jt: 2},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_FDATASYNC, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF},
	}
	must(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})))
	check(errno == 0, "cannot delay syncs, which needs seccomp notifications of Linux 5.19: %v", errno)
	return listener
}

// serve waits in Go's poller, so as not to keep a processor from the clients.
func (d *slowDisk) serve(listener uintptr, delay time.Duration) {
	must(unix.SetNonblock(int(listener), true))
	must(get(os.NewFile(listener, "seccomp").SyscallConn()).Read(func(uintptr) bool {
		for {
			if n, err := unix.Poll([]unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}, 0); n == 0 && err == nil {
				return false
			} else if err != nil {
				continue
			}
			var call heldCall
			if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call))); errno == 0 {
				d.syncs.Add(1)
				go resume(listener, call.id, time.Now().Add(delay))
			}
		}
	}))
}

// resume lets a held call go on, unless its process has been killed.
func resume(listener uintptr, id uint64, due time.Time) {
	a := newAlarm()
	defer a.Close()
	a.sleepUntil(due)
	v := verdict{id: id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	for errno := unix.EINTR; errno == unix.EINTR; {
		_, _, errno = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&v)))
	}
}

// slowLink passes connections on with a delay each way. Datagrams, which are gossip, pass at once.
func slowLink(address, target string, delay time.Duration) (stop func()) {
	listener, packets := get(net.Listen("tcp", address)), get(net.ListenPacket("udp", address))
	go func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer front.Close()
				if back, err := dialSoon(target); err == nil {
					go lag(back, front, delay)
					lag(front, back, delay)
				}
			}()
		}
	}()
	go func() {
		to, buffer := get(net.ResolveUDPAddr("udp", target)), make([]byte, 64<<10)
		for {
			n, _, err := packets.ReadFrom(buffer)
			if err != nil {
				return
			}
			_, _ = packets.WriteTo(buffer[:n], to)
		}
	}()
	return func() {
		listener.Close()
		packets.Close()
	}
}

// dialSoon allows for a server that is about to listen, since its peer saw no refusal and will not retry.
func dialSoon(address string) (conn net.Conn, err error) {
	for range 20 {
		if conn, err = net.Dial("tcp", address); err == nil {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return conn, err
}

func lag(to io.WriteCloser, from io.Reader, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, maxChunksInFlight)
	go func() {
		defer close(chunks)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			chunks <- chunk{slices.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	a := newAlarm()
	defer a.Close()
	defer to.Close()
	for next := range chunks {
		a.sleepUntil(next.due)
		_, _ = to.Write(next.data) // the other direction notices a failure
	}
}
