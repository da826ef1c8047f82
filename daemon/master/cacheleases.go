package master

import (
	"time"

	"chubby/daemon/master/cache"
	"chubby/internal/wire"
)

// clientCache is the cache of one stream. It outlives the stream until its lease is over, since the
// client may not have noticed the break.
type clientCache = cache.Cache[*stream, *countdown]

// cacher is whoever may hold a cache lease: a session, or a relay for all its clients.
type cacher struct {
	id      uint64 // the session's, or the relay's run
	isRelay bool
	ending  bool // its end is proposed, so it is never renewed again in this term

	flagged     bool      // the machine has its caching flag, and no command that clears it is on its way
	flagging    int       // commands that set it and are on their way
	unflaggedBy uint64    // the ticket of the last command that cleared it
	cacheWanted time.Time // the end of the last cache lease that it asked for
}

// cacheLeases grants cache leases and sends invalidations.
//
// The next master knows nothing of this one's cache table. All that it has is a replicated flag on each
// cacher that may have a cache lease. It changes no file until those have come to it, with
// their caches emptied, or until any such lease must be over.
type cacheLeases struct {
	*tenure
	alarms   *alarms
	proposer *proposer
	timers   *timers
	leases   *leases

	table         cache.Table[*stream, *countdown]
	inherited     map[*cacher]struct{} // those that may have a cache lease from an earlier master
	inheritedGone signal
	working       bool // an alarm is set for the table's next slice of work
	retiring      bool // no more leases are granted
}

// inherit notes a cacher that has its flag as this master begins.
func (c *cacheLeases) inherit(s *cacher) {
	s.flagged, c.inherited[s] = true, struct{}{}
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
	// A session's end counts as the end of its cache, so the session must last as long as this lease.
	c.leases.extend(s, wire.CacheLease)
	if s.cache == nil {
		s.cache = &clientCache{Client: st}
	}
	grant := c.prepareGrant(&s.cacher, s.cache, stamp, s.renewable)
	flagAndGrant := func() { st.await(func(flagged func()) { c.flag(&s.cacher, flagged) }, grant) }
	switch {
	case s.flagged:
		c.timers.whenRenewable(st, grant)
	case s.timed:
		c.timers.whenRenewable(st, flagAndGrant)
	default:
		flagAndGrant()
	}
}

// prepareGrant returns what sends a lease that counts from now, provided that it is still wanted then.
func (c *cacheLeases) prepareGrant(to *cacher, client *clientCache, stamp int64, wanted func() bool) func() {
	c.counters.CacheRenewals++
	until := time.Now().Add(wire.CacheLease)
	to.cacheWanted = until
	return func() {
		// A grant that has waited long can race with the command that clears the flag. That is safe: the
		// flag is cleared only CacheIdle after the lease's end, so the client counts such a grant as expired.
		if wanted() && !c.retiring {
			client.ExtendLease(until)
			client.Client.send(&wire.ServerMessage{Body: &wire.ServerMessage_CacheRenewal{CacheRenewal: &wire.Renew{Stamp: stamp}}})
		}
	}
}

// flag commits the cacher's flag. The commit serves as the quorum round.
func (c *cacheLeases) flag(s *cacher, then func()) {
	ticket := c.proposer.lastTicket + 1
	s.flagging++
	c.proposer.propose(flagCommand(s, true), func(*wire.Result) {
		s.flagging--
		// If this commit took seconds, a command that clears the flag may be queued behind it.
		if !s.flagged && ticket > s.unflaggedBy {
			s.flagged = true
			c.unflagWhenIdle(s)
		}
		then()
	})
}

// unflagWhenIdle clears the flag of a cacher that has stopped reading, so that the next master need not wait for it.
func (c *cacheLeases) unflagWhenIdle(s *cacher) {
	c.alarms.after(wire.CacheIdle, func() {
		switch {
		case s.ending:
		case time.Since(s.cacheWanted) < wire.CacheIdle:
			c.unflagWhenIdle(s)
		default:
			c.unflag(s, nil)
		}
	})
}

// unflag calls then, unless it is nil, once the flag is cleared.
func (c *cacheLeases) unflag(s *cacher, then func(*wire.Result)) {
	s.flagged = false
	c.proposer.propose(flagCommand(s, false), then)
	s.unflaggedBy = c.proposer.lastTicket
}

func flagCommand(s *cacher, caching bool) *wire.Command {
	op := &wire.SetCaching{Sessions: []uint64{s.id}, Caching: caching}
	if s.isRelay {
		op.Sessions, op.Relays = nil, op.Sessions
	}
	return &wire.Command{Op: &wire.Command_SetCaching{SetCaching: op}}
}

// mayAffect reports whether any client may have cached something that the steps would alter.
func (c *cacheLeases) mayAffect(steps []*wire.Step) bool {
	if len(c.inherited) > 0 || c.table.Empty() {
		return len(c.inherited) > 0
	}
	for _, step := range steps {
		for keys := range cache.Altered(step, c.machine) {
			if c.table.MayHave(keys) {
				return true
			}
		}
	}
	return false
}

// invalidate has every client drop what the steps would alter, and holds up uncached until none can serve it.
func (c *cacheLeases) invalidate(steps []*wire.Step, uncached *countdown) {
	if len(c.inherited) > 0 {
		c.inheritedGone.holdUp(uncached)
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
	uncached.add()
	c.carryOut(c.table.Invalidate(altered, time.Now(), uncached))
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
	for _, uncached := range ready {
		uncached.done()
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

// acknowledge ends a client's invalidations up to a number, when it has answered them or its lease is over.
// The client may be nil.
func (c *cacheLeases) acknowledge(client *clientCache, number uint64) {
	if client != nil {
		c.carryOut(nil, c.table.Acknowledge(client, number))
	}
}

func (c *cacheLeases) acknowledgeOne(client *clientCache, number uint64) {
	c.carryOut(nil, c.table.AcknowledgeOne(client, number))
}

func (c *cacheLeases) forget(client *clientCache) {
	c.table.Forget(client)
	c.carryOut(nil, nil) // starts the table's tidying
}

func (c *cacheLeases) onEmptied(s *session) {
	if s.cache != nil {
		c.forget(s.cache)
	}
}

// forgetAfterLease is for the cache of a stream that has closed. It may be nil.
func (c *cacheLeases) forgetAfterLease(client *clientCache) {
	if client != nil {
		c.alarms.at(client.LeaseEnd(), func() { c.forget(client) })
	}
}

// drop is for a session that is known to use none of the caches that it had, under any master: it has
// attached a new stream, or it has ended.
func (c *cacheLeases) drop(s *session) {
	if client := s.cache; client != nil {
		s.cache = nil
		c.dropCache(client)
	}
	c.dropInherited(&s.cacher)
}

func (c *cacheLeases) dropCache(client *clientCache) { c.carryOut(nil, c.table.Drop(client)) }

func (c *cacheLeases) dropInherited(s *cacher) {
	if _, ok := c.inherited[s]; ok {
		if delete(c.inherited, s); len(c.inherited) == 0 {
			c.inheritedGone.fire()
		}
	}
}

// takeAllBack grants no more leases, and holds up returned until every connected client has given its
// own back and its flag is cleared.
func (c *cacheLeases) takeAllBack(returned *countdown) {
	c.retiring = true
	for _, s := range c.leases.sessions {
		if s.flagged && s.cache != nil && s.cache.Client == s.stream {
			returned.add()
			unflag := newCountdown(func() { c.unflag(&s.cacher, func(*wire.Result) { returned.done() }) })
			s.stream.sendInvalidate(c.table.TakeBack(s.cache, unflag))
		}
	}
}
