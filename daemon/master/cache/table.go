// Package cache keeps track of what clients have cached, for whoever gives them their cache leases. It has
// no I/O, clock or lock: it is told the time, and returns the invalidations to send and the changes that
// may go ahead.
//
// A write to /f, which clients A and B have cached, goes like this:
//
//  1. Invalidate returns a Notice for A and one for B, and no change that is ready.
//  2. The caller sends both, and sets a timer for the end of each client's lease.
//  3. A answers, so the caller calls Acknowledge for A. That returns nothing.
//  4. B is paused. Its timer fires, and the caller calls Acknowledge for B all the same, since B
//     uses its cache only while its lease runs. That returns the write.
//
// A second write to /f between 3 and 4 finds that nobody has /f any more. It still waits for B, who may
// not have heard. The caller must not Remember /f again until both writes have applied.
//
// No call takes long. One recursive delete may concern 100,000 keys in each of a hundred caches, so such work
// is done a slice at a time: while Busy says so, the caller calls Work, and does other things in between.
package cache

import (
	"cmp"
	"fmt"
	"sort"
	"time"

	"github.com/tidwall/btree"

	"chubby/internal/wire"
)

const (
	// keyOverheadBytes is counted for each cached key beside its length. A client counts more for an entry,
	// so it empties its cache before the table would refuse to remember another.
	keyOverheadBytes = 128
	// Once all the caches together have maxTableBytes of keys, only those with less than modestBytes get more.
	maxTableBytes = 128 << 20
	modestBytes   = 4 << 10
)

// Table is all the caches of one grantor of leases. C is how the caller reaches a client, and W is what
// it wants back when a change may go ahead. The zero value is empty.
type Table[C, W any] struct {
	entries  btree.Map[string, *entry[C, W]]
	keyBytes int

	// What Work has to do.
	changes   []*change[C, W]
	forgotten []*contents[C, W]
	unused    []*entry[C, W]
}

// Cache is one client's cache, as far as the table knows.
type Cache[C, W any] struct {
	Client C

	leaseEnd time.Time // no lease that was sent to the client lasts longer
	contents *contents[C, W]
	lastSent uint64               // the number of the last invalidation
	unacked  []invalidation[C, W] // oldest first
}

// contents is what a cache has, from one emptying to the next.
type contents[C, W any] struct {
	cache    *Cache[C, W] // nil once forgotten; Work then takes it out of its entries
	entries  map[*entry[C, W]]struct{}
	keyBytes int
}

// entry is who may be serving one key.
type entry[C, W any] struct {
	key      string
	cachedBy smallSet[contents[C, W]]
	unacked  int          // invalidations of it that their clients may not have heard
	waiters  []*waiter[W] // until there are none
}

// invalidation is one that has been sent, and is neither acknowledged nor past its client's lease.
type invalidation[C, W any] struct {
	number  uint64
	entries []*entry[C, W]
}

type waiter[W any] struct {
	value W
	left  int // the entries that it waits for, and one more while others may yet be found
}

// Notice is what to send to one client.
type Notice[C, W any] struct {
	Cache    *Cache[C, W]
	Messages []*wire.Invalidate
	// If Awaited is not 0, call Acknowledge with it once the cache's lease is over.
	Awaited uint64
}

// ExtendLease must be called before a lease that lasts until then is sent.
func (c *Cache[C, W]) ExtendLease(until time.Time) {
	if until.After(c.leaseEnd) {
		c.leaseEnd = until
	}
}

// LeaseEnd returns the time after which the client uses nothing in its cache without a new lease.
func (c *Cache[C, W]) LeaseEnd() time.Time { return c.leaseEnd }

// Empty returns true only if no client has anything cached.
func (t *Table[C, W]) Empty() bool { return t.entries.Len() == 0 }

// Remember notes that a client is about to be sent an answer that it may keep. It returns false if the
// client must not keep it after all: it has too many, or a change to that key is waiting for another client.
func (t *Table[C, W]) Remember(c *Cache[C, W], key string) bool {
	if c.contents == nil {
		c.contents = &contents[C, W]{cache: c, entries: map[*entry[C, W]]struct{}{}}
	}
	has := c.contents
	e, known := t.entries.Get(key)
	switch {
	case known && e.cachedBy.contains(has):
		return true
	case known && e.unacked > 0, has.keyBytes > wire.MaxCacheBytes, has.keyBytes > modestBytes && t.keyBytes > maxTableBytes:
		return false
	case !known:
		e = &entry[C, W]{key: key}
		t.entries.Set(key, e)
	}
	e.cachedBy.add(has)
	has.entries[e] = struct{}{}
	t.count(has, key, +1)
	return true
}

func (t *Table[C, W]) count(has *contents[C, W], key string, sign int) {
	has.keyBytes += sign * (len(key) + keyOverheadBytes)
	t.keyBytes += sign * (len(key) + keyOverheadBytes)
	assert(has.keyBytes >= 0, "a key left a cache twice", key)
}

// Forget is for a client that has emptied its cache, or whose last lease is over and who will get no other.
func (t *Table[C, W]) Forget(c *Cache[C, W]) {
	if c.contents != nil {
		t.forgotten = append(t.forgotten, c.contents)
		c.contents.cache, c.contents = nil, nil
	}
}

// Drop is Forget for a client that is known to use its cache no more, so that nothing need wait for it.
func (t *Table[C, W]) Drop(c *Cache[C, W]) (ready []W) {
	t.Forget(c)
	return t.Acknowledge(c, c.lastSent)
}

// TakeBack asks a client to give up its lease. A later Acknowledge or Drop returns value once it has.
func (t *Table[C, W]) TakeBack(c *Cache[C, W], value W) *wire.Invalidate {
	c.lastSent++
	lease := &entry[C, W]{unacked: 1, waiters: []*waiter[W]{{value: value, left: 1}}} // which is in no table
	c.unacked = append(c.unacked, invalidation[C, W]{c.lastSent, []*entry[C, W]{lease}})
	return &wire.Invalidate{Number: c.lastSent, Lease: true}
}

// Acknowledge ends a client's invalidations up to a number, and returns what waited for them last.
func (t *Table[C, W]) Acknowledge(c *Cache[C, W], number uint64) (ready []W) {
	for len(c.unacked) > 0 && c.unacked[0].number <= number {
		ready = t.settle(&c.unacked[0], ready)
		c.unacked = c.unacked[1:]
	}
	return ready
}

// AcknowledgeOne ends just one invalidation. A relay answers each when its own clients have, and one of them
// that is paused must hold up only the changes to what it had.
func (t *Table[C, W]) AcknowledgeOne(c *Cache[C, W], number uint64) (ready []W) {
	if i, found := sort.Find(len(c.unacked), func(i int) int { return cmp.Compare(number, c.unacked[i].number) }); found {
		ready = t.settle(&c.unacked[i], nil)
	}
	for len(c.unacked) > 0 && c.unacked[0].entries == nil {
		c.unacked = c.unacked[1:]
	}
	return ready
}

// settle may be repeated.
func (t *Table[C, W]) settle(ended *invalidation[C, W], ready []W) []W {
	for _, e := range ended.entries {
		if e.unacked--; e.unacked > 0 {
			continue
		}
		for _, w := range e.waiters {
			ready = w.done(ready)
		}
		e.waiters, t.unused = nil, append(t.unused, e)
	}
	ended.entries = nil
	return ready
}

// done counts off one thing that the waiter waits for, and appends its value after the last.
func (w *waiter[W]) done(ready []W) []W {
	w.left--
	if assert(w.left >= 0, "a change was let through twice", ""); w.left > 0 {
		return ready
	}
	return append(ready, w.value)
}

// assert stops the process, since a table that is wrong would let a client read a stale value.
func assert(ok bool, broken, key string) {
	if !ok {
		panic(fmt.Sprintf("cache: %s (key %q)", broken, key))
	}
}
