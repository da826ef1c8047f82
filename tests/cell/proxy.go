package cell

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"chubby/internal/pki"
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
	chunkBytes      = 32 << 10
	maxQueuedChunks = 256
)

// Proxy is a stretch of network whose faults a test controls. Its methods are safe from any goroutine.
type Proxy struct {
	Address string // as --cell takes it; empty for a session's own

	t         testing.TB
	diallerOf func(net.Conn) *Process // set only in front of a member

	mu        sync.Mutex
	changed   chan struct{} // closed and replaced when faults change
	faults    faults
	listeners []io.Closer
	paths     map[*path]bool
}

type faults struct {
	dropped    Direction
	noPackets  bool
	onlyGossip bool // is what barred cuts off
	delays     map[Direction]time.Duration
	barred     map[*Process]string // members that are cut off from this one, with their listening addresses
}

// path is one connection through a proxy.
type path struct {
	front, back net.Conn
	cut         chan struct{}
	gossip      atomic.Bool // its handshake named that service
	forgotten   atomic.Bool
	dialler     *Process // nil unless a daemon made it
}

func newProxy(t testing.TB) *Proxy {
	p := &Proxy{t: t, changed: make(chan struct{}), paths: map[*path]bool{}}
	t.Cleanup(func() {
		p.stopListening()
		p.Cut()
	})
	return p
}

// Drop lets nothing through in a direction. As on a real network, datagrams are lost, while
// connections stall, hear of no close, and catch up after Heal.
func (p *Proxy) Drop(d Direction) { p.edit(func(f *faults) { f.dropped |= d }) }

// DropPackets loses the datagrams, which are gossip, and leaves connections alone.
func (p *Proxy) DropPackets() { p.edit(func(f *faults) { f.noPackets = true }) }

// Delay holds back what enters the proxy from now on.
func (p *Proxy) Delay(d Direction, delay time.Duration) {
	p.edit(func(f *faults) {
		f.delays = map[Direction]time.Duration{ToMember: f.delays[ToMember], FromMember: f.delays[FromMember]}
		f.delays[d&ToMember], f.delays[d&FromMember] = delay, delay
	})
}

// Heal ends every fault.
func (p *Proxy) Heal() { p.edit(func(f *faults) { *f = faults{} }) }

// Cut closes the present connections at both ends, and loses what they held back.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for path := range p.paths {
		p.closeLocked(path)
	}
}

// Forget stalls the present connections for good and tells neither end, as a firewall that has lost
// its state does. New connections work.
func (p *Proxy) Forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for path := range p.paths {
		path.forgotten.Store(true)
	}
}

func (p *Proxy) closeLocked(path *path) {
	if p.paths[path] {
		delete(p.paths, path)
		close(path.cut)
		path.front.Close()
		path.back.Close()
	}
}

// edit changes the faults. Their maps are replaced, never changed.
func (p *Proxy) edit(change func(*faults)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.faults)
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *Proxy) current() (faults, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.faults, p.changed
}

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

func (p *Proxy) connect(front, back net.Conn) {
	path := &path{front: front, back: back, cut: make(chan struct{})}
	if p.diallerOf != nil {
		path.dialler = p.diallerOf(front)
	}
	p.mu.Lock()
	p.paths[path] = true
	p.mu.Unlock()
	go p.pass(path, ToMember, front, back)
	go p.pass(path, FromMember, back, front)
}

// chunk is some bytes under way. An empty one is the end of the connection.
type chunk struct {
	data []byte
	due  time.Time
}

func (p *Proxy) pass(path *path, d Direction, from, to net.Conn) {
	queue := make(chan chunk, maxQueuedChunks)
	go p.deliver(path, d, queue, to)
	for buffer, n := make([]byte, chunkBytes), 1; n > 0; {
		n, _ = from.Read(buffer)
		if bytes.Contains(buffer[:n], []byte(pki.ServiceGossip)) {
			path.gossip.Store(true)
		}
		faults, _ := p.current()
		select {
		case queue <- chunk{append([]byte(nil), buffer[:n]...), time.Now().Add(faults.delays[d])}:
		case <-path.cut:
			return
		}
	}
}

func (p *Proxy) deliver(path *path, d Direction, queue <-chan chunk, to net.Conn) {
	for {
		select {
		case <-path.cut:
			return
		case next := <-queue:
			if !p.await(path, d, next.due) {
				return
			}
			if len(next.data) == 0 {
				p.mu.Lock()
				defer p.mu.Unlock()
				p.closeLocked(path)
				return
			}
			_, _ = to.Write(next.data) // the other direction notices a failure
		}
	}
}

// await returns true once a chunk is due and the way is open, and false if the path is cut first.
func (p *Proxy) await(path *path, d Direction, due time.Time) bool {
	for {
		faults, changed := p.current()
		var timer <-chan time.Time
		if wait := time.Until(due); wait > 0 {
			timer = time.After(wait)
		} else if faults.dropped&d == 0 && !path.forgotten.Load() && (faults.barred[path.dialler] == "" || faults.onlyGossip && !path.gossip.Load()) {
			return true
		}
		select {
		case <-timer:
		case <-changed:
		case <-path.cut:
			return false
		}
	}
}
