package relay

import (
	"context"
	"errors"
	"net"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

// This file finds a way to the master, and notices when that has died.

const (
	firstRoutePause = 5 * time.Millisecond
	maxRoutePause   = 500 * time.Millisecond
	// maxSlowness bounds how much longer a master may be silent, after changes of link that did not help.
	maxSlowness = 16
)

// Upstream finds the master. After an error Route and Detour are called again, after a short pause.
type Upstream interface {
	// Route blocks until a master is known and connects to it.
	Route(ctx context.Context) (Route, error)
	// Detour connects to the master through another replica: a different one each time.
	Detour(ctx context.Context) (Route, error)
	// Stretch lengthens a wait in a large cell, all of whose members may be queueing for a new master.
	Stretch(time.Duration) time.Duration
}

// Route is a way to one master.
type Route struct {
	// Conn leads to the master's relay service. Where this member is the master it is one end of a net.Pipe.
	Conn net.Conn
	// Changed is closed when that member may no longer be the master.
	Changed <-chan struct{}
	// Address is where clients reach that master, if it is another member and they may.
	Address string
	// Adopt is set only where this member is the master. It serves a local client's link, whose Hello has
	// been read and has its Peer, and returns when it has closed or finished that link. It must show each
	// message to beforeSend, which does not block.
	Adopt func(link *wire.Link, hello *wire.Hello, beforeSend func(*wire.ServerMessage))
}

// routeLoop keeps one uplink to the master.
func (r *Relay) routeLoop() {
	var next *uplink
	for pause, slowness := time.Duration(0), 1; ; {
		if next == nil {
			next = r.find(r.ctx, r.config.Upstream.Stretch(4*r.config.timing.probe))
		}
		u := next
		if u == nil {
			return
		}
		next = r.use(u, slowness)
		// The pause is for one master that hangs up again and again. One that hands over also hangs up, just before the
		// change is known, and its successor is already counting the sessions' leases down.
		if pause = min(max(2*pause, firstRoutePause), maxRoutePause); time.Since(u.since) > maxRoutePause {
			pause = 0
		}
		if next == nil {
			wait.SleepOrWake(r.ctx, pause, u.route.Changed)
		}
		if wait.IsClosed(u.route.Changed) {
			pause = 0
		}
		// If the same master has answered on a new link, it may have been only busy. Bringing it all the
		// sessions again makes it busier, so that must not go on and on.
		if slowness = min(2*slowness, maxSlowness); next == nil || next.term != u.term || time.Since(u.since) > time.Minute {
			slowness = 1
		}
	}
}

// find returns the first uplink on which a master answers, or nil if ctx ends first. It tries the direct way at
// once, and after a delay also the ways through other replicas.
func (r *Relay) find(ctx context.Context, detourDelay time.Duration) *uplink {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	found := make(chan *uplink)
	go r.keepTrying(ctx, r.config.Upstream.Route, found)
	go func() {
		if wait.Sleep(ctx, detourDelay) {
			r.keepTrying(ctx, r.config.Upstream.Detour, found)
		}
	}()
	select {
	case u := <-found:
		return u
	case <-ctx.Done():
		return nil
	}
}

func (r *Relay) keepTrying(ctx context.Context, dial func(context.Context) (Route, error), found chan<- *uplink) {
	for pause := firstRoutePause; ctx.Err() == nil; pause = min(2*pause, maxRoutePause) {
		route, err := dial(ctx)
		if err == nil {
			u := newUplink(r, route)
			if err = r.greetMaster(ctx, u); err == nil {
				select {
				case found <- u:
					return
				case <-ctx.Done():
				}
			}
			u.cancel()
		}
		r.log.Debug("no connection to the master", "error", pki.Explain(err))
		wait.SleepOrWake(ctx, pause, route.Changed)
	}
}

// greetMaster asks for a shared link. A master that refuses has still shown that it is there.
func (r *Relay) greetMaster(ctx context.Context, u *uplink) error {
	ctx, cancel := context.WithTimeout(ctx, r.config.timing.hello)
	defer cancel()
	keep := context.AfterFunc(ctx, u.cancel)
	r.mu.Lock()
	r.links++
	share := &wire.Share{Run: r.run, Number: r.links}
	if u.route.Adopt == nil {
		share.Address = r.config.Address
	}
	u.link.Send(controlStream, helloMessage(&wire.Hello{Version: wire.Version, Share: share}))
	r.mu.Unlock()
	_, payload, err := u.link.Receive()
	u.noteRoundTrip(u.since)
	var answer wire.ServerMessage
	switch {
	case !keep():
		return errors.New("the master did not answer")
	case err != nil:
		return err
	case answer.UnmarshalVT(payload) != nil || answer.GetWelcome() == nil && answer.GetRefusal() == nil:
		return errors.New("that member is not the master")
	case answer.GetWelcome() != nil:
		u.term, u.streams[controlStream] = answer.GetWelcome().Term, control{u}
		u.link.TakeTurns()
	}
	return nil
}

// use serves through an uplink until it breaks or the master changes. If it ends because another has been
// found in its place, it returns that.
func (r *Relay) use(u *uplink, slowness int) (replacement *uplink) {
	replaced := make(chan *uplink)
	go func() {
		next := r.monitor(u, slowness)
		u.cancel()
		replaced <- next
	}()
	r.mu.Lock()
	r.takeUplink(u)
	r.mu.Unlock()
	err := u.receive()
	r.log.Debug("the connection to the master has ended", "error", pki.Explain(err))
	r.mu.Lock()
	r.loseUplink(u)
	r.mu.Unlock()
	return <-replaced
}

// monitor returns nil when the uplink has ended, or else a better one.
//
// The path to the master may die without closing the connection, or the master may be frozen. So when an
// answer is overdue, the relay asks whether the master is there. If that goes unanswered too, it looks for
// another way. The old one stays in use meanwhile, and any sign of life on it ends the search.
func (r *Relay) monitor(u *uplink, slowness int) *uplink {
	if u.route.Adopt != nil {
		<-u.ctx.Done()
		return nil
	}
	for {
		select {
		case <-u.asked:
		case <-u.ctx.Done():
			return nil
		}
		r.mu.Lock()
		interval := (max(r.config.timing.probe, 2*u.roundTrip) + r.patience()) * time.Duration(slowness)
		r.mu.Unlock()
		if u.staysSilent(u.ctx, interval) && u.probe() && u.staysSilent(u.ctx, interval) {
			if next := r.findWhileSilent(u, interval); next != nil {
				return next
			}
		}
	}
}

func (r *Relay) findWhileSilent(u *uplink, interval time.Duration) *uplink {
	ctx, cancel := context.WithCancel(u.ctx)
	defer cancel()
	arrivals := u.link.Arrivals()
	go func() {
		defer cancel()
		for u.staysSilent(ctx, interval) { //nolint:revive // it only waits
		}
	}()
	next := r.find(ctx, 0)
	if next != nil && u.link.Arrivals() != arrivals { // then the old one may have told of something newer
		next.cancel()
		return nil
	}
	return next
}
