package consensus

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"
)

// hop is the one-way delay of the in-memory network.
const hop = 100 * time.Microsecond

type route struct{ from, to string }

// memNet is a network for a synctest bubble. Traffic on a held route waits, as it does for a frozen process.
// A host has the name of its member, and one that runs a copy of that member has the name in capitals.
type memNet struct {
	ctx     context.Context
	changed signal

	mu       sync.Mutex
	ports    map[string]*memPort
	moved    map[string]string // where a member is dialled, if not at its own host
	held     map[route]bool
	rejected map[route]bool
	resets   map[route][]net.Conn
	bytes    map[route]int
}

func newMemNet(ctx context.Context) *memNet {
	return &memNet{ctx: ctx, ports: map[string]*memPort{}, moved: map[string]string{}, held: map[route]bool{},
		rejected: map[route]bool{}, resets: map[route][]net.Conn{}, bytes: map[route]int{}}
}

func (m *memNet) hold(from, to string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held[route{from, to}] = true
}

// reject acts as a firewall between two members that resets connections and refuses new ones.
func (m *memNet) reject(a, b string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range []route{{a, b}, {b, a}} {
		m.rejected[r] = true
		for _, c := range m.resets[r] {
			c.Close()
		}
	}
}

// advertise makes a host the address of its member.
func (m *memNet) advertise(host string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.moved[strings.ToLower(host)] = host
}

func (m *memNet) release(from, to string) {
	m.mu.Lock()
	delete(m.held, route{from, to})
	m.mu.Unlock()
	m.changed.fire()
}

func (m *memNet) heal() {
	m.mu.Lock()
	clear(m.held)
	clear(m.rejected)
	m.mu.Unlock()
	m.changed.fire()
}

func (m *memNet) carried(from, to string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.bytes[route{from, to}]
}

func (m *memNet) travel(ctx context.Context, r route, size int) bool {
	for sleep(ctx, hop, nil) {
		changed := m.changed.next()
		m.mu.Lock()
		held := m.held[r]
		if !held {
			m.bytes[r] += size
		}
		m.mu.Unlock()
		if !held {
			return true
		}
		sleep(ctx, never, changed)
	}
	return false
}

func (m *memNet) relay(r route, from, to net.Conn) {
	defer to.Close()
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		if !m.travel(m.ctx, r, n) || err != nil {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}

type arrival struct {
	conn net.Conn
	id   string
}

type memPort struct {
	net      *memNet
	id       string
	arrivals chan arrival
	ctx      context.Context
	cancel   context.CancelFunc
}

func (m *memNet) listen(id string) *memPort {
	p := &memPort{net: m, id: id, arrivals: make(chan arrival)}
	p.ctx, p.cancel = context.WithCancel(m.ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ports[id] = p
	return p
}

func (p *memPort) Dial(ctx context.Context, id string) (net.Conn, error) {
	m := p.net
	m.mu.Lock()
	id = cmp.Or(m.moved[id], id)
	m.mu.Unlock()
	out, back := route{p.id, id}, route{id, p.id}
	if !m.travel(ctx, out, 0) || !m.travel(ctx, back, 0) {
		return nil, ctx.Err()
	}
	near, nearRelay := net.Pipe()
	far, farRelay := net.Pipe()
	m.mu.Lock()
	target, rejected := m.ports[id], m.rejected[out]
	m.resets[out] = append(m.resets[out], nearRelay, farRelay)
	m.mu.Unlock()
	if target != nil && !rejected {
		select {
		case target.arrivals <- arrival{far, strings.ToLower(p.id)}:
			go m.relay(out, nearRelay, farRelay)
			go m.relay(back, farRelay, nearRelay)
			return near, nil
		case <-target.ctx.Done():
		}
	}
	return nil, fmt.Errorf("dial %s: %w", id, syscall.ECONNREFUSED)
}

func (p *memPort) Accept() (net.Conn, string, error) {
	select {
	case a := <-p.arrivals:
		return a.conn, a.id, nil
	case <-p.ctx.Done():
		return nil, "", net.ErrClosed
	}
}

func (p *memPort) Close() error {
	p.cancel()
	return nil
}
