package relay

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"chubby/internal/descriptors"
	"chubby/internal/pki"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

const (
	acceptPause     = 50 * time.Millisecond // after an error, such as running out of descriptors
	firstRoutePause = 5 * time.Millisecond
	maxRoutePause   = 500 * time.Millisecond
)

// Upstream finds the master.
type Upstream interface {
	// Route blocks until a master is known and connects to it. After an error
	// it is called again, after a short pause.
	Route(ctx context.Context) (Route, error)
}

// Route is a way to one master.
type Route struct {
	// Conn leads to the master's relay service. Where this member is the master
	// it is one end of a net.Pipe, and carries only reports of death.
	Conn net.Conn
	// Changed is closed when that member may no longer be the master.
	Changed <-chan struct{}
	// Adopt is set only where this member is the master. It serves a local client's link, whose Hello has
	// been read and has its Peer, and returns when it has closed or finished that link. It must show each
	// message to beforeSend, which does not block.
	Adopt func(link *wire.Link, hello *wire.Hello, beforeSend func(*wire.ServerMessage))
}

// Config is what Start needs.
type Config struct {
	Listener net.Listener // from local.Listen; Stop closes it
	Upstream Upstream
	Status   func(context.Context) *wire.Status // answers with or without a master
	Logger   *slog.Logger                       // nil is silent

	// For tests.
	timing timing
	budget *descriptors.Budget
}

type timing struct {
	hello  time.Duration // for a client to say Hello
	answer time.Duration // for the master to send anything at all after a Hello
	absent time.Duration // after which a session that has had no connection, under one master, must have expired
}

var defaultTiming = timing{hello: 10 * time.Second, answer: 5 * time.Second, absent: 2 * wire.MaxLease}

// Relay is a running relay.
type Relay struct {
	config  Config
	log     *slog.Logger
	ctx     context.Context // ends at Stop
	cancel  context.CancelFunc
	started time.Time
	running sync.WaitGroup
	routed  wait.Signal // there is a new uplink
	hidden  sync.Once   // warns of clients that /proc hides

	mu        sync.Mutex // guards the rest, and every witnessed session
	uplink    *uplink    // nil while there is no master
	witnessed map[sessionKey]*witnessed
}

// Start begins to serve.
func Start(config Config) *Relay {
	config.timing, config.budget = cmp.Or(config.timing, defaultTiming), cmp.Or(config.budget, descriptors.Process())
	r := &Relay{
		config: config, log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		started: time.Now(), witnessed: map[sessionKey]*witnessed{},
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.running.Go(r.acceptLoop)
	r.running.Go(r.routeLoop)
	return r
}

// Stop closes the socket and its connections. It ends no session.
func (r *Relay) Stop() {
	r.cancel()
	r.config.Listener.Close()
	r.running.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.witnessed {
		r.forgetLocked(w)
	}
}

func (r *Relay) acceptLoop() {
	for failing := false; ; {
		conn, err := r.config.Listener.Accept()
		switch {
		case err == nil:
			if place := r.config.budget.Enter(r.ctx, descriptorsPerClient); place != nil {
				r.running.Go(func() { r.serve(conn, place) })
			} else {
				conn.Close()
			}
		case r.ctx.Err() != nil || errors.Is(err, net.ErrClosed):
			return
		default:
			if !failing {
				r.log.Warn("cannot accept local connections", "error", err)
			}
			time.Sleep(acceptPause)
		}
		failing = err != nil
	}
}

// routeLoop keeps one uplink to the master. It pauses only while attempts keep failing.
func (r *Relay) routeLoop() {
	for pause := time.Duration(0); r.ctx.Err() == nil; pause = min(max(2*pause, firstRoutePause), maxRoutePause) {
		route, err := r.config.Upstream.Route(r.ctx)
		if err == nil {
			u := newUplink(route, r.config.timing.answer)
			err = r.use(u)
			if time.Since(u.since) > maxRoutePause {
				pause = 0
			}
		}
		r.log.Debug("no connection to the master", "error", pki.Explain(err))
		wait.SleepOrWake(r.ctx, pause, route.Changed)
	}
}

// use serves through an uplink until it breaks or the master changes.
func (r *Relay) use(u *uplink) error {
	broken := make(chan struct{})
	defer close(broken)
	go func() {
		select {
		case <-u.route.Changed:
		case <-r.ctx.Done():
		case <-broken:
		}
		u.link.Close()
	}()
	r.setUplink(u)
	err := u.receive()
	// The clients reconnect as soon as they are closed. By then they must find no uplink, and wait for the next.
	r.setUplink(nil)
	u.close()
	return err
}

func (r *Relay) setUplink(u *uplink) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.uplink = u
	if u == nil {
		return
	}
	for _, w := range r.witnessed {
		r.reportLocked(w)
	}
	r.routed.Fire()
}

// currentUplink returns the uplink, or nil and a channel that is closed when there is one.
func (r *Relay) currentUplink() (*uplink, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.uplink, r.routed.Next()
}
