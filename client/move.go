package client

import (
	"context"
	"slices"

	"chubby/internal/wire"
)

// moveLocked tries to go on where the member has sent the session: a busy one to the master, to save it a hop, and
// any other away from the master, whose fail-over it then need not notice. If that fails, the session stays.
func (s *Session) moveLocked(m *wire.Move) {
	if s.conn.stopMove != nil || s.conn.pins > 0 {
		return
	}
	addresses := []string{m.GetAddress()}
	switch {
	case s.endpoints.local:
		addresses = s.endpoints.given
	case m.GetAddress() == "" && m.GetBusy():
		addresses = []string{s.conn.address}
	case m.GetAddress() == "":
		addresses = slices.DeleteFunc(s.endpoints.otherReplicas(), func(address string) bool { return address == s.conn.address })
	}
	ctx, stop := context.WithCancel(context.Background())
	s.conn.stopMove = stop
	hello := s.hello()
	hello.Busy = m.GetBusy()
	go func() {
		found := tryEach(ctx, &s.opts, s.endpoints, hello, addresses)
		s.mu.Lock()
		defer s.mu.Unlock()
		switch {
		case ctx.Err() == nil && found != nil && !s.status.ended() && s.conn.pins == 0:
			s.attachLocked(found)
			return
		case ctx.Err() == nil:
			s.conn.stopMove = nil
		}
		if stop(); found != nil {
			found.link.Close()
		}
	}()
}

// pin keeps the session from moving, for work that would not survive a change of link.
func (s *Session) pin() (unpin func()) {
	count := func(step int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.conn.pins += step
	}
	count(+1)
	return func() { count(-1) }
}

// tryEach says Hello to one address after another, and returns the first that welcomes the session, or nil.
func tryEach(ctx context.Context, opts *Options, e *endpoints, hello *wire.Hello, addresses []string) *contact {
	for _, address := range addresses {
		attempt, stop := context.WithTimeout(ctx, firstAttempt)
		found, err := greet(attempt, opts, e, address, helloMessage(hello), func(report) {})
		if stop(); err == nil && found.reply.GetWelcome() != nil {
			return found
		} else if err == nil {
			found.link.Close()
		}
	}
	return nil
}
