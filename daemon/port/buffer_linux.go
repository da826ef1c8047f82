package port

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// unsentBytes is what the kernel may have taken from a connection and not yet sent.
const unsentBytes = 32 << 10

// keepBufferShort lets small messages pass large ones on a slow network. They can do that only in the link's own
// queue, and the kernel would otherwise take megabytes out of that, and send them first.
func keepBufferShort(conn net.Conn) {
	if tcp, ok := conn.(syscall.Conn); ok {
		raw, _ := tcp.SyscallConn() // which fails only for nil
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes) // the link works without it
		})
	}
}
