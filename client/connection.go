package client

import (
	"context"
	"time"

	"chubby/internal/wire"
)

// connection is a session's way to its master. Session.mu guards it.
type connection struct {
	link          *wire.Link // nil while there is none
	address       string
	term          uint64 // the highest seen
	newestVersion uint32 // of the cell, that the master can run
	epoch         uint64 // counts the links that were attached
	stopSearch    context.CancelFunc
	hurry         chan struct{} // of a search that nobody waits for yet
	slow          bool          // the link replaced a silent one to the same master, and calls are still unanswered

	farewell      *wire.ClientMessage // sent again on each new link
	farewellTimer *time.Timer
	hungUp        bool
}

func (s *Session) send(m *wire.ClientMessage) {
	if s.link != nil {
		s.link.Send(0, m)
	}
}

// attach goes on with the session on a link that the master has welcomed.
func (s *Session) attach(c *contact) {
	welcome := c.reply.GetWelcome()
	s.slow = s.link != nil && welcome.Term == s.term && len(s.commands)+len(s.queries) > 0
	s.detach()
	s.link, s.address, s.newestVersion = c.link, c.address, max(welcome.NewestVersion, wire.CellVersion1)
	s.endpoints.learn(c.address, welcome.Addresses)
	s.epoch++
	s.send(&wire.ClientMessage{Body: &wire.ClientMessage_Attach{Attach: &wire.Attach{Epoch: s.epoch}}})
	if s.term != 0 && welcome.Term > s.term {
		s.tellWatches(Failover)
	}
	s.term = welcome.Term
	s.restartTimers(c.sentAt, welcome.Renewal != nil) // first, so that no large call delays the KeepAlive
	s.resendCalls()
	s.resumeWatches()
	if s.farewell != nil {
		s.send(s.farewell)
	}
	go s.listen(c.link)
}

// detach drops the link, and the cache that belonged to it.
func (s *Session) detach() {
	s.endSearch()
	if s.link != nil {
		s.link.Close()
		s.link = nil
	}
	s.emptyCache()
	s.endCacheLease()
}

// hangUp ends all traffic for good.
func (s *Session) hangUp() {
	if s.hungUp {
		return
	}
	s.hungUp = true
	s.detach()
	s.timer.Stop()
	if s.farewellTimer != nil {
		s.farewellTimer.Stop()
	}
	close(s.gone)
}

// startSearch looks for the master. A link that is merely silent stays in use meanwhile.
func (s *Session) startSearch() {
	if s.stopSearch != nil {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stopSearch = stop
	hello, pace, patience := s.hello(), s.pace(), s.patience()
	go func() {
		c, err := findMember(ctx, &s.opts, s.endpoints, hello, pace)
		if err == nil && patience > 0 && c.reply.GetWelcome().GetTerm() == hello.Term {
			sleep(ctx, patience, nil)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if ctx.Err() == nil && err == nil && c.reply.GetWelcome() != nil {
			s.attach(c)
			return
		}
		if err == nil {
			c.link.Close()
			err = refusal(c.reply)
		}
		if ctx.Err() == nil {
			s.turnedAway(err)
		}
	}()
}

// patience is how long a silent link is kept although its master answers on a new one. When a
// change of link has not helped, a large message may be crossing a slow network, and each change
// starts it again. So it gets all the time that the lease can spare.
func (s *Session) patience() time.Duration {
	if !s.slow || s.link == nil {
		return 0
	}
	return s.leaseEnd() - s.opts.Clock() - s.opts.Lease/3
}

func (s *Session) turnedAway(err error) {
	if wire.CodeOf(err) != wire.Code_SESSION_EXPIRED {
		err = wire.Errorf(wire.Code_SESSION_EXPIRED, "the session cannot go on: %v", err)
	}
	s.detach()
	s.expire(err)
}

func (s *Session) endSearch() {
	if s.stopSearch != nil {
		s.stopSearch()
		s.stopSearch, s.hurry = nil, nil
	}
}

// listen handles a link's messages in order. It never waits for the program.
func (s *Session) listen(link *wire.Link) {
	for {
		message, err := receive(link)
		s.mu.Lock()
		current := s.link == link
		if current && err == nil {
			s.handle(message)
		} else if current {
			s.lostLink()
		}
		s.mu.Unlock()
		if !current || err != nil {
			return
		}
	}
}

func (s *Session) lostLink() {
	s.detach()
	if s.state == Expired {
		s.hangUp()
	} else {
		s.startSearch()
	}
}

func (s *Session) handle(message *wire.ServerMessage) {
	s.heard = true
	s.endSearch()
	if s.err != nil {
		if message.GetRefusal() != nil && s.farewell != nil {
			s.hangUp()
		}
		return
	}
	switch m := message.Body.(type) {
	case *wire.ServerMessage_Reply:
		s.onReply(m.Reply)
	case *wire.ServerMessage_Answer:
		s.onAnswer(m.Answer)
	case *wire.ServerMessage_Renewal:
		s.renewing = false
		s.renew(time.Duration(m.Renewal.GetStamp()), m.Renewal.GetBroken())
		s.advanceWatches(m.Renewal.GetIndex())
	case *wire.ServerMessage_CacheRenewal:
		s.onCacheRenewal(time.Duration(m.CacheRenewal.GetStamp()))
	case *wire.ServerMessage_Invalidate:
		s.onInvalidate(m.Invalidate)
	case *wire.ServerMessage_Events:
		s.onEvents(m.Events)
	case *wire.ServerMessage_Addresses:
		s.endpoints.learn(s.address, m.Addresses.GetReplicas())
	case *wire.ServerMessage_Broken:
		s.breakHolds(m.Broken.GetRequests())
	case *wire.ServerMessage_Refusal:
		s.expire(wire.Errorf(wire.Code_SESSION_EXPIRED, "%v", m.Refusal))
	}
}
