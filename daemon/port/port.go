// Package port is a member's one network port: TCP with mutual TLS for every
// service, and UDP for gossip. It hands out only connections whose peer is
// known and may use the service, and closes them when the peer is revoked.
package port

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"chubby/internal/descriptors"
	"chubby/internal/lograte"
	"chubby/internal/pki"
	"chubby/internal/quick"
	"chubby/internal/resolve"
)

const (
	handshakeTimeout = 10 * time.Second
	enrolTimeout     = time.Minute // the whole life of a connection without a certificate
)

// keepAlive ends an idle connection to another member within seconds of its path dying.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 4}

// Config is what Listen needs.
type Config struct {
	Address     string           // HOST:PORT; port 0 picks one that is free for TCP and UDP
	Credentials *pki.Credentials // the member's own
	// Revoked is asked about the peer of every connection, accepted or dialled.
	// It is called from many goroutines and must be quick. Nil revokes nobody.
	Revoked func(pki.Identity) bool
	Logger  *slog.Logger // nil is silent
}

// Port is safe for concurrent use.
type Port struct {
	credentials atomic.Pointer[pki.Credentials]
	listening   atomic.Pointer[tls.Config] // made from them
	revoked     func(pki.Identity) bool
	log         *slog.Logger
	tcp         net.Listener
	udp         net.PacketConn
	tls         *tls.Config
	services    map[string]chan arrival
	strangers   strangers
	turns       chan struct{} // one element for each handshake that is computing
	refusals    lograte.Limit
	backlogged  atomic.Pointer[time.Time]

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu   sync.Mutex // guards live
	live map[*socket]pki.Identity
}

type arrival struct {
	conn net.Conn
	peer pki.Identity
}

// Listen opens the port and starts accepting.
func Listen(config Config) (*Port, error) {
	tcp, udp, err := Bind(config.Address)
	if err != nil {
		return nil, err
	}
	p := &Port{
		revoked:   config.Revoked,
		log:       cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		tcp:       tcp,
		udp:       udp,
		services:  map[string]chan arrival{},
		strangers: strangers{limit: descriptors.Process().Strangers()},
		refusals:  lograte.Limit{PerMinute: refusalsPerMinute},
		turns:     make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
		live:      map[*socket]pki.Identity{},
	}
	if p.revoked == nil {
		p.revoked = func(pki.Identity) bool { return false }
	}
	for _, service := range pki.Services() {
		p.services[service] = make(chan arrival)
	}
	p.SetCredentials(config.Credentials)
	p.tls = &tls.Config{MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		err := p.awaitTurn(hello)
		return p.listening.Load(), err
	}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.running.Go(p.acceptLoop)
	return p, nil
}

// Addr returns the address that the port is bound to.
func (p *Port) Addr() net.Addr { return p.tcp.Addr() }

// Packets returns the UDP side. Nothing read from it has been authenticated.
func (p *Port) Packets() net.PacketConn { return p.udp }

// Accept waits for a connection to one of pki's services. The identity is zero
// for pki.ServiceEnrol, whose connections are closed after a minute. The only
// error is net.ErrClosed, once ctx has ended or the port is closed.
func (p *Port) Accept(ctx context.Context, service string) (net.Conn, pki.Identity, error) {
	select {
	case a := <-p.services[service]:
		return a.conn, a.peer, nil
	case <-ctx.Done():
	case <-p.ctx.Done():
	}
	return nil, pki.Identity{}, net.ErrClosed
}

// Dial connects to a service of the member with the intended ID, or of any member
// if that is empty. ctx bounds only the connecting. See sockerr.IsRefused and pki.Explain.
func (p *Port) Dial(ctx context.Context, address, service, intendedMemberID string) (net.Conn, error) {
	if intendedMemberID != "" && p.revoked(pki.Identity{ID: intendedMemberID}) { // memberlist probes it until it has timed out
		return nil, fmt.Errorf("the member %s at %s was removed from the cell", intendedMemberID, address)
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	raw, err := dialTCP(ctx, address)
	if err != nil {
		return nil, err
	}
	conn, err := p.secure(ctx, raw, service, intendedMemberID)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", address, err)
	}
	return conn, nil
}

// secure runs the dialler's side of a handshake. On error raw is closed.
func (p *Port) secure(ctx context.Context, raw net.Conn, service, intendedMemberID string) (net.Conn, error) {
	s := &socket{Conn: raw, port: p}
	conn := tls.Client(s, p.credentials.Load().DialConfig(service, intendedMemberID))
	if _, err := p.establish(ctx, s, conn); err != nil {
		return nil, pki.Explain(err)
	}
	return conn, nil
}

// dialTCP gives each address of a name a like share of the time until ctx's deadline.
func dialTCP(ctx context.Context, address string) (net.Conn, error) {
	targets, err := resolve.Address(ctx, address)
	deadline, _ := ctx.Deadline()
	for i, target := range targets {
		dialer := net.Dialer{KeepAliveConfig: keepAlive, Timeout: time.Until(deadline) / time.Duration(len(targets)-i)}
		conn, failure := dialer.DialContext(ctx, "tcp", target.String())
		if failure == nil {
			return quick.Conn(conn), nil
		}
		err = cmp.Or(err, failure)
	}
	return nil, err
}

// CloseRevoked closes every connection whose peer Config.Revoked now rejects.
// Call it after each change to what that function answers.
func (p *Port) CloseRevoked() {
	p.closeWhere(func(_ *socket, peer pki.Identity) bool { return p.revoked(peer) })
}

// SetCredentials is for a member whose keys have changed. It closes the connections of peers that those do not trust.
func (p *Port) SetCredentials(credentials *pki.Credentials) {
	p.credentials.Store(credentials)
	p.listening.Store(credentials.ListenConfig(p.revoked))
	p.closeWhere(func(s *socket, _ pki.Identity) bool { return !credentials.StillTrusts(s.certificate) })
}

// Close frees the port and closes every connection made through it. The
// listener goes first, so a peer that sees a connection end finds the port refusing.
func (p *Port) Close() error {
	p.tcp.Close()
	p.udp.Close()
	p.cancel()
	p.closeWhere(func(*socket, pki.Identity) bool { return true })
	p.running.Wait()
	return nil
}

// Listener is one service of a port, for users that want to close their own.
type Listener struct {
	port    *Port
	service string
	ctx     context.Context
	cancel  context.CancelFunc
}

// Listener returns a listener for one of pki's services.
func (p *Port) Listener(service string) *Listener {
	ctx, cancel := context.WithCancel(context.Background())
	return &Listener{p, service, ctx, cancel}
}

// Accept is Port.Accept for this service.
func (l *Listener) Accept() (net.Conn, pki.Identity, error) { return l.port.Accept(l.ctx, l.service) }

// Addr returns the port's address.
func (l *Listener) Addr() net.Addr { return l.port.Addr() }

// Close ends this listener's calls to Accept. The port and its connections stay open.
func (l *Listener) Close() error {
	l.cancel()
	return nil
}
