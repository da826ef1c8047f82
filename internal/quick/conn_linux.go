//go:build !race

package quick

import (
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxBytes bounds one call, during which the goroutine cannot be preempted.
const maxBytes = 128 << 10

// longestNap is how late the runtime may be in preempting a goroutine, when the process has just been idle.
const longestNap = 100 * time.Millisecond

var alarmIsSet atomic.Bool

// monitorWillWake reports whether a call may be made without telling the runtime.
//
// While a process is idle, the monitor thread sleeps until the next timer or ordinary call, and nothing else preempts a
// goroutine. A program that was granted a lock and then kept every processor busy would send no KeepAlive. So a short timer
// must be pending. If none is, this sets one, and the caller's ordinary call makes the thread take note of it.
func monitorWillWake() bool {
	if alarmIsSet.Load() || alarmIsSet.Swap(true) {
		return true
	}
	time.AfterFunc(longestNap, func() { alarmIsSet.Store(false) })
	return false
}

// Conn returns a connection that takes the place of a TCP or Unix one. Any other is returned as it is.
func Conn(conn net.Conn) net.Conn {
	c := &quickConn{Conn: conn}
	switch conn.(type) {
	case *net.TCPConn, *net.UnixConn:
		c.raw, _ = conn.(syscall.Conn).SyscallConn() // fails only for nil
	default:
		return conn
	}
	c.reading.try, c.writing.try = c.reading.read, c.writing.write
	return c
}

type quickConn struct {
	net.Conn
	raw              syscall.RawConn
	reading, writing transfer
}

// transfer is the state of a Read or a Write. It is kept with the connection, so that a call allocates nothing.
type transfer struct {
	mu    sync.Mutex // held throughout a call
	try   func(fd uintptr) (finished bool)
	rest  []byte
	errno syscall.Errno
}

func (t *transfer) call(trap, fd, flags uintptr) {
	var n uintptr
	size := uintptr(min(len(t.rest), maxBytes))
	if monitorWillWake() {
		n, _, t.errno = syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&t.rest[0])), size, flags|unix.MSG_DONTWAIT, 0, 0)
	} else {
		n, _, t.errno = syscall.Syscall6(trap, fd, uintptr(unsafe.Pointer(&t.rest[0])), size, flags|unix.MSG_DONTWAIT, 0, 0)
	}
	if t.errno == 0 {
		t.rest = t.rest[n:]
	}
}

func (t *transfer) read(fd uintptr) bool {
	for t.errno = syscall.EINTR; t.errno == syscall.EINTR; {
		t.call(unix.SYS_RECVFROM, fd, 0)
	}
	return t.errno != syscall.EAGAIN
}

func (t *transfer) write(fd uintptr) bool {
	for t.errno = 0; len(t.rest) > 0 && (t.errno == 0 || t.errno == syscall.EINTR); {
		t.call(unix.SYS_SENDTO, fd, unix.MSG_NOSIGNAL)
	}
	return t.errno != syscall.EAGAIN
}

// run gives the errors that package net would.
func (c *quickConn) run(op string, t *transfer, with func(func(uintptr) bool) error, b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rest = b
	err := with(t.try)
	n := len(b) - len(t.rest)
	t.rest = nil
	if failure, ok := err.(*net.OpError); ok { //nolint:errorlint // it comes straight from package net
		failure.Op = op
	} else if t.errno != 0 {
		err = &net.OpError{Op: op, Net: c.LocalAddr().Network(), Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError(op, t.errno)}
	}
	return n, err
}

func (c *quickConn) Read(b []byte) (int, error) {
	if len(b) == 0 {
		return c.Conn.Read(b)
	}
	n, err := c.run("read", &c.reading, c.raw.Read, b)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (c *quickConn) Write(b []byte) (int, error) { return c.run("write", &c.writing, c.raw.Write, b) }

func (c *quickConn) WriteBuffers(b net.Buffers) error { return WriteBuffers(c.Conn, b) }

func (c *quickConn) SyscallConn() (syscall.RawConn, error) { return c.raw, nil }
