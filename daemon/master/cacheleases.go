package master

import (
	"time"

	"chubby/daemon/master/cache"
	"chubby/internal/wire"
)

// clientCache is the cache of one stream. It outlives the stream until its lease is over, since the
// client may not have noticed the break.
type clientCache = cache.Cache[*stream, *countdown]

// cacheLeases grants cache leases and sends invalidations.
//
// The next master knows nothing of this one's cache table. All that it has is a replicated flag on each
// session that may have a cache lease. It changes no file until those sessions have come to it, with
// their caches emptied, or until any such lease must be over.
type cacheLeases struct {
	*tenure
	alarms   *alarms
	proposer *proposer
	timers   *timers
	leases   *leases

	table         cache.Table[*stream, *countdown]
	inherited     map[uint64]struct{} // sessions that may have a cache lease from an earlier master
	inheritedGone event
	working       bool // an alarm is set for the table's next slice of work
	retiring      bool // no more leases are granted
}

// inherit notes a session that has its flag as this master begins.
func (c *cacheLeases) inherit(s *session) {
	s.flagged, c.inherited[s.id] = true, struct{}{}
	c.unflagWhenIdle(s)
}

// outwaitInherited lets changes through once the leases of earlier masters must be over.
func (c *cacheLeases) outwaitInherited() {
	c.alarms.after(wire.CacheLease, func() {
		clear(c.inherited)
		c.inheritedGone.fire()
	})
}

// onRenew grants a cache lease after a quorum round, and only once the machine has the session's flag.
func (c *cacheLeases) onRenew(st *stream, stamp int64) {
	s := st.session
	if !s.renewable() || c.retiring {
		return
	}
	c.counters.CacheRenewals++
	// A session's end counts as the end of its cache, so the session must last as long as this lease.
	c.leases.extend(s, wire.CacheLease)
	if s.cache == nil {
		s.cache = &clientCache{Client: st}
	}
	until := time.Now().Add(wire.CacheLease)
	s.cacheWanted = until
	grant := func() {
		// A grant that has waited long can race with the command that clears the flag. That is safe: the
		// flag is cleared only CacheIdle after the lease's end, so the client counts such a grant as expired.
		if s.renewable() && !c.retiring {
			s.cache.ExtendLease(until)
			st.send(&wire.ServerMessage{Body: &wire.ServerMessage_CacheRenewal{CacheRenewal: &wire.Renew{Stamp: stamp}}})
		}
	}
	flagAndGrant := func() { st.await(func(flagged func()) { c.flag(s, flagged) }, grant) }
	switch {
	case s.flagged:
		c.timers.whenRenewable(st, grant)
	case s.timed:
		c.timers.whenRenewable(st, flagAndGrant)
	default:
		flagAndGrant()
	}
}

// flag commits the session's flag. The commit serves as the quorum round.
func (c *cacheLeases) flag(s *session, then func()) {
	ticket := c.proposer.lastTicket + 1
	c.proposer.propose(flagCommand(s, true), func(*wire.Result) {
		// If this commit took seconds, a command that clears the flag may be queued behind it.
		if !s.flagged && ticket > s.unflaggedBy {
			s.flagged = true
			c.unflagWhenIdle(s)
		}
		then()
	})
}

// unflagWhenIdle clears the flag of a session that has stopped reading, so that the next master need not wait for it.
func (c *cacheLeases) unflagWhenIdle(s *session) {
	c.alarms.after(wire.CacheIdle, func() {
		switch {
		case s.ending:
		case time.Since(s.cacheWanted) < wire.CacheIdle:
			c.unflagWhenIdle(s)
		default:
			s.flagged = false
			c.proposer.propose(flagCommand(s, false), nil)
			s.unflaggedBy = c.proposer.lastTicket
		}
	})
}

func flagCommand(s *session, caching bool) *wire.Command {
	return &wire.Command{Op: &wire.Command_SetCaching{SetCaching: &wire.SetCaching{Sessions: []uint64{s.id}, Caching: caching}}}
}

// anyCaches reports whether any client may have anything cached.
func (c *cacheLeases) anyCaches() bool { return !c.table.Empty() || len(c.inherited) > 0 }

// invalidate has every client drop what the steps would alter, and holds up invalid until none can serve it.
func (c *cacheLeases) invalidate(steps []*wire.Step, invalid *countdown) {
	if len(c.inherited) > 0 {
		c.inheritedGone.holdUp(invalid)
	}
	altered := func(yield func(cache.Keys) bool) {
		for _, step := range steps {
			for keys := range cache.Altered(step, c.machine) {
				if !yield(keys) {
					return
				}
			}
		}
	}
	invalid.add()
	c.carryOut(c.table.Invalidate(altered, time.Now(), invalid))
}

// carryOut does what the table has asked for.
func (c *cacheLeases) carryOut(notices []cache.Notice[*stream, *countdown], ready []*countdown) {
	for _, notice := range notices {
		c.counters.Invalidations++
		for _, message := range notice.Messages {
			notice.Cache.Client.sendInvalidate(message)
		}
		if client, number := notice.Cache, notice.Awaited; number != 0 {
			c.alarms.at(client.LeaseEnd(), func() { c.acknowledge(client, number) })
		}
	}
	for _, invalid := range ready {
		invalid.done()
	}
	if c.table.Busy() && !c.working {
		c.working = true
		c.alarms.after(0, func() {
			c.working = false
			c.carryOut(c.table.Work(time.Now()))
		})
	}
}

func (st *stream) sendInvalidate(m *wire.Invalidate) {
	st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Invalidate{Invalidate: m}})
}

// acknowledge ends a client's invalidations up to a number. The client may be nil.
func (c *cacheLeases) acknowledge(client *clientCache, number uint64) {
	if client != nil {
		c.carryOut(nil, c.table.Acknowledge(client, number))
	}
}

func (c *cacheLeases) forget(client *clientCache) {
	c.table.Forget(client)
	c.carryOut(nil, nil)
}

func (c *cacheLeases) onEmptied(s *session) {
	if s.cache != nil {
		c.forget(s.cache)
	}
}

// onStreamClosed forgets what the stream had cached, once its lease is over.
func (c *cacheLeases) onStreamClosed(s *session) {
	if client := s.cache; client != nil {
		c.alarms.at(client.LeaseEnd(), func() { c.forget(client) })
	}
}

// drop is for a session that is known to use none of the caches that it had, under any master: it has
// attached a new stream, or it has ended.
func (c *cacheLeases) drop(s *session) {
	if client := s.cache; client != nil {
		s.cache = nil
		c.carryOut(nil, c.table.Drop(client))
	}
	if _, ok := c.inherited[s.id]; ok {
		if delete(c.inherited, s.id); len(c.inherited) == 0 {
			c.inheritedGone.fire()
		}
	}
}

// takeAllBack grants no more leases, and holds up returned until every connected client has given its
// own back and its flag is cleared.
func (c *cacheLeases) takeAllBack(returned *countdown) {
	c.retiring = true
	for _, s := range c.leases.sessions {
		if s.flagged && s.stream != nil && s.cache != nil {
			returned.add()
			unflag := newCountdown(func() { c.proposer.propose(flagCommand(s, false), func(*wire.Result) { returned.done() }) })
			s.stream.sendInvalidate(c.table.TakeBack(s.cache, unflag))
		}
	}
}
