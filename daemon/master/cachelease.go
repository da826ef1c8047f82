package master

import (
	"time"

	"chubby/internal/wire"
)

// cacher is the cache of one stream. It outlives the stream until its lease is over, since the
// client may not have noticed the break.
type cacher struct {
	stream   *stream
	until    time.Time // no lease that was sent lasts longer
	keys     map[string]struct{}
	keyBytes int
	sent     uint64    // the number of the last invalidation
	unacked  []*recall // oldest first
}

// onRenewCache grants a cache lease after a quorum round, and only once the next master would
// know to wait for it.
func (r *reign) onRenewCache(st *stream, stamp int64) {
	s := st.session
	if !s.renewable() || r.retiring {
		return
	}
	r.counters.CacheRenewals++
	until := time.Now().Add(wire.CacheLease)
	s.deadline = max(s.deadline, r.served.now()+wire.CacheLease) // so no cache outlives its session
	if s.cache == nil {
		s.cache = &cacher{stream: st}
	}
	s.cacheWanted = until
	grant := func() {
		// The flag is cleared only when until is long past, and the lease then worth nothing.
		if s.renewable() && !r.retiring {
			s.cache.until = latest(s.cache.until, until)
			st.send(&wire.ServerMessage{Body: &wire.ServerMessage_CacheRenewal{CacheRenewal: &wire.Renew{Stamp: stamp}}})
		}
	}
	flagAndGrant := func() {
		if st.owe(0) {
			r.setFlag(s, st.later(grant))
		}
	}
	switch {
	case s.caching:
		r.whenRenewable(st, grant)
	case s.timed:
		r.whenRenewable(st, flagAndGrant)
	default:
		flagAndGrant()
	}
}

// setFlag commits the flag. The commit serves as the quorum round.
func (r *reign) setFlag(s *session, then func()) {
	ticket := r.lastTicket + 1
	r.decide(flagCommand(s, true), func(*wire.Result) {
		// Unless it is long overdue: a command that clears the flag may have followed this one.
		if !s.caching && ticket > s.clearedBy {
			s.caching = true
			r.clearFlagWhenIdle(s)
		}
		then()
	})
}

func (r *reign) clearFlagWhenIdle(s *session) {
	r.at(time.Now().Add(wire.CacheIdle), func() {
		switch {
		case s.ending:
		case time.Since(s.cacheWanted) < wire.CacheIdle:
			r.clearFlagWhenIdle(s)
		default:
			s.caching = false
			r.decide(flagCommand(s, false), nil)
			s.clearedBy = r.lastTicket
		}
	})
}

func flagCommand(s *session, caching bool) *wire.Command {
	return &wire.Command{Op: &wire.Command_SetCaching{SetCaching: &wire.SetCaching{Sessions: []uint64{s.id}, Caching: caching}}}
}

// awaitInheritedCaches holds back file changes until the cache leases of earlier masters are
// over, or all who may have one have come here without it.
func (r *reign) awaitInheritedCaches() {
	for id, s := range r.sessions {
		if s.caching {
			r.inherited[id] = struct{}{}
		}
	}
	r.at(time.Now().Add(wire.CacheLease), func() {
		clear(r.inherited)
		r.inheritedGone.fire()
	})
}

// retireCache drops the cache of a stream that has closed, when its lease is over.
func (r *reign) retireCache(s *session) {
	if c := s.cache; c != nil {
		r.at(c.until, func() { r.forgetEntries(c) })
	}
}

// dropCache is for a client that is known to use none of the caches that it had.
func (r *reign) dropCache(s *session) {
	if c := s.cache; c != nil {
		s.cache = nil
		r.forgetEntries(c)
		r.onInvalidated(c, c.sent)
	}
	if _, ok := r.inherited[s.id]; ok {
		if delete(r.inherited, s.id); len(r.inherited) == 0 {
			r.inheritedGone.fire()
		}
	}
}
