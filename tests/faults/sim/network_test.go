package sim

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

type route struct{ from, to string }

// network joins hosts by streams. As with TCP, what is sent on a blocked route arrives once it is open.
type network struct {
	latency time.Duration

	mu        sync.Mutex
	blocked   map[route]int
	delays    map[string]time.Duration // added to all that a host sends or is sent
	listeners map[string]func(conn net.Conn, from string)
	conns     map[*conn]bool
	changed   chan struct{}
}

func newNetwork(latency time.Duration) *network {
	return &network{
		latency: latency, blocked: map[route]int{}, delays: map[string]time.Duration{},
		listeners: map[string]func(net.Conn, string){}, conns: map[*conn]bool{}, changed: make(chan struct{}),
	}
}

func (n *network) edit(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	close(n.changed)
	n.changed = make(chan struct{})
	for c := range n.conns {
		c.wake()
	}
}

// block stops all that the first hosts send to the second.
func (n *network) block(from, to []string) (heal func()) {
	count := func(step int) {
		n.edit(func() {
			for _, a := range from {
				for _, b := range to {
					n.blocked[route{a, b}] += step
				}
			}
		})
	}
	count(+1)
	return func() { count(-1) }
}

// separate blocks both ways between a side and the rest of all.
func (n *network) separate(side, all []string) (heal func()) {
	rest := slices.DeleteFunc(slices.Clone(all), func(host string) bool { return slices.Contains(side, host) })
	out, in := n.block(side, rest), n.block(rest, side)
	return func() { out(); in() }
}

// whole reports whether no route is blocked.
func (n *network) whole() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return !slices.ContainsFunc(slices.Collect(maps.Values(n.blocked)), func(count int) bool { return count > 0 })
}

func (n *network) delay(host string, by time.Duration) (heal func()) {
	n.edit(func() { n.delays[host] += by })
	return func() { n.edit(func() { n.delays[host] -= by }) }
}

// reset breaks a host's connections, and loses what is under way on them.
func (n *network) reset(host string) {
	n.edit(func() {
		for c := range n.conns {
			if c.in.to == host {
				c.peer.queue = nil
				c.closeLocked()
			}
		}
	})
}

// listen takes a nil accept to close the port.
func (n *network) listen(host, service string, accept func(conn net.Conn, from string)) {
	n.edit(func() { n.listeners[host+service] = accept })
}

func (n *network) dial(ctx context.Context, from, to, service string) (net.Conn, error) {
	for {
		time.Sleep(2 * n.latency)
		n.mu.Lock()
		if n.blocked[route{from, to}]+n.blocked[route{to, from}] == 0 {
			break
		}
		changed := n.changed
		n.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	defer n.mu.Unlock()
	accept := n.listeners[to+service]
	if accept == nil {
		return nil, fmt.Errorf("dial %s: %w", to, syscall.ECONNREFUSED)
	}
	near, far := n.newConn(route{to, from}), n.newConn(route{from, to})
	near.peer, far.peer = far, near
	go accept(far, from)
	return near, nil
}

// conn is one end of a stream. The network's mutex guards it.
type conn struct {
	net.Conn // nil: nobody asks for addresses
	network  *network
	peer     *conn
	in       route
	queue    []chunk
	closed   bool
	deadline time.Time
	ready    sync.Cond
	timer    *time.Timer
}

// chunk is bytes under way. An empty one ends the stream.
type chunk struct {
	data []byte
	due  time.Time
}

func (n *network) newConn(in route) *conn {
	c := &conn{network: n, in: in}
	c.ready.L = &n.mu
	c.timer = time.AfterFunc(time.Hour, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		c.wake()
	})
	n.conns[c] = true
	return c
}

func (c *conn) wake() { c.ready.Broadcast() }

func (c *conn) Read(p []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for ; !c.closed; c.ready.Wait() {
		now, next := time.Now(), c.deadline
		if !next.IsZero() && !now.Before(next) {
			return 0, os.ErrDeadlineExceeded
		}
		if len(c.queue) > 0 && c.network.blocked[c.in] == 0 {
			if due := c.queue[0].due; !now.Before(due) {
				return c.take(p)
			} else if next.IsZero() || due.Before(next) {
				next = due
			}
		}
		if !next.IsZero() {
			c.timer.Reset(next.Sub(now))
		}
	}
	return 0, net.ErrClosed
}

func (c *conn) take(p []byte) (int, error) {
	first := &c.queue[0]
	if len(first.data) == 0 {
		return 0, io.EOF
	}
	n := copy(p, first.data)
	if first.data = first.data[n:]; len(first.data) == 0 {
		c.queue = c.queue[1:]
	}
	return n, nil
}

func (c *conn) Write(p []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	}
	if len(p) > 0 {
		c.send(bytes.Clone(p))
	}
	return len(p), nil
}

func (c *conn) send(data []byte) {
	n, peer := c.network, c.peer
	delay := n.latency + n.delays[c.in.from] + n.delays[c.in.to]
	due := time.Now().Add(delay)
	peer.queue = append(peer.queue, chunk{data, due})
	if len(peer.queue) == 1 && (peer.deadline.IsZero() || due.Before(peer.deadline)) {
		peer.timer.Reset(delay)
	}
}

func (c *conn) Close() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.closeLocked()
	return nil
}

func (c *conn) closeLocked() {
	if !c.closed {
		c.closed = true
		delete(c.network.conns, c)
		c.send(nil)
		c.wake()
	}
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.deadline = t
	c.wake()
	return nil
}

func (c *conn) SetDeadline(t time.Time) error    { return c.SetReadDeadline(t) }
func (c *conn) SetWriteDeadline(time.Time) error { return nil }
