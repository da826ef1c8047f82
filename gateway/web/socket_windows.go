package web

import (
	"net"
	"syscall"
)

// limitRetransmission has nothing to do, since Windows gives up after a few retransmissions.
func limitRetransmission(string, string, syscall.RawConn) error { return nil }

// hasBacklog cannot tell on Windows.
func hasBacklog(net.Conn) bool { return false }
