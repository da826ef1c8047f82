package master

import (
	"time"

	"chubby/internal/wire"
)

// retireTimeout is how long a master that is stopping waits for its clients' caches.
const retireTimeout = 20 * time.Millisecond

// Retire is for a member that is about to stop. A master takes back the cache leases that it can,
// so that its successor holds up no change for clients who come back only when this member does.
func (s *Server) Retire() {
	done := make(chan struct{})
	returned := newCountdown(func() { close(done) })
	s.mu.Lock()
	if r := s.reign; r != nil {
		r.retiring = true
		for _, session := range r.sessions {
			if session.caching && session.stream != nil && session.cache != nil {
				r.takeBackCacheLease(session, returned)
			}
		}
	}
	returned.done()
	s.mu.Unlock()
	select {
	case <-done:
	case <-time.After(retireTimeout):
	}
}

func (r *reign) takeBackCacheLease(s *session, returned *countdown) {
	var cleared event
	cleared.holdUp(returned)
	acknowledged := newCountdown(func() { r.decide(flagCommand(s, false), func(*wire.Result) { cleared.fire() }) })
	c := s.cache
	c.sent++
	pending := &recall{number: c.sent}
	pending.over.holdUp(acknowledged)
	acknowledged.done()
	c.unacked = append(c.unacked, pending)
	c.stream.send(&wire.ServerMessage{Body: &wire.ServerMessage_Invalidate{Invalidate: &wire.Invalidate{Number: c.sent, Lease: true}}})
}
