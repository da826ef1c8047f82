package relay

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"chubby/internal/clock"
	"chubby/internal/descriptors"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

// retireTimeout is how long a relay that is stopping waits for its clients to empty their caches.
const retireTimeout = 50 * time.Millisecond

// Config is what Start needs.
type Config struct {
	Upstream Upstream
	Address  string                             // at which this member takes clients from the network; empty for an agent
	Status   func(context.Context) *wire.Status // answers with or without a master
	Budget   *wire.Budget                       // for clients' links; may be nil
	Logger   *slog.Logger                       // nil is silent
	// LastBacklog, if set, says when clients last had to queue to connect. It must not block.
	LastBacklog func() time.Time
	// Clock stands in for the clock that the relay counts its cache lease on.
	Clock func() time.Duration

	// For tests.
	timing      timing
	descriptors *descriptors.Budget
}

type timing struct {
	hello  time.Duration // for a client to say Hello, and for a master to answer one
	probe  time.Duration // of silence from a master that owes an answer, before each step in checking on it
	outage time.Duration // without a master, after which clients lose their connections
	absent time.Duration // after which a session that has had no connection, under one master, must have expired
}

var defaultTiming = timing{hello: 10 * time.Second, probe: 90 * time.Millisecond, outage: 2 * time.Second, absent: 2 * wire.MaxLease}

// Stats are figures for metrics. The counters run from the start of the process.
type Stats struct {
	Clients, Subscriptions, CachedBytes int
	Hits, Fetches, Uplinks              uint64
}

// Relay is a running relay.
type Relay struct {
	config  Config
	log     *slog.Logger
	ctx     context.Context // ends at Stop
	cancel  context.CancelFunc
	run     uint64 // names this start to the master
	started time.Time
	running sync.WaitGroup
	routed  wait.Signal // there is a new uplink
	hidden  sync.Once   // warns of clients that /proc hides

	mu        sync.Mutex // guards the rest, with all that it leads to
	uplink    *uplink    // nil while there is no master
	lostAt    time.Time  // when the last uplink went
	term      uint64     // of the last shared one
	links     uint64     // attempts at one so far
	clients   map[*client]struct{}
	remotes   int       // how many of them are on the network
	unponged  []*client // whose pings wait for a sign of the master
	witnessed map[sessionKey]*witnessed
	stats     Stats

	keepAlives    keepAlives
	edits         editWindows
	caches        caches
	store         store
	subscriptions subscriptions
	placement     placement
}

// Start begins to look for the master. Clients come through ServeSocket and ServeRemote.
func Start(config Config) *Relay {
	config.timing, config.descriptors = cmp.Or(config.timing, defaultTiming), cmp.Or(config.descriptors, descriptors.Process())
	if config.Clock == nil {
		config.Clock = clock.Now
	}
	var run [8]byte
	_, _ = rand.Read(run[:]) // never fails
	r := &Relay{
		config: config, log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)), run: binary.BigEndian.Uint64(run[:]), started: time.Now(),
		clients: map[*client]struct{}{}, witnessed: map[sessionKey]*witnessed{},
	}
	r.keepAlives = keepAlives{relay: r}
	r.edits = newEditWindows()
	r.caches = caches{relay: r, bySession: map[uint64][]*client{}}
	r.store = store{relay: r}
	r.subscriptions = subscriptions{relay: r, byTopic: map[topic]*subscription{}, counts: map[string]int{}, lists: readLists{}}
	r.placement = placement{relay: r, leaving: map[*client]struct{}{}}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.running.Go(r.routeLoop)
	return r
}

// Retire is for a member that is about to stop. It sends a crowd to the other replicas. Then it gives back the cache
// lease, which changes to the files that were cached here would otherwise have to wait out.
func (r *Relay) Retire() {
	r.placement.drain()
	r.mu.Lock()
	u := r.uplink
	if u != nil && u.isShared() {
		r.caches.retire()
	}
	r.mu.Unlock()
	if u != nil && u.isShared() {
		wait.SleepOrWake(r.ctx, retireTimeout, u.ctx.Done())
	}
}

// Stop closes the socket and all connections. It ends no session.
func (r *Relay) Stop() {
	r.cancel()
	r.running.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.clients {
		c.drop()
	}
	for _, w := range r.witnessed {
		r.forgetWitnessed(w)
	}
}

// Stats returns the current figures.
func (r *Relay) Stats() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := r.stats
	stats.Clients, stats.Subscriptions, stats.CachedBytes = len(r.clients), len(r.subscriptions.byTopic), r.store.bytes
	return stats
}

// after runs work under the mutex once the time has passed, unless the relay has stopped.
func (r *Relay) after(wait time.Duration, work func()) *time.Timer {
	return time.AfterFunc(wait, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.ctx.Err() == nil {
			work()
		}
	})
}

// yield lets others have the mutex, in the middle of long work.
func (r *Relay) yield() {
	r.mu.Unlock()
	runtime.Gosched()
	r.mu.Lock()
}

// shared returns the uplink if there is a shared one, and otherwise nil.
func (r *Relay) shared() *uplink {
	if r.uplink != nil && r.uplink.isShared() {
		return r.uplink
	}
	return nil
}

// takeUplink brings to a new master all that the relay has kept.
func (r *Relay) takeUplink(u *uplink) {
	failedOver := r.term != 0 && u.term > r.term
	r.uplink, r.term = u, u.term
	r.stats.Uplinks++
	if u.isShared() {
		// Changes to files wait for the caches, and followers for the subscriptions, so those two come first.
		r.caches.tellEmptied()
		r.subscriptions.resume(failedOver)
	}
	for _, w := range r.witnessed {
		r.report(w)
	}
	for c := range r.clients {
		if u.isShared() {
			c.resume(u)
		} else {
			c.drop()
		}
	}
	r.keepAlives.flush()
	r.placement.onUplink()
	r.answerPings()
	r.routed.Fire()
}

// loseUplink keeps the clients that can go on under the next master, for a short while. If the outage lasts,
// they are better off without their connections: they then know of it, and can try another replica.
func (r *Relay) loseUplink(u *uplink) {
	r.uplink, r.lostAt = nil, time.Now()
	r.caches.leased = false
	u.close()
	r.caches.onUplinkLost()
	r.after(r.config.timing.outage, func() {
		if r.uplink == nil && time.Since(r.lostAt) >= r.config.timing.outage {
			for c := range r.clients {
				c.drop()
			}
		}
	})
}

// patience is how long the relay may take to answer and yet be alive, beyond the usual.
func (r *Relay) patience() time.Duration {
	const perClient = 100 * time.Microsecond
	return time.Duration(len(r.clients)) * perClient
}

// queueing reports whether clients have lately had to queue for their handshakes.
func (r *Relay) queueing() bool {
	return r.config.LastBacklog != nil && time.Since(r.config.LastBacklog()) < time.Second
}

// onPing answers for the master, unless that has been out of touch for a part of the client's lease. The
// client then looks for another way to it.
func (r *Relay) onPing(c *client) {
	since := r.lostAt
	if r.uplink != nil {
		since = r.uplink.probedAt
	}
	if since.IsZero() || time.Since(since) < c.lease()/8 {
		c.send(&wire.ServerMessage{Body: &wire.ServerMessage_Pong{Pong: true}})
	} else if !c.unponged {
		c.unponged, r.unponged = true, append(r.unponged, c)
	}
}

func (r *Relay) answerPings() {
	waiting := r.unponged
	r.unponged = nil
	for _, c := range waiting {
		c.unponged = false
		r.onPing(c)
	}
}
