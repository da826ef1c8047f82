package client

import (
	"context"
	"time"

	"chubby/internal/wait"
	"chubby/internal/wire"
)

// This file takes a session from one link to the next, and handles what comes on each.

// attachLocked goes on with the session on a link that the master has welcomed.
func (s *Session) attachLocked(to *contact) {
	welcome := to.reply.GetWelcome()
	s.conn.slow = s.conn.up() && s.conn.searching() && welcome.Term == s.conn.term && s.calls.unanswered()
	if s.conn.searching() {
		s.watches.endOutage()
	}
	s.detachLocked()
	s.status.frozen = welcome.Frozen
	s.endpoints.learn(to.address, welcome.Addresses)
	if failedOver := s.conn.attach(to); failedOver {
		s.watches.tell(Failover)
	}
	// The lease comes first, so that no large call delays the KeepAlive.
	if s.lease.onNewLink(); welcome.Renewal != nil {
		s.renewLocked(to.sentAt, nil)
	} else {
		now := s.opts.Clock()
		s.lease.keepAlive(now)
		s.lease.schedule(now)
	}
	s.calls.resendCommands()
	if s.conn.renewalFirst = s.conn.slow && welcome.Renewal == nil; !s.conn.renewalFirst {
		s.askAgainLocked()
	}
	if s.closing != nil {
		s.conn.send(s.closing)
	}
	go s.listen(to.link)
}

func (s *Session) askAgainLocked() {
	s.conn.renewalFirst = false
	s.calls.resendQueries()
	s.watches.resume()
}

// detachLocked drops the link, and the cache that belonged to it.
func (s *Session) detachLocked() {
	s.conn.close(s.opts.Clock() < s.cache.leaseEnd)
	s.cache.drop()
}

// searchLocked looks for the master. A link that is merely silent stays in use meanwhile.
func (s *Session) searchLocked() {
	if s.conn.searching() {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	s.conn.stopSearch = stop
	hello, pace, patience := s.hello(), s.paceLocked(), s.conn.keepSilentLink(&s.lease)
	go func() {
		found, err := findMember(ctx, &s.opts, s.endpoints, hello, pace)
		if err == nil && patience > 0 && found.reply.GetWelcome().GetTerm() == hello.Term {
			wait.Sleep(ctx, patience)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if ctx.Err() == nil && err == nil && found.reply.GetWelcome() != nil {
			s.attachLocked(found)
			return
		}
		if err == nil {
			found.link.Close()
			err = refusal(found.reply)
		}
		if ctx.Err() != nil {
			return
		}
		if wire.CodeOf(err) != wire.Code_SESSION_EXPIRED {
			err = wire.Errorf(wire.Code_SESSION_EXPIRED, "the session cannot go on: %v", err)
		}
		s.detachLocked()
		s.expireLocked(err)
	}()
}

// paceLocked lets an idle session on the network put off each attempt by a third of what is left of its lease.
//
// Several such waits can add up, as when the old master's host has fallen silent and is tried first.
// `chubby lock` ends its command with a quarter of the lease left, so the search hurries at a third.
func (s *Session) paceLocked() pace {
	p := pace{leaseLeft: s.lease.left}
	if !s.endpoints.local {
		p.patience = s.conn.patience
	}
	leeway := s.lease.left() - s.opts.Lease/3
	called := s.closing != nil || s.calls.inFlight() > 0 || s.calls.unanswered()
	awaited := called || len(s.watches.byID) > 0 || s.opts.Clock() < s.cache.readingUntil
	if !called && p.inCrowd() {
		p.jitter = min(4*p.patience, leeway*2/3)
	}
	switch {
	case s.conn.up():
		p.avoid = s.conn.address
	case !s.endpoints.local && !awaited && s.endpoints.spare.address() == "" && leeway > 0:
		hurry := make(chan struct{})
		s.conn.hurry, p.hurry, p.slack = hurry, hurry, min(leeway, s.lease.left()/3)
		time.AfterFunc(leeway, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.conn.hurry == hurry {
				s.conn.hurrySearch()
			}
		})
	}
	return p
}

// listen handles a link's messages in order, until that link is no longer the session's.
func (s *Session) listen(link *wire.Link) {
	for {
		message, err := receive(link)
		s.mu.Lock()
		current := s.conn.link == link
		switch {
		case !current:
		case err == nil:
			s.handleLocked(message)
		case s.status.state == Expired:
			s.hangUpLocked()
		default:
			s.detachLocked()
			s.searchLocked()
		}
		s.mu.Unlock()
		if !current || err != nil {
			return
		}
	}
}

func (s *Session) handleLocked(message *wire.ServerMessage) {
	if s.lease.heard = true; message.GetRenewal() != nil || !s.lease.renewalIsUrgent() {
		s.conn.endSearch()
	}
	if s.status.ended() {
		if message.GetRefusal() != nil && s.closing != nil { // which is how the cell confirms a close
			s.hangUpLocked()
		}
		return
	}
	switch m := message.Body.(type) {
	case *wire.ServerMessage_Reply:
		if c := s.calls.takeReply(m.Reply); c != nil {
			if c.hold != nil && c.result.Error == nil {
				s.holds.onGrant(c.hold, c.result.Token)
			}
			s.calls.finish(c, c.result.Error.Err())
		}
	case *wire.ServerMessage_Answer:
		s.watches.onAnswer(m.Answer)
		if c := s.calls.takeAnswer(m.Answer); c != nil {
			c.leased = c.query.Leased && s.cache.onAnswer(c, s.opts.Clock())
			s.calls.finish(c, nil)
		}
	case *wire.ServerMessage_Renewal:
		s.conn.term, s.conn.patience = max(s.conn.term, m.Renewal.GetTerm()), time.Duration(m.Renewal.GetPatienceMs())*time.Millisecond
		s.renewLocked(time.Duration(m.Renewal.GetStamp()), m.Renewal.GetForced())
		if address := m.Renewal.GetSpareAt(); address != "" && s.endpoints.lacksSpare() {
			s.endpoints.spare.open(s.endpoints, address)
		}
		if s.conn.renewalFirst {
			s.askAgainLocked()
		} else {
			s.watches.advance(m.Renewal.GetIndex())
		}
	case *wire.ServerMessage_CacheRenewal:
		s.cache.onRenewal(time.Duration(m.CacheRenewal.GetStamp()))
	case *wire.ServerMessage_Invalidate:
		s.cache.onInvalidate(m.Invalidate)
	case *wire.ServerMessage_Events:
		s.watches.onEvents(m.Events)
	case *wire.ServerMessage_Addresses:
		s.endpoints.learn(s.conn.address, m.Addresses.GetReplicas())
	case *wire.ServerMessage_Move:
		s.moveLocked(m.Move)
	case *wire.ServerMessage_Forced:
		s.holds.onForced(m.Forced.GetRequests())
	case *wire.ServerMessage_Refusal:
		s.expireLocked(wire.Errorf(wire.Code_SESSION_EXPIRED, "%v", m.Refusal))
	}
}

// renewLocked takes a lease. The master evicts a forced hold when the leases from before the force are over,
// so such a hold must be marked lost before this lease can make it read valid.
func (s *Session) renewLocked(askedAt time.Duration, forced []uint64) {
	s.holds.onForced(forced)
	now := s.opts.Clock()
	s.noticeLapseLocked(now)
	s.lease.extend(askedAt)
	if s.status.state == Jeopardy && now < s.lease.end() {
		s.status.set(Safe)
		s.watches.tell(SafeAgain)
	}
	if !s.awaitsAnswerLocked() {
		s.lease.nextProbe, s.conn.slow = 0, false
	}
	s.lease.schedule(now)
}

func (s *Session) awaitsAnswerLocked() bool {
	return s.lease.renewing || s.calls.unanswered() || s.cache.renewed != nil || s.closing != nil
}

func (s *Session) noticeLapseLocked(now time.Duration) {
	if s.status.state == Safe && s.lease.lapsed(now) {
		s.status.set(Jeopardy)
		s.watches.tell(InJeopardy)
	}
}

// tick does whatever the lease timer says is due.
func (s *Session) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.opts.Clock()
	if err := checkClock(now, wire.Code_SESSION_EXPIRED); err != nil {
		s.detachLocked()
		s.expireLocked(err)
	}
	s.noticeLapseLocked(now)
	if s.lease.graceIsOver(now) {
		s.detachLocked() // first, or the cell might be sent a clean close, which skips the lock-delays
		s.expireLocked(wire.Errorf(wire.Code_SESSION_EXPIRED, "the cell was out of reach for the whole grace period of %v; connect again", s.opts.Grace))
	}
	if s.lease.stopped {
		return
	}
	if now >= s.lease.nextKeepAlive {
		if silent := s.lease.keepAlive(now); silent {
			s.searchLocked()
		}
		s.calls.flushAcks()
	}
	if s.lease.nextProbe != 0 && now >= s.lease.nextProbe {
		if silent := s.lease.probe(now, s.awaitsAnswerLocked()); silent {
			s.searchLocked()
		}
	}
	s.lease.schedule(now)
}
