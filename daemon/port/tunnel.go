package port

import (
	"context"
	"fmt"
	"io"
	"net"

	"chubby/internal/pki"
)

// DialThrough connects to the relay service of the master, through a tunnel at another replica. The handshake
// is with the master itself, so the replica between can neither read nor change what is said.
func (p *Port) DialThrough(ctx context.Context, address, memberID string) (net.Conn, error) {
	tunnel, err := p.Dial(ctx, address, pki.ServiceTunnel, memberID)
	if err != nil {
		return nil, err
	}
	conn, err := p.secure(ctx, tunnel, pki.ServiceRelay, "")
	if err != nil {
		return nil, fmt.Errorf("connect to the master through %s: %w", address, err)
	}
	return conn, nil
}

// Tunnel passes a connection's bytes to an address and back, until either side closes or ctx ends. It closes conn.
func Tunnel(ctx context.Context, conn net.Conn, address string) {
	defer conn.Close()
	dialling, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	far, err := dialTCP(dialling, address)
	if err != nil {
		return
	}
	defer far.Close()
	keepBufferShort(far)
	ctx, end := context.WithCancel(ctx)
	defer end()
	for _, pair := range [][2]net.Conn{{conn, far}, {far, conn}} {
		go func() {
			defer end()
			_, _ = io.Copy(pair[0], pair[1]) // either end finds out by the close
		}()
	}
	<-ctx.Done()
}
