package web

import (
	"errors"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// limitRetransmission is inherited by accepted connections. Keep-alive probes are not sent while a stream's heartbeat
// is unacknowledged, and Linux would resend that for a quarter of an hour, during which a dead caller kept its lock.
func limitRetransmission(_, _ string, raw syscall.RawConn) (err error) {
	control := raw.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(deadPeerTimeout.Milliseconds()))
	})
	return errors.Join(control, err)
}

// hasBacklog is true of a Unix socket until its peer has read everything, and of TCP until it has acknowledged that.
func hasBacklog(c net.Conn) bool {
	socket, ok := c.(syscall.Conn)
	if !ok {
		return false
	}
	var queued int
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { queued, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) })
	}
	return queued > 0
}
