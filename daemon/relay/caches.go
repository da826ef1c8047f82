package relay

import (
	"math"
	"slices"
	"time"

	"chubby/daemon/master/cache"
	"chubby/internal/wire"
)

// freshLease is how long after the relay has asked for its own cache lease it gives out leases under that. A client
// asks again when half a lease is left, so it must get well over that.
const freshLease = wire.CacheLease / 4

// clientCache is what one client has cached. It outlives the connection until its lease is over, since the
// client may not have noticed the break.
type clientCache = cache.Cache[*client, func()]

// caches holds one cache lease from the master, and gives the clients leases that end no later. It passes on each
// invalidation, and acknowledges it only when no client can serve those keys any more.
type caches struct {
	relay     *Relay
	table     cache.Table[*client, func()]
	bySession map[uint64][]*client // those that have a cache
	tidying   bool

	// leased is set once the present master has granted a lease. Until then it would not wait for this relay
	// before a change, while a client may still have time left on a lease under the master before.
	leased   bool
	askedAt  time.Duration // when the relay asked for its latest lease
	asking   bool
	waiting  []leaseRequest
	recalls  int // that are under way
	retiring bool
}

type leaseRequest struct {
	client *client
	stamp  time.Duration // on the client's clock
	heard  time.Duration // on the relay's
}

func (k *caches) onRenew(c *client, stamp time.Duration) {
	if c.refusal != nil {
		return
	}
	if c.cache == nil {
		c.cache = &clientCache{Client: c}
		k.bySession[c.session] = append(k.bySession[c.session], c)
	}
	request := leaseRequest{c, stamp, k.relay.config.Clock()}
	if k.leased && request.heard-k.askedAt < freshLease {
		k.grant(request)
	} else if !c.awaitsLease { // one that keeps to the protocol has only one request unanswered
		c.awaitsLease, k.waiting = true, append(k.waiting, request)
		k.ask()
	}
}

// grant gives a lease that ends no later than the relay's own.
//
// The client counts a whole lease from the stamp that it gets back. If it asked 200 ms after the relay did, the
// master stops waiting 200 ms before that. So the stamp is set back by as much, and by a margin for the clocks' rates.
func (k *caches) grant(request leaseRequest) {
	c, age := request.client, max(0, request.heard-k.askedAt)
	backdating := age + age/15
	c.cache.ExtendLease(time.Now().Add(wire.CacheLease - backdating))
	c.send(&wire.ServerMessage{Body: &wire.ServerMessage_CacheRenewal{CacheRenewal: &wire.Renew{Stamp: int64(request.stamp - backdating)}}})
}

// ask asks the master for a lease, as soon as the relay may have one.
func (k *caches) ask() {
	if u := k.relay.shared(); u != nil && !k.asking && k.recalls == 0 && !k.retiring {
		k.asking = true
		u.ask(controlStream, &wire.ClientMessage{Body: &wire.ClientMessage_RenewCache{RenewCache: &wire.Renew{Stamp: int64(k.relay.config.Clock())}}})
	}
}

func (k *caches) onRenewal(askedAt time.Duration) {
	if k.asking = false; k.recalls > 0 || k.retiring {
		return
	}
	k.leased, k.askedAt = true, askedAt
	for _, request := range k.waiting {
		if request.client.awaitsLease = false; !request.client.gone {
			k.grant(request)
		}
	}
	k.waiting = nil
	k.relay.store.onLeased()
}

// remember reports whether a client may keep an answer.
func (k *caches) remember(c *client, key string) bool {
	return c.cache != nil && k.table.Remember(c.cache, key)
}

// onInvalidate returns only once every client has been sent its part. Whatever the master says next, such as the
// grant of a dead session's lock, then reaches them after the invalidation of that session's files.
func (k *caches) onInvalidate(u *uplink, m *wire.Invalidate) {
	keys := make([]cache.Keys, len(m.GetKeys()))
	for i, key := range m.GetKeys() {
		keys[i].Key = key
		k.relay.store.invalidate(key)
	}
	k.invalidate(keys, func() {
		u.link.Send(controlStream, &wire.ClientMessage{Body: &wire.ClientMessage_InvalidatedOne{InvalidatedOne: m.GetNumber()}})
	})
}

func (k *caches) invalidate(keys []cache.Keys, then func()) {
	k.carryOut(k.table.Invalidate(slices.Values(keys), time.Now(), then))
	for k.table.Invalidating() {
		k.relay.yield()
		k.carryOut(k.table.Work(time.Now()))
	}
}

// recall empties every cache, and then tells the master. Nothing is cached meanwhile.
func (k *caches) recall() {
	k.leased = false
	k.recalls++
	k.relay.store.empty()
	k.invalidate([]cache.Keys{{Key: "/", Subtree: true}}, func() {
		k.recalls--
		k.tellEmptied()
	})
}

// onUplinkLost recalls all, since the next master knows nothing of what is cached.
func (k *caches) onUplinkLost() {
	k.asking = false
	k.recall()
}

// tellEmptied is for the end of a recall, and for a new uplink.
func (k *caches) tellEmptied() {
	u := k.relay.shared()
	if u == nil || k.recalls > 0 {
		return
	}
	u.link.Send(controlStream, &wire.ClientMessage{Body: &wire.ClientMessage_CacheEmptied{CacheEmptied: true}})
	if k.retiring {
		u.link.Send(controlStream, &wire.ClientMessage{Body: &wire.ClientMessage_Stopping{Stopping: true}})
	} else if len(k.waiting)+len(k.relay.store.waiting) > 0 {
		k.ask()
	}
}

func (k *caches) retire() {
	k.retiring = true
	k.recall()
}

// carryOut does what the table has asked for.
func (k *caches) carryOut(notices []cache.Notice[*client, func()], ready []func()) {
	for _, notice := range notices {
		for _, message := range notice.Messages {
			notice.Cache.Client.send(&wire.ServerMessage{Body: &wire.ServerMessage_Invalidate{Invalidate: message}})
		}
		if client, number := notice.Cache, notice.Awaited; number != 0 {
			k.relay.after(time.Until(client.LeaseEnd()), func() { k.acknowledge(client, number) })
		}
	}
	for _, then := range ready {
		then()
	}
	if k.table.Busy() && !k.tidying {
		k.tidying = true
		k.relay.after(time.Millisecond, func() {
			k.tidying = false
			k.carryOut(k.table.Work(time.Now()))
		})
	}
}

// acknowledge ends a client's invalidations up to a number. The cache may be nil.
func (k *caches) acknowledge(client *clientCache, number uint64) {
	if client != nil {
		k.carryOut(nil, k.table.Acknowledge(client, number))
	}
}

// drop is for a cache that its client has emptied. It may be nil.
func (k *caches) drop(client *clientCache) {
	if client != nil {
		k.carryOut(nil, k.table.Drop(client))
	}
}

// dropSession drops the caches of a session's connections from before the Attach with that number.
func (k *caches) dropSession(session, before uint64) {
	for _, c := range k.bySession[session] {
		if c.attached < before {
			k.drop(c.cache)
		}
	}
}

func (k *caches) onDeath(session uint64) { k.dropSession(session, math.MaxUint64) }

func (k *caches) onClientGone(c *client) {
	if c.cache == nil {
		return
	}
	k.relay.after(time.Until(c.cache.LeaseEnd()), func() {
		k.drop(c.cache)
		if k.bySession[c.session] = slices.DeleteFunc(k.bySession[c.session], func(other *client) bool { return other == c }); len(k.bySession[c.session]) == 0 {
			delete(k.bySession, c.session)
		}
	})
}
