package client

import (
	"time"

	"chubby/internal/wire"
)

// probeInterval paces the checks on a master that owes an answer: after one silent interval the
// session pings it, and after another it looks for a successor.
const probeInterval = 200 * time.Millisecond

// trusted is the part of a lease that the client counts on. The rest allows for the master's
// clock running 5% faster than this one.
func trusted(lease time.Duration) time.Duration { return lease / 100 * 94 }

// timers is when a session must next act by itself. Session.mu guards it.
type timers struct {
	timer         *time.Timer
	connectedAt   time.Duration
	wakeAt        time.Duration
	nextKeepAlive time.Duration
	renewing      bool          // a KeepAlive is unanswered
	nextProbe     time.Duration // 0 while no answer is owed
	heard         bool          // since the last probe
	pinged        bool
}

func (s *Session) restartTimers(helloSentAt time.Duration, leased bool) {
	s.renewing, s.heard, s.pinged = false, true, false
	if leased {
		s.renew(helloSentAt, nil)
		return
	}
	now := s.opts.Clock()
	s.keepAlive(now)
	s.schedule(now)
}

// renew counts a lease from when it was asked for. Forced releases come first, so that no hold
// reads valid under a lease that the master does not mean for it.
func (s *Session) renew(askedAt time.Duration, broken []uint64) {
	s.breakHolds(broken)
	now := s.opts.Clock()
	s.noticeLapse(now)
	deadline := max(askedAt+trusted(s.opts.Lease), s.leaseEnd())
	s.deadline.Store(int64(deadline))
	s.nextKeepAlive = askedAt + s.opts.Lease/4
	if s.state == Jeopardy && now < deadline {
		s.setState(Safe)
		s.tellWatches(SafeAgain)
	}
	s.schedule(now)
}

func (s *Session) leaseEnd() time.Duration { return time.Duration(s.deadline.Load()) }

// graceStart allows for a first lease that ran out while the Hello waited for a master.
func (s *Session) graceStart() time.Duration { return max(s.leaseEnd(), s.connectedAt) }

func (s *Session) noticeLapse(now time.Duration) {
	if end := s.leaseEnd(); s.state == Safe && end != 0 && now >= end {
		s.setState(Jeopardy)
		s.tellWatches(InJeopardy)
	}
}

// expectAnswer starts the probes, unless they are running.
func (s *Session) expectAnswer() {
	if s.nextProbe == 0 && !s.hungUp {
		now := s.opts.Clock()
		s.nextProbe, s.heard, s.pinged = now+probeInterval, false, false
		if s.nextProbe < s.wakeAt {
			s.schedule(now)
		}
	}
}

func (s *Session) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.opts.Clock()
	if err := checkClock(now, wire.Code_SESSION_EXPIRED); err != nil {
		s.detach()
		s.expire(err)
	}
	s.noticeLapse(now)
	if s.state == Jeopardy && s.opts.Grace > 0 && now-s.graceStart() >= s.opts.Grace {
		s.detach() // a farewell would pass for a clean close, and skip the lock-delays
		s.expire(wire.Errorf(wire.Code_SESSION_EXPIRED, "the cell was out of reach for the whole grace period of %v; connect again", s.opts.Grace))
	}
	if s.hungUp {
		return
	}
	if now >= s.nextKeepAlive {
		s.keepAlive(now)
	}
	if s.nextProbe != 0 && now >= s.nextProbe {
		s.probe(now)
	}
	s.schedule(now)
}

// keepAlive sends no second KeepAlive while one is unanswered, so a client that can speak but not
// hear does not keep its locks for ever.
func (s *Session) keepAlive(now time.Duration) {
	s.nextKeepAlive = now + s.opts.Lease/4
	if s.link == nil || s.err != nil {
		return
	}
	if s.renewing {
		s.startSearch()
		return
	}
	s.renewing = true
	s.send(&wire.ClientMessage{Body: &wire.ClientMessage_KeepAlive{KeepAlive: &wire.Renew{Stamp: int64(now)}}})
	s.flushAcks()
}

func (s *Session) probe(now time.Duration) {
	s.nextProbe = now + probeInterval
	switch {
	case len(s.commands)+len(s.queries) == 0 && s.cacheRenewed == nil && s.farewell == nil:
		s.nextProbe, s.slow = 0, false
	case s.heard || s.link == nil:
		s.heard, s.pinged = false, false
	case !s.pinged:
		s.pinged = true
		s.send(&wire.ClientMessage{Body: &wire.ClientMessage_Ping{Ping: true}})
	default:
		s.startSearch()
	}
}

func (s *Session) schedule(now time.Duration) {
	s.wakeAt = s.nextKeepAlive
	if s.nextProbe != 0 {
		s.wakeAt = min(s.wakeAt, s.nextProbe)
	}
	if s.state == Safe {
		s.wakeAt = min(s.wakeAt, s.leaseEnd())
	} else if s.state == Jeopardy && s.opts.Grace > 0 && s.opts.Grace < s.wakeAt-s.graceStart() {
		s.wakeAt = s.graceStart() + s.opts.Grace
	}
	s.timer.Reset(s.wakeAt - now)
}
