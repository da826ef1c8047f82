package cell

import (
	"bytes"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"chubby/internal/pki"
	"chubby/internal/testkit/memnet"
)

// Direction is one or both ways through a proxy.
type Direction int

// The directions.
const (
	ToMember   Direction = 1 << iota // from whoever connected
	FromMember                       // the replies
	BothWays   = ToMember | FromMember
)

const (
	chunkBytes  = 32 << 10
	windowBytes = 8 << 20

	// In a proxy's network the member is one host. Each dialling daemon is two more, named by hostOf,
	// and all other callers share one.
	memberHost   = "member"
	clientHost   = "client"
	gossipSuffix = "'s gossip"
)

// Proxy is a stretch of network whose faults a test controls. It leads real connections through a
// network in memory. Its methods are safe from any goroutine.
type Proxy struct {
	Address string // as --cell takes it; empty for a session's own

	t         testing.TB
	diallerOf func(net.Conn) *Process // set only in front of a member
	network   *memnet.Network
	noPackets atomic.Bool
	rate      atomic.Int64 // in bytes a second; 0 for any

	mu        sync.Mutex
	listeners []io.Closer
	conns     map[net.Conn]bool
	undelay   map[memnet.Route]func()
}

func newProxy(t testing.TB) *Proxy {
	p := &Proxy{t: t, network: memnet.New(memnet.Options{WindowBytes: windowBytes}), conns: map[net.Conn]bool{}, undelay: map[memnet.Route]func(){}}
	t.Cleanup(func() {
		p.stopListening()
		p.Cut()
	})
	return p
}

func hostOf(daemon *Process) string { return strconv.Itoa(daemon.PID()) }

// routes returns those between the member and a host.
func (d Direction) routes(host string) (routes []memnet.Route) {
	if d&ToMember != 0 {
		routes = append(routes, memnet.Route{From: host, To: memberHost})
	}
	if d&FromMember != 0 {
		routes = append(routes, memnet.Route{From: memberHost, To: host})
	}
	return routes
}

// Drop lets nothing through in a direction. As on a real network, datagrams are lost, while
// connections stall, hear of no close, and catch up after Heal.
func (p *Proxy) Drop(d Direction) { p.network.Block(d.routes(memnet.Any)...) }

// DropPackets loses the datagrams, which are gossip, and leaves connections alone.
func (p *Proxy) DropPackets() { p.noPackets.Store(true) }

// Delay holds back what enters the proxy from now on, in place of any earlier delay.
func (p *Proxy) Delay(d Direction, delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, route := range d.routes(memnet.Any) {
		if undo := p.undelay[route]; undo != nil {
			undo()
		}
		p.undelay[route] = p.network.Impose(memnet.Fault{Delay: delay}, route)
	}
}

// Throttle slows each direction of each connection that is made from now on, and cuts the present ones. Little is
// buffered on the way, so a sender feels the rate.
func (p *Proxy) Throttle(bytesPerSecond int) {
	p.rate.Store(int64(bytesPerSecond))
	p.Cut()
}

// throttled reads at a rate in bytes a second.
type throttled struct {
	io.Reader
	rate int64
}

func (t throttled) Read(b []byte) (int, error) {
	n, err := t.Reader.Read(b[:min(len(b), chunkBytes/4)])
	time.Sleep(time.Duration(int64(n) * int64(time.Second) / t.rate))
	return n, err
}

// Heal ends every fault.
func (p *Proxy) Heal() {
	p.noPackets.Store(false)
	p.network.Heal()
}

// Cut closes the present connections at both ends, and loses what they held back.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.conns {
		conn.Close()
	}
	clear(p.conns)
	p.network.Reset(memnet.Any)
}

// Forget stalls the present connections for good and tells neither end, as a firewall that has lost
// its state does. New connections work.
func (p *Proxy) Forget() { p.network.Forget() }

// serve passes TCP and UDP from one address on to another.
func (p *Proxy) serve(address, target string) {
	p.t.Helper()
	p.stopListening()
	p.listen("tcp", address, target)
	packets, err := net.ListenPacket("udp", address)
	must(p.t, err)
	to, err := net.ResolveUDPAddr("udp", target)
	must(p.t, err)
	p.own(packets)
	go p.passPackets(packets, to)
}

func (p *Proxy) listen(network, address, target string) {
	p.t.Helper()
	listener, err := net.Listen(network, address)
	must(p.t, err)
	p.own(listener)
	go func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			if back, err := net.Dial(network, target); err != nil {
				front.Close()
			} else {
				p.connect(front, back)
			}
		}
	}()
}

func (p *Proxy) own(listener io.Closer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listeners = append(p.listeners, listener)
}

// stopListening makes the proxy's port refuse, as that of a dead member does. The proxy may be nil.
func (p *Proxy) stopListening() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, listener := range p.listeners {
		listener.Close()
	}
	p.listeners = nil
}

// connect joins two connections. The caller's first bytes show whether it has come to gossip.
func (p *Proxy) connect(front, back net.Conn) {
	host := clientHost
	if p.diallerOf != nil {
		if daemon := p.diallerOf(front); daemon != nil {
			host = hostOf(daemon)
		}
	}
	p.mu.Lock()
	p.conns[front], p.conns[back] = true, true
	p.mu.Unlock()
	go func() {
		first := make([]byte, chunkBytes)
		n, _ := front.Read(first)
		if bytes.Contains(first[:n], []byte(pki.ServiceGossip)) {
			host += gossipSuffix
		}
		near, far := p.network.Pipe(memnet.Route{From: host, To: memberHost})
		_, _ = near.Write(first[:n])
		go p.join(front, near)
		p.join(back, far)
	}()
}

// join copies both ways between a real connection and one in memory, and closes both when either ends.
func (p *Proxy) join(outer, inMemory net.Conn) {
	var source io.Reader = outer
	if tcp, ok := outer.(*net.TCPConn); ok && p.rate.Load() > 0 {
		_ = tcp.SetReadBuffer(2 * chunkBytes)
		source = throttled{outer, p.rate.Load()}
	}
	go func() {
		_, _ = io.Copy(inMemory, source)
		inMemory.Close()
	}()
	_, _ = io.Copy(outer, inMemory)
	_, _ = io.Copy(io.Discard, inMemory) // after a failed write, the other direction may still have last words to read
	outer.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, outer)
}
