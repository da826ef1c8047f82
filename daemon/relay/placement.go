package relay

import (
	"context"
	"slices"
	"time"

	"chubby/internal/wire"
)

const (
	// The master's own server reads the connections of a few clients, which saves each a hop. It takes many more
	// of those that a relay has found busy. Every one must connect again in a fail-over.
	maxDirect     = 32
	maxDirectBusy = 512
	// busyTrips to the master within a second make a client busy. Misses of the cache count for less, since
	// a program that has just started makes many.
	busyTrips     = 16
	missesPerTrip = 16

	// A new master lets the fail-over pass before it sends its clients on the network to other replicas, and then
	// sends a few at a time. They then keep their connections when it fails.
	driftDelay    = 2 * time.Second
	driftInterval = 100 * time.Millisecond
	driftAtOnce   = 32

	// If a replica dies, all its clients need handshakes with the others at once. So when it has more than those could
	// do in a moment, it has them open spare connections beforehand, one in each spareInterval.
	spareCrowd    = 512
	spareInterval = 6 * time.Millisecond
	sparesAtOnce  = 128

	// A replica that is stopping gives up sending its clients away after drainTimeout, or if none has gone for drainPatience.
	drainAtOnce   = 256
	drainTimeout  = 15 * time.Second
	drainPatience = time.Second
)

// placement decides who serves a client: this relay, another replica's, or the master's own server.
type placement struct {
	relay        *Relay
	direct, busy int                  // clients that the server has, by what they said in their Hellos
	leaving      map[*client]struct{} // to be sent away from this master
	drifting     bool
	shedAt       time.Time
	sparesAt     time.Time
}

// trips counts a client's calls to the master.
type trips struct {
	since   time.Time
	count   int
	misses  int
	movedIn uint64 // the last term in which it was asked to move
}

// handOver returns nil, or else what has this member's own server serve the client until its connection ends.
// That takes the mutex.
func (p *placement) handOver(c *client, u *uplink) func() {
	count, limit := &p.direct, maxDirect
	if c.hello.Busy {
		count, limit = &p.busy, maxDirectBusy
	}
	switch isMaster := u.route.Adopt != nil; {
	case !u.isShared() && (isMaster || c.remote != nil): // a replica then sends clients on to the master
	case !isMaster || *count >= limit || c.willDrift():
		return nil
	}
	*count++
	return func() {
		if c.remote != nil {
			c.remote.Direct(c.link, c.hello)
		} else {
			stop := context.AfterFunc(u.ctx, c.link.Finish)
			u.route.Adopt(c.link, c.hello, c.noticeAdopted)
			stop()
		}
		p.relay.mu.Lock()
		defer p.relay.mu.Unlock()
		*count--
	}
}

// willDrift reports whether a master would send the client to another replica.
func (c *client) willDrift() bool {
	return c.remote != nil && !c.hello.Busy && c.hello.NewestVersion >= wire.CellVersion2 && len(c.remote.Replica.Addresses()) > 1
}

func (c *client) mayMove() bool {
	return c.uplink != nil && c.hello.NewestVersion >= wire.CellVersion2 && c.trips.movedIn < c.uplink.term
}

func (c *client) move(m *wire.Move) {
	c.trips.movedIn = c.uplink.term
	c.send(&wire.ServerMessage{Body: &wire.ServerMessage_Move{Move: m}})
}

func (p *placement) countMiss(c *client) {
	if c.trips.misses++; c.trips.misses%missesPerTrip == 0 {
		p.countTrip(c)
	}
}

// countTrip asks a busy client to go to the master, if it can.
func (p *placement) countTrip(c *client) {
	if c.trips.count++; c.trips.count%busyTrips != 1 {
		return
	}
	busy := time.Since(c.trips.since) < time.Second
	if c.trips.since = time.Now(); !busy || !c.mayMove() {
		return
	}
	switch route := c.uplink.route; {
	case route.Adopt != nil && p.busy >= maxDirectBusy:
	case c.remote != nil && route.Address != "":
		c.move(&wire.Move{Address: route.Address, Busy: true})
	case route.Adopt != nil:
		c.move(&wire.Move{Busy: true})
	}
}

func (p *placement) onUplink() {
	clear(p.leaving)
	for c := range p.relay.clients {
		p.onAttach(c)
	}
}

func (p *placement) onAttach(c *client) {
	if !c.mayMove() || c.uplink.route.Adopt == nil || !c.willDrift() {
		return
	}
	if p.leaving[c] = struct{}{}; !p.drifting {
		p.drifting = true
		p.relay.after(driftDelay, p.drift)
	}
}

func (p *placement) drift() {
	sent := 0
	for c := range p.leaving {
		if sent == driftAtOnce || p.relay.queueing() {
			break
		}
		if delete(p.leaving, c); c.mayMove() && c.uplink.route.Adopt != nil {
			c.move(&wire.Move{})
			sent++
		}
	}
	if p.drifting = len(p.leaving) > 0; p.drifting {
		p.relay.after(driftInterval, p.drift)
	}
}

// drain sends a crowd on the network to the other replicas, since this one is about to stop. They are served until
// they have gone, and go only as fast as the others can take them. It takes the mutex.
func (p *placement) drain() {
	r := p.relay
	r.mu.Lock()
	var staying, leaving []*client
	for c := range r.clients {
		if r.remotes > drainAtOnce && c.willDrift() {
			staying = append(staying, c)
		}
	}
	r.mu.Unlock()
	lastLeft := time.Now()
	for end := lastLeft.Add(drainTimeout); len(staying) > 0 && time.Now().Before(end) && time.Since(lastLeft) < drainPatience; time.Sleep(driftInterval / 20) {
		r.mu.Lock()
		before := len(leaving)
		if leaving = slices.DeleteFunc(leaving, func(c *client) bool { return c.gone }); len(leaving) < before {
			lastLeft = time.Now()
		}
		for ; len(staying) > 0 && len(leaving) < drainAtOnce; staying = staying[1:] {
			staying[0].send(&wire.ServerMessage{Body: &wire.ServerMessage_Move{Move: &wire.Move{}}})
			leaving = append(leaving, staying[0])
		}
		r.mu.Unlock()
	}
}

// shed sends a few clients to a replica that has far fewer.
func (p *placement) shed(address string) {
	left := min(4*driftAtOnce, int(time.Since(p.shedAt)/driftInterval)*driftAtOnce)
	if left == 0 || p.relay.queueing() {
		return
	}
	p.shedAt = time.Now()
	for c := range p.relay.clients {
		if c.mayMove() && c.willDrift() {
			if c.move(&wire.Move{Address: address}); left == 1 {
				return
			}
			left--
		}
	}
}

// sparesDue returns how many of the clients that the master has just renewed may be asked to open a spare
// connection. Clients that queue to connect, or are being shed, come first.
func (p *placement) sparesDue(renewals *wire.KeepAlives) int {
	if renewals.GetOther() == "" || renewals.GetEmptier() != "" || p.relay.remotes < spareCrowd || p.relay.queueing() {
		return 0
	}
	due := min(sparesAtOnce, time.Since(p.sparesAt)/spareInterval)
	if due > 0 {
		p.sparesAt = time.Now()
	}
	return int(due)
}
