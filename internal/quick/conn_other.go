//go:build !linux || race

package quick

import "net"

// Conn returns conn. The race detector must see the calls, since they order what two goroutines do.
func Conn(conn net.Conn) net.Conn { return conn }
