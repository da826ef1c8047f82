// Package memnet is a network in memory whose faults a test controls. It works on real time and in a
// synctest bubble, and starts no goroutine except to serve a connection.
//
// Hosts are plain names, and connections are streams. As with TCP, what is sent on a blocked route is
// not lost: it arrives, in order, once the route is open again.
package memnet

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// Any stands for every host in a Route.
const Any = "*"

// Route is one direction between two hosts.
type Route struct{ From, To string }

// Back returns the other direction.
func (r Route) Back() Route { return Route{r.To, r.From} }

func (r Route) covers(other Route) bool {
	return (r.From == Any || r.From == other.From) && (r.To == Any || r.To == other.To)
}

// Routes returns those from each of the first hosts to each of the second.
func Routes(from, to []string) (routes []Route) {
	for _, a := range from {
		for _, b := range to {
			routes = append(routes, Route{a, b})
		}
	}
	return routes
}

// Fault is what is wrong with a route. Delays on one route add up.
type Fault struct {
	Blocked        bool          // nothing arrives, and a dial waits
	Rejected       bool          // connections are reset, and a dial is refused, as by a firewall
	Delay          time.Duration // for what is sent from now on
	BytesPerSecond int           // for each connection
	DivertedTo     string        // a dial reaches this host instead
}

type rule struct {
	Fault
	routes []Route
}

// Options describe a network without faults.
type Options struct {
	Latency time.Duration // one way

	// WindowBytes is how much one direction of a connection holds before its writer must wait for its
	// reader. With 0, a write never waits.
	WindowBytes int
}

// Network is safe from any goroutine.
type Network struct {
	options Options

	mu      sync.Mutex // guards what follows, and every conn and Port
	rules   []*rule
	changed chan struct{} // closed and replaced when the rules change
	ports   map[address]*Port
	conns   map[*conn]bool // the open ends
	carried map[Route]int
}

// New returns a network without faults.
func New(options Options) *Network {
	return &Network{options: options, changed: make(chan struct{}), ports: map[address]*Port{}, conns: map[*conn]bool{}, carried: map[Route]int{}}
}

// Impose puts a fault on some routes, until the result is called.
func (n *Network) Impose(fault Fault, routes ...Route) (heal func()) {
	added := &rule{fault, slices.Clone(routes)}
	n.edit(func() { n.rules = append(n.rules, added) })
	return func() { n.edit(func() { added.routes = nil }) }
}

// Block stops all that travels on some routes.
func (n *Network) Block(routes ...Route) (heal func()) {
	return n.Impose(Fault{Blocked: true}, routes...)
}

// Separate blocks both ways between one side and the rest of all.
func (n *Network) Separate(side, all []string) (heal func()) {
	rest := slices.DeleteFunc(slices.Clone(all), func(host string) bool { return slices.Contains(side, host) })
	return n.Block(append(Routes(side, rest), Routes(rest, side)...)...)
}

// Heal ends the faults that were imposed on exactly these routes, or every fault if there are none.
func (n *Network) Heal(routes ...Route) {
	n.edit(func() {
		for _, r := range n.rules {
			r.routes = slices.DeleteFunc(r.routes, func(route Route) bool { return len(routes) == 0 || slices.Contains(routes, route) })
		}
	})
}

// Whole reports whether no route is blocked.
func (n *Network) Whole() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return !slices.ContainsFunc(n.rules, func(r *rule) bool { return r.Blocked })
}

// Reset closes a host's ends of its connections and loses what it has sent on them, as its crash would.
func (n *Network) Reset(host string) {
	n.edit(func() {
		for c := range n.conns {
			if host == Any || host == c.in.To {
				c.peer.discardLocked()
				c.closeLocked()
			}
		}
	})
}

// Forget stalls the present connections for good and tells neither end, as a firewall that has lost
// its state does. New connections work.
func (n *Network) Forget() {
	n.edit(func() {
		for c := range n.conns {
			c.forgotten = true
		}
	})
}

// Carried returns how many bytes have arrived by a route.
func (n *Network) Carried(route Route) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.carried[route]
}

// FaultOn returns the sum of the faults on a route.
func (n *Network) FaultOn(route Route) Fault {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.faultLocked(route)
}

func (n *Network) faultLocked(route Route) (sum Fault) {
	for _, r := range n.rules {
		if slices.ContainsFunc(r.routes, func(some Route) bool { return some.covers(route) }) {
			sum = Fault{
				Blocked: sum.Blocked || r.Blocked, Rejected: sum.Rejected || r.Rejected, Delay: sum.Delay + r.Delay,
				BytesPerSecond: cmp.Or(r.BytesPerSecond, sum.BytesPerSecond), DivertedTo: cmp.Or(r.DivertedTo, sum.DivertedTo),
			}
		}
	}
	return sum
}

// edit makes a change, and has every connection and dial look again.
func (n *Network) edit(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	n.rules = slices.DeleteFunc(n.rules, func(r *rule) bool { return len(r.routes) == 0 })
	close(n.changed)
	n.changed = make(chan struct{})
	for c := range n.conns {
		if c.fault = n.faultLocked(c.in); c.fault.Rejected {
			c.breakLocked()
		}
		c.ready.Broadcast()
	}
}
