package web

import "syscall"

// limitRetransmission has nothing to do, since Windows gives up after a few retransmissions.
func limitRetransmission(string, string, syscall.RawConn) error { return nil }
