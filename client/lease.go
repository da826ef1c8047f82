package client

import (
	"sync/atomic"
	"time"

	"chubby/internal/wire"
)

// probeInterval paces the checks on a master that owes an answer: after one silent interval the
// session pings it, and after another it looks for a successor.
const probeInterval = 200 * time.Millisecond

// trusted is the part of a lease that the client counts on. The rest allows for the master's
// clock running 5% faster than this one.
func trusted(lease time.Duration) time.Duration { return lease / 100 * 94 }

// leaseTimer knows when the lease ends, and when the session must next act by itself. Its times are
// readings of Options.Clock.
type leaseTimer struct {
	conn   *connection
	status *status
	clock  func() time.Duration
	length time.Duration
	grace  time.Duration
	// elsewhere is set if there may be another member to go to. An overdue renewal then starts the probes.
	elsewhere  bool
	lacksSpare func() bool

	deadline    atomic.Int64 // the end of the lease; 0 before the first
	timer       *time.Timer  // runs Session.tick
	stopped     bool
	connectedAt time.Duration
	wakeAt      time.Duration

	nextKeepAlive       time.Duration
	renewing            bool // a KeepAlive is unanswered
	arrivalsAtKeepAlive uint64

	nextProbe time.Duration // 0 while no answer is owed
	heard     bool          // since the last probe
	arrivals  uint64        // the link's count at the last probe
	pinged    bool
}

// end needs no mutex, and neither does left.
func (l *leaseTimer) end() time.Duration { return time.Duration(l.deadline.Load()) }

func (l *leaseTimer) left() time.Duration { return l.end() - l.clock() }

// lapsed reports whether there has been a lease, and it has run out.
func (l *leaseTimer) lapsed(now time.Duration) bool { return l.end() != 0 && now >= l.end() }

// extend counts a lease from when it was asked for. The master counts from when the request arrived, which is later.
func (l *leaseTimer) extend(askedAt time.Duration) {
	l.deadline.Store(int64(max(askedAt+trusted(l.length), l.end())))
	// All the programs on a host renew at the same few instants, so that its daemon wakes once for many.
	l.nextKeepAlive, l.renewing = (askedAt + l.length/4).Truncate(l.length/32), false
}

// graceStart is when the session's jeopardy began. A Hello may wait longer for a master than the first lease
// lasts, and that wait is no part of the grace period.
func (l *leaseTimer) graceStart() time.Duration { return max(l.end(), l.connectedAt) }

func (l *leaseTimer) graceIsOver(now time.Duration) bool {
	return l.status.state == Jeopardy && l.grace > 0 && now-l.graceStart() >= l.grace
}

// onNewLink forgets what the old link owed.
func (l *leaseTimer) onNewLink() { l.renewing, l.heard, l.pinged = false, true, false }

// renewalIsUrgent reports whether one is owed in the last third of the lease. Only a renewal then shows that the link
// is of use: events go on coming over one that has failed only in the other direction.
func (l *leaseTimer) renewalIsUrgent() bool { return l.renewing && l.left() <= l.length/3 }

// keepAlive sends one, unless the last is still unanswered. It then reports the link as silent. A client that
// can speak but not hear must stop renewing, or it would keep its locks for ever without knowing.
func (l *leaseTimer) keepAlive(now time.Duration) (silent bool) {
	l.nextKeepAlive = now + l.length/4
	if !l.conn.up() || l.status.ended() {
		return false
	}
	arrivals := l.conn.link.Arrivals()
	if l.renewing { // the renewal may be behind a large answer that is still crossing, and a new link would start that again
		crossing := arrivals != l.arrivalsAtKeepAlive && !l.renewalIsUrgent()
		if l.arrivalsAtKeepAlive = arrivals; crossing {
			l.nextKeepAlive = min(now+l.length/8, l.end()-l.length/3)
		}
		return !crossing
	}
	l.renewing, l.arrivalsAtKeepAlive = true, arrivals
	if l.nextProbe == 0 && l.elsewhere { // a relay may keep it for a while
		l.nextProbe, l.heard, l.pinged = now+wire.KeepAliveDelay(l.length)+l.probeInterval(), false, false
	}
	renew := &wire.Renew{Stamp: int64(now), LacksSpare: l.conn.patience > crowdPatience && l.lacksSpare()}
	l.conn.send(&wire.ClientMessage{Body: &wire.ClientMessage_KeepAlive{KeepAlive: renew}})
	return false
}

func (l *leaseTimer) probeInterval() time.Duration {
	return max(probeInterval, min(probeInterval+l.conn.patience, l.length/8))
}

// expectAnswer starts the probes, unless they are running.
func (l *leaseTimer) expectAnswer() {
	if l.nextProbe == 0 && !l.stopped {
		now := l.clock()
		l.nextProbe, l.heard, l.pinged = now+l.probeInterval(), false, false
		if l.nextProbe < l.wakeAt {
			l.schedule(now)
		}
	}
}

// probe takes the next step in checking on a link, and reports whether it has been silent for too long.
func (l *leaseTimer) probe(now time.Duration, answerOwed bool) (silent bool) {
	l.nextProbe = now + l.probeInterval()
	if l.conn.up() { // part of a large message counts, too
		arrivals := l.conn.link.Arrivals()
		l.heard, l.arrivals = l.heard || l.pinged && arrivals != l.arrivals, arrivals
	}
	switch {
	case !answerOwed:
		l.nextProbe, l.conn.slow = 0, false
	case l.heard || !l.conn.up():
		l.heard, l.pinged = false, false
	case !l.pinged:
		l.pinged = true
		l.conn.send(&wire.ClientMessage{Body: &wire.ClientMessage_Ping{Ping: true}})
	default:
		return true
	}
	return false
}

// schedule sets the timer for the first of all that is due.
func (l *leaseTimer) schedule(now time.Duration) {
	l.wakeAt = l.nextKeepAlive
	if l.nextProbe != 0 {
		l.wakeAt = min(l.wakeAt, l.nextProbe)
	}
	if l.status.state == Safe {
		l.wakeAt = min(l.wakeAt, l.end())
	} else if l.status.state == Jeopardy && l.grace > 0 && l.grace < l.wakeAt-l.graceStart() {
		l.wakeAt = l.graceStart() + l.grace
	}
	l.timer.Reset(l.wakeAt - now)
}

func (l *leaseTimer) stop() {
	l.stopped = true
	l.timer.Stop()
}
