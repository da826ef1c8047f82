package port

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
)

// refusalsPerMinute bounds the warnings, since anybody who reaches the port can cause one.
const refusalsPerMinute = 10

// logRefusal warns of a handshake that failed over a certificate: the peer's, or this member's, as when the peer
// has the credentials of another cell. Scanners, health checks and clients that go away are logged only at debug.
func (p *Port) logRefusal(conn *tls.Conn, err error) {
	transport, isTransport := errors.AsType[*net.OpError](err)
	_, isNetwork := errors.AsType[net.Error](err)
	rejectedByPeer := isTransport && transport.Op == "remote error"
	rejectedHere := len(conn.ConnectionState().PeerCertificates) > 0 && !isNetwork && p.ctx.Err() == nil &&
		!errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, context.Canceled)
	switch {
	case rejectedHere:
		p.refusals.Log(p.log, slog.LevelWarn, "refused credentials", "from", conn.RemoteAddr().String(), "error", err)
	case rejectedByPeer && p.credentials.Load().KnownTo(conn.ConnectionState().ServerName):
		// A host has replaced its old self. Until another member has heard of the removal, its locator and its
		// Raft still look for the old one here.
		p.log.Debug("a peer of this cell was looking for another member at this address", "from", conn.RemoteAddr(), "error", err)
	case rejectedByPeer:
		p.refusals.Log(p.log, slog.LevelWarn, "a peer refused this member's certificate; its credentials may be for another cell", "from", conn.RemoteAddr().String(), "error", err)
	default:
		p.log.Debug("refused a connection", "from", conn.RemoteAddr(), "error", err)
	}
}
