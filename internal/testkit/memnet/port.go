package memnet

import (
	"context"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"
)

type address struct{ host, service string }

func (a address) Network() string { return "memnet" }
func (a address) String() string  { return a.host }

// Port is one service of one host. With Dial, Accept and Close, it is a consensus.Network.
type Port struct {
	network *Network
	address address
	arrived sync.Cond
	backlog []*conn
	closed  bool
}

// Listen opens a port, in place of any that the host had for the service.
func (n *Network) Listen(host, service string) *Port {
	p := &Port{network: n, address: address{host, service}}
	p.arrived.L = &n.mu
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ports[p.address] = p
	return p
}

// Accept returns the next connection, and the host that dialled.
func (p *Port) Accept() (net.Conn, string, error) {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	for ; !p.closed; p.arrived.Wait() {
		if len(p.backlog) > 0 {
			c := p.backlog[0]
			p.backlog = p.backlog[1:]
			return c, c.in.From, nil
		}
	}
	return nil, "", net.ErrClosed
}

// Serve returns at once, and gives each connection a goroutine until the port is closed.
func (p *Port) Serve(serve func(conn net.Conn, from string)) *Port {
	go func() {
		for conn, from, err := p.Accept(); err == nil; conn, from, err = p.Accept() {
			go serve(conn, from)
		}
	}()
	return p
}

// Close makes the port refuse. Connections that were accepted stay open.
func (p *Port) Close() error {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	for _, c := range p.backlog {
		c.closeLocked()
	}
	p.closed, p.backlog = true, nil
	p.arrived.Broadcast()
	return nil
}

// Dial connects the port's host to the same service of another.
func (p *Port) Dial(ctx context.Context, host string) (net.Conn, error) {
	return p.network.Dial(ctx, Route{p.address.host, host}, p.address.service)
}

// Dial takes a round trip, for which both directions must be open.
func (n *Network) Dial(ctx context.Context, route Route, service string) (net.Conn, error) {
	if host := n.FaultOn(route).DivertedTo; host != "" {
		route.To = host
	}
	for {
		select {
		case <-time.After(2 * n.options.Latency):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		n.mu.Lock()
		if !n.faultLocked(route).Blocked && !n.faultLocked(route.Back()).Blocked {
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
	p := n.ports[address{route.To, service}]
	if p == nil || p.closed || n.faultLocked(route).Rejected {
		return nil, fmt.Errorf("dial %s: %w", route.To, syscall.ECONNREFUSED)
	}
	near, far := n.pipeLocked(route)
	p.backlog = append(p.backlog, far)
	p.arrived.Signal()
	return near, nil
}

// Pipe returns both ends of a new connection at once, whatever the state of its route.
func (n *Network) Pipe(route Route) (near, far net.Conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.pipeLocked(route)
}

func (n *Network) pipeLocked(route Route) (near, far *conn) {
	near, far = n.newConnLocked(route.Back()), n.newConnLocked(route)
	near.peer, far.peer = far, near
	return near, far
}
