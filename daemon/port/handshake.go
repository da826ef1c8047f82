package port

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"chubby/internal/descriptors"
	"chubby/internal/pki"
	"chubby/internal/quick"
	"chubby/internal/wait"
)

const (
	acceptPause       = 50 * time.Millisecond // after an error, such as running out of descriptors
	backlogWait       = 50 * time.Millisecond // a wait for a turn that means a crowd
	maxHandshakeBytes = 16 << 10              // a real handshake has about 3 KiB each way
)

func (p *Port) acceptLoop() {
	open := make(chan struct{}, descriptors.Process().Strangers()+maxEvicted)
	for failing := false; ; {
		raw, err := p.tcp.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			if !failing {
				p.log.Warn("cannot accept connections", "error", err)
			}
			time.Sleep(acceptPause)
		default:
			ctx, evict := context.WithCancel(p.ctx)
			s := &socket{Conn: quick.Conn(raw), port: p, onClose: evict}
			leave := p.strangers.add(raw.RemoteAddr().(*net.TCPAddr).AddrPort().Addr(), &s.queued, evict)
			open <- struct{}{}
			p.running.Go(func() {
				defer func() { <-open }()
				defer leave()
				defer evict()
				p.admit(ctx, s)
			})
		}
		failing = err != nil
	}
}

// admit returns when s has stopped being a stranger: it is closed, or it was
// authenticated and accepted. The end of ctx closes a stranger.
func (p *Port) admit(ctx context.Context, s *socket) {
	handshake, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn := tls.Server(s, p.tls)
	peer, err := p.establish(handshake, s, conn)
	if err != nil {
		p.logRefusal(conn, err)
		return
	}
	service := conn.ConnectionState().NegotiatedProtocol
	select {
	case p.services[service] <- arrival{conn, peer}:
	case <-handshake.Done():
		s.Close()
	}
	if service == pki.ServiceEnrol {
		wait.Sleep(ctx, enrolTimeout)
		s.Close()
	}
}

// establish runs the handshake and records the connection as live. On error it is closed.
func (p *Port) establish(ctx context.Context, s *socket, conn *tls.Conn) (pki.Identity, error) {
	s.handshaking = true
	err := conn.HandshakeContext(ctx)
	s.handshaking = false
	s.endTurn()
	peer := pki.PeerOf(conn.ConnectionState())
	if service := conn.ConnectionState().NegotiatedProtocol; service == pki.ServiceRelay || service == pki.ServiceTunnel {
		keepBufferShort(s.Conn)
	}
	if peer.ID != "" {
		s.certificate = conn.ConnectionState().PeerCertificates[0]
	}
	if err == nil {
		err = p.track(s, peer)
	}
	if err != nil {
		s.Close()
	}
	return peer, err
}

// track records a connection as live. A peer may be revoked, or the port closed, during its handshake. So those
// are checked after recording: either this sees them, or Close or CloseRevoked sees s.
func (p *Port) track(s *socket, peer pki.Identity) error {
	p.mu.Lock()
	p.live[s] = peer
	p.mu.Unlock()
	if p.ctx.Err() != nil {
		return net.ErrClosed
	}
	if peer.ID != "" && p.revoked(peer) {
		return fmt.Errorf("the %s %q was revoked", peer.Role, peer.Name)
	}
	if peer.ID != "" && !p.credentials.Load().StillTrusts(s.certificate) {
		return errors.New("the cell's keys were rotated during the handshake")
	}
	return nil
}

// closeWhere closes the connections of the peers that match. Those who came to enrol have no identity, and admit closes them.
func (p *Port) closeWhere(match func(*socket, pki.Identity) bool) {
	p.mu.Lock()
	live := maps.Clone(p.live)
	p.mu.Unlock()
	for s, peer := range live {
		if peer.ID != "" && match(s, peer) {
			s.Close()
		}
	}
}

// awaitTurn keeps a crowd of reconnecting clients from taking every processor.
// A turn covers the key exchange and the signature, and never a wait for the
// peer, so slow peers hold up nobody. Raft needs no turn, and neither does a
// relay, which stands for many clients. Nobody waits for a spare connection, so
// it is refused while others are queueing, and its own wait means nothing.
func (p *Port) awaitTurn(hello *tls.ClientHelloInfo) error {
	if asked := hello.SupportedProtos; len(asked) == 1 && slices.Contains([]string{pki.ServiceRaft, pki.ServiceRelay, pki.ServiceTunnel}, asked[0]) {
		return nil
	}
	spare := slices.Contains(hello.SupportedProtos, pki.ServiceSpare)
	if spare && time.Since(p.LastBacklog()) < time.Second {
		return errors.New("clients are queueing for their handshakes")
	}
	defer func(asked time.Time) {
		if now := time.Now(); now.Sub(asked) >= backlogWait && !spare {
			p.backlogged.Store(&now)
		}
	}(time.Now())
	s := hello.Conn.(*socket)
	s.queued.Store(true)
	select {
	case p.turns <- struct{}{}:
		s.hasTurn = true
		return nil
	case <-hello.Context().Done():
		return hello.Context().Err()
	}
}

// LastBacklog returns when clients last had to queue for their handshakes, or the zero time.
func (p *Port) LastBacklog() time.Time {
	if last := p.backlogged.Load(); last != nil {
		return *last
	}
	return time.Time{}
}

// socket is the TCP connection under a TLS one.
type socket struct {
	net.Conn
	port    *Port
	onClose func()      // may be nil
	queued  atomic.Bool // it has begun its handshake, and asked for a turn

	// These change only during the handshake, on its goroutine.
	handshaking    bool
	hasTurn        bool
	handshakeBytes int
	certificate    *x509.Certificate // the peer's
}

func (s *socket) Read(b []byte) (int, error) {
	if !s.handshaking {
		return s.Conn.Read(b)
	}
	if s.handshakeBytes > maxHandshakeBytes {
		return 0, errors.New("the handshake is too long")
	}
	n, err := s.Conn.Read(b)
	s.handshakeBytes += n
	return n, err
}

func (s *socket) Write(b []byte) (int, error) {
	s.endTurn()
	return s.Conn.Write(b)
}

func (s *socket) endTurn() {
	if s.hasTurn {
		s.hasTurn = false
		<-s.port.turns
	}
}

func (s *socket) Close() error {
	s.port.mu.Lock()
	delete(s.port.live, s)
	s.port.mu.Unlock()
	if s.onClose != nil {
		s.onClose()
	}
	return s.Conn.Close()
}
