package dns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"chubby/internal/clock"
	"chubby/internal/wait"
)

// The library's own server starts a goroutine for every datagram and connection, and never times out a write. So these
// loops use only its framing.

const (
	maxQueryBytes  = 4096
	maxUDPReaders  = 4
	udpBufferBytes = 1 << 20 // for a burst of queries; the system may allow less

	maxConnections = 256
	// tcpPatience is how long a connection may take to send its next query and read the answer.
	tcpPatience = 10 * time.Second

	// errorPause keeps a socket that fails again and again, as for lack of descriptors, from taking a whole core.
	errorPause = 10 * time.Millisecond
	portTries  = 16
)

// Listener is a UDP and a TCP socket on one address.
type Listener struct {
	udp      *net.UDPConn
	tcp      net.Listener
	patience time.Duration

	mu          sync.Mutex                 // guards connections
	connections map[net.Conn]time.Duration // when each was made, or last sent a query
}

// Listen opens both sockets. For port 0 it finds one that is free for both.
func Listen(address string) (*Listener, error) {
	wanted, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	for try := 1; ; try++ {
		l, err := listenOn(wanted)
		if err == nil || wanted.Port != 0 || try == portTries {
			return l, err
		}
	}
}

func listenOn(address *net.TCPAddr) (*Listener, error) {
	tcp, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, err
	}
	udp, err := net.ListenUDP("udp", &net.UDPAddr{IP: address.IP, Zone: address.Zone, Port: tcp.Addr().(*net.TCPAddr).Port})
	if err != nil {
		tcp.Close()
		return nil, err
	}
	_ = udp.SetReadBuffer(udpBufferBytes)
	l := &Listener{udp: udp, tcp: tcp, patience: tcpPatience, connections: map[net.Conn]time.Duration{}}
	if l.Address().Addr().IsUnspecified() {
		// A client ignores an answer that comes from another of this host's addresses than the one it asked. A socket
		// may have only one of the two families, and Windows has neither option.
		_ = ipv4.NewPacketConn(udp).SetControlMessage(ipv4.FlagDst, true)
		_ = ipv6.NewPacketConn(udp).SetControlMessage(ipv6.FlagDst, true)
	}
	return l, nil
}

// Address returns where it listens.
func (l *Listener) Address() netip.AddrPort {
	address := l.tcp.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

// Close closes both sockets.
func (l *Listener) Close() {
	l.udp.Close()
	l.tcp.Close()
}

// reachableAt returns the addresses that others can send queries to.
func (l *Listener) reachableAt() (ips []netip.Addr, err error) {
	if ip := l.Address().Addr(); !ip.IsUnspecified() {
		return []netip.Addr{ip.WithZone("")}, nil
	}
	all, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("cannot list this host's addresses; listen on one of them: %w", err)
	}
	for _, address := range all {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			ips = append(ips, prefix.Addr())
		}
	}
	return ips, nil
}

// serve answers until the context ends, and then closes everything.
func (l *Listener) serve(ctx context.Context, r *responder) {
	context.AfterFunc(ctx, l.Close)
	var running sync.WaitGroup
	defer running.Wait()
	for range min(runtime.GOMAXPROCS(0), maxUDPReaders) {
		running.Go(func() { l.serveUDP(r) })
	}
	for {
		conn, err := l.tcp.Accept()
		if err == nil {
			l.admit(conn)
			running.Go(func() { l.serveTCP(ctx, conn, r) })
		} else if !wait.Sleep(ctx, errorPause) {
			return
		}
	}
}

func (l *Listener) serveUDP(r *responder) {
	// The library wants room for a message as it would be without compression.
	in, out := make([]byte, maxQueryBytes), make([]byte, dns.MaxMsgSize)
	for failures := 0; ; {
		n, session, err := dns.ReadFromSessionUDP(l.udp, in)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // on Windows, also for a datagram that is too long
			if failures++; failures > 1000 {
				time.Sleep(errorPause)
			}
			continue
		}
		failures = 0
		over := overNetworkUDP
		if session.RemoteAddr().(*net.UDPAddr).IP.IsLoopback() {
			over = overLoopbackUDP
		}
		if packet := r.respond(in[:n], over, out); packet != nil {
			_, _ = dns.WriteToSessionUDP(l.udp, packet, session)
		}
	}
}

// admit makes room by closing the connection that has been idle for longest. If newcomers had to wait, one client that
// leaked connections would shut out all others.
func (l *Listener) admit(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.connections) >= maxConnections {
		idlest := slices.MinFunc(slices.Collect(maps.Keys(l.connections)), func(a, b net.Conn) int {
			return cmp.Compare(l.connections[a], l.connections[b])
		})
		delete(l.connections, idlest)
		idlest.Close()
	}
	l.connections[conn] = clock.Now()
}

func (l *Listener) noteQuery(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, open := l.connections[conn]; open {
		l.connections[conn] = clock.Now()
	}
}

func (l *Listener) hangUp(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.connections, conn)
	conn.Close()
}

func (l *Listener) serveTCP(ctx context.Context, conn net.Conn, r *responder) {
	defer l.hangUp(conn)
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	framed, in := &dns.Conn{Conn: conn}, make([]byte, maxQueryBytes)
	for {
		_ = conn.SetDeadline(time.Now().Add(l.patience))
		n, err := framed.Read(in)
		if err != nil {
			return
		}
		l.noteQuery(conn)
		packet := r.respond(in[:n], overTCP, nil)
		if packet == nil {
			return
		}
		if _, err := framed.Write(packet); err != nil {
			return
		}
	}
}
