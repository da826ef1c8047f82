// Package cache keeps track of what clients have cached, for whoever gives them their cache leases. It has
// no I/O, clock or lock: it is told the time, and returns the invalidations to send and the changes that
// may go ahead.
//
// A write to /f, which clients A and B have cached, goes like this:
//
//  1. Invalidate returns a Notice for A and one for B, and says that the write must wait.
//  2. The caller sends both, and sets a timer for the end of each client's lease.
//  3. A answers, so the caller calls Acknowledge for A. That returns nothing.
//  4. B is paused. Its timer fires, and the caller calls Acknowledge for B all the same, since B
//     uses its cache only while its lease runs. That returns the write.
//
// A second write to /f between 3 and 4 finds that nobody has /f any more. It still waits for B, who may
// not have heard. The caller must not Remember /f again until both writes have applied.
package cache

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/btree"

	"chubby/internal/wire"
)

// keyOverheadBytes is counted for each cached key beside its length. A client counts more for an entry,
// so it empties its cache before the table would refuse to remember another.
const keyOverheadBytes = 128

// Table is all the caches of one grantor of leases. C is how the caller reaches a client, and W is what
// it wants back when a change may go ahead. The zero value is empty.
type Table[C, W any] struct {
	entries btree.Map[string, *entry[C, W]]
}

// Cache is one client's cache, as far as the table knows.
type Cache[C, W any] struct {
	Client C

	leaseEnd time.Time // no lease that was sent to the client lasts longer
	keys     map[string]struct{}
	keyBytes int
	lastSent uint64             // the number of the last invalidation
	unacked  []*invalidation[W] // oldest first
}

// entry is who may be serving one key. It is in the table while either set has a member.
type entry[C, W any] struct {
	caches  map[*Cache[C, W]]struct{}
	unacked map[*invalidation[W]]struct{} // sent to those who had it, and may not have heard
}

// invalidation is one that has been sent, and is neither acknowledged nor past its client's lease.
type invalidation[W any] struct {
	number  uint64
	keys    []string
	waiters []*waiter[W]
}

type waiter[W any] struct {
	value W
	left  int // invalidations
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

// Empty reports whether no client has anything cached.
func (t *Table[C, W]) Empty() bool { return t.entries.Len() == 0 }

// Remember notes that a client is about to be sent an answer that it may keep. It returns false if the
// client must not keep it after all: it has too many, or a change to that key is waiting for another client.
func (t *Table[C, W]) Remember(c *Cache[C, W], key string) bool {
	if _, ok := c.keys[key]; ok {
		return true
	}
	if c.keyBytes > wire.MaxCacheBytes {
		return false
	}
	e, ok := t.entries.Get(key)
	if !ok {
		e = &entry[C, W]{caches: map[*Cache[C, W]]struct{}{}}
		t.entries.Set(key, e)
	} else if len(e.unacked) > 0 {
		return false
	}
	if c.keys == nil {
		c.keys = map[string]struct{}{}
	}
	e.caches[c], c.keys[key] = struct{}{}, struct{}{}
	c.keyBytes += len(key) + keyOverheadBytes
	return true
}

// Forget is for a client that has emptied its cache, or whose last lease is over and who will get no other.
func (t *Table[C, W]) Forget(c *Cache[C, W]) {
	for key := range c.keys {
		e := t.entry(key)
		delete(e.caches, c)
		t.prune(key, e)
	}
	c.keys, c.keyBytes = nil, 0
}

// Drop is Forget for a client that is known to use its cache no more, so that nothing need wait for it.
func (t *Table[C, W]) Drop(c *Cache[C, W]) (ready []W) {
	t.Forget(c)
	return t.Acknowledge(c, c.lastSent)
}

// Invalidate takes the keys away from every cache. If waiting is true, some client may still serve one of
// them, and a later Acknowledge or Drop returns value once none can.
func (t *Table[C, W]) Invalidate(altered iter.Seq[Keys], now time.Time, value W) (notices []Notice[C, W], waiting bool) {
	keysOf, earlier := t.take(altered)
	w := &waiter[W]{value: value}
	for inv := range earlier {
		inv.holdUp(w)
	}
	for c, keys := range keysOf {
		notice := Notice[C, W]{Cache: c}
		for some := range slices.Chunk(keys, wire.MaxPageBytes/wire.MaxPathBytes) {
			c.lastSent++
			notice.Messages = append(notice.Messages, &wire.Invalidate{Number: c.lastSent, Keys: some})
		}
		// A client whose lease is over need not be waited for. Its next lease comes on the same
		// connection, after this message.
		if now.Before(c.leaseEnd) {
			notice.Awaited = t.await(c, keys, w)
		}
		notices = append(notices, notice)
	}
	for _, keys := range keysOf {
		for _, key := range keys {
			if e, ok := t.entries.Get(key); ok {
				t.prune(key, e)
			}
		}
	}
	return notices, w.left > 0
}

// TakeBack asks a client to give up its lease. A later Acknowledge or Drop returns value once it has.
func (t *Table[C, W]) TakeBack(c *Cache[C, W], value W) *wire.Invalidate {
	c.lastSent++
	t.await(c, nil, &waiter[W]{value: value})
	return &wire.Invalidate{Number: c.lastSent, Lease: true}
}

// Acknowledge ends a client's invalidations up to a number, and returns what waited for them last.
func (t *Table[C, W]) Acknowledge(c *Cache[C, W], number uint64) (ready []W) {
	for len(c.unacked) > 0 && c.unacked[0].number <= number {
		inv := c.unacked[0]
		c.unacked[0], c.unacked = nil, c.unacked[1:]
		for _, key := range inv.keys {
			e := t.entry(key)
			delete(e.unacked, inv)
			t.prune(key, e)
		}
		for _, w := range inv.waiters {
			w.left--
			if assert(w.left >= 0, "a change was let through twice", ""); w.left == 0 {
				ready = append(ready, w.value)
			}
		}
	}
	return ready
}

// take removes the keys from the caches that have them. It returns which each had, and the earlier
// invalidations of those keys that are still unacknowledged.
func (t *Table[C, W]) take(altered iter.Seq[Keys]) (keysOf map[*Cache[C, W]][]string, earlier map[*invalidation[W]]struct{}) {
	keysOf, earlier = map[*Cache[C, W]][]string{}, map[*invalidation[W]]struct{}{}
	searched := map[Keys]bool{} // a thousand steps may name one large subtree
	for keys := range altered {
		if searched[keys] {
			continue
		}
		searched[keys] = true
		for key, e := range t.each(keys) {
			for c := range e.caches {
				keysOf[c] = append(keysOf[c], key)
				delete(c.keys, key)
				c.keyBytes -= len(key) + keyOverheadBytes
			}
			clear(e.caches)
			for inv := range e.unacked {
				earlier[inv] = struct{}{}
			}
		}
	}
	return keysOf, earlier
}

func (t *Table[C, W]) each(keys Keys) iter.Seq2[string, *entry[C, W]] {
	return func(yield func(string, *entry[C, W]) bool) {
		if e, ok := t.entries.Get(keys.Key); ok && !yield(keys.Key, e) || !keys.Subtree {
			return
		}
		prefix := wire.Join(keys.Key, "")
		t.entries.Ascend(prefix, func(key string, e *entry[C, W]) bool { return strings.HasPrefix(key, prefix) && yield(key, e) })
	}
}

// await has w wait for the client's latest invalidation, and returns its number.
func (t *Table[C, W]) await(c *Cache[C, W], keys []string, w *waiter[W]) uint64 {
	inv := &invalidation[W]{number: c.lastSent, keys: keys}
	inv.holdUp(w)
	c.unacked = append(c.unacked, inv)
	for _, key := range keys {
		e := t.entry(key)
		if e.unacked == nil {
			e.unacked = map[*invalidation[W]]struct{}{}
		}
		e.unacked[inv] = struct{}{}
	}
	return inv.number
}

func (inv *invalidation[W]) holdUp(w *waiter[W]) {
	w.left++
	inv.waiters = append(inv.waiters, w)
}

func (t *Table[C, W]) entry(key string) *entry[C, W] {
	e, ok := t.entries.Get(key)
	assert(ok, "an entry is in a cache, and not in the table", key)
	return e
}

func (t *Table[C, W]) prune(key string, e *entry[C, W]) {
	if len(e.caches)+len(e.unacked) == 0 {
		t.entries.Delete(key)
	}
}

// assert stops the process, since a table that is wrong would let a client read a stale value.
func assert(ok bool, broken, key string) {
	if !ok {
		panic(fmt.Sprintf("cache: %s (key %q)", broken, key))
	}
}
