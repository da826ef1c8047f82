package port

import "net"

// keepBufferShort does nothing, since Windows sizes a socket's buffer by what the network can carry.
func keepBufferShort(net.Conn) {}
