package master

import (
	"slices"
	"strings"
	"time"

	"chubby/internal/wire"
)

// keyOverheadBytes is counted for each cached key beside its length. It is less than a client
// counts, so the client's own bound comes first.
const keyOverheadBytes = 128

// cachedKey is who may be serving one key from a cache.
type cachedKey struct {
	cachers map[*cacher]struct{}
	recalls map[*recall]struct{} // those who were told to stop and may not have heard
}

// recall is an invalidation that is neither acknowledged nor past its cacher's lease.
type recall struct {
	number uint64
	keys   []string
	over   event
}

// remember lets a cacher keep an entry, unless it has too many.
func (r *reign) remember(c *cacher, key string) bool {
	if _, ok := c.keys[key]; ok {
		return true
	}
	if c.keyBytes > wire.MaxCacheBytes {
		return false
	}
	entry, ok := r.cached.Get(key)
	if !ok {
		entry = &cachedKey{cachers: map[*cacher]struct{}{}}
		r.cached.Set(key, entry)
	}
	if c.keys == nil {
		c.keys = map[string]struct{}{}
	}
	entry.cachers[c], c.keys[key] = struct{}{}, struct{}{}
	c.keyBytes += len(key) + keyOverheadBytes
	return true
}

func (r *reign) forgetEntries(c *cacher) {
	if c == nil {
		return
	}
	for key := range c.keys {
		entry, _ := r.cached.Get(key)
		delete(entry.cachers, c)
		r.prune(key, entry)
	}
	c.keys, c.keyBytes = nil, 0
}

func (r *reign) prune(key string, entry *cachedKey) {
	if len(entry.cachers)+len(entry.recalls) == 0 {
		r.cached.Delete(key)
	}
}

// invalidate recalls all that the steps would alter, and holds up invalid until no cache serves it.
func (r *reign) invalidate(steps []*wire.Step, invalid *countdown) {
	keysOf := map[*cacher][]string{}
	earlier := map[*recall]struct{}{}
	visit := func(key string, entry *cachedKey) {
		for c := range entry.cachers {
			keysOf[c] = append(keysOf[c], key)
			delete(c.keys, key)
			c.keyBytes -= len(key) + keyOverheadBytes
		}
		clear(entry.cachers)
		for recall := range entry.recalls {
			earlier[recall] = struct{}{}
		}
	}
	searched := map[reach]bool{} // a thousand steps may name one large subtree
	for _, step := range steps {
		for reach := range r.alters(step) {
			if !searched[reach] {
				searched[reach] = true
				r.eachCached(reach, visit)
			}
		}
	}
	for recall := range earlier {
		recall.over.holdUp(invalid)
	}
	for c, keys := range keysOf {
		r.recall(c, keys, invalid)
	}
	for _, keys := range keysOf {
		for _, key := range keys {
			if entry, ok := r.cached.Get(key); ok {
				r.prune(key, entry)
			}
		}
	}
}

func (r *reign) eachCached(reach reach, visit func(string, *cachedKey)) {
	if entry, ok := r.cached.Get(reach.key); ok {
		visit(reach.key, entry)
	}
	if !reach.subtree {
		return
	}
	prefix := wire.Join(reach.key, "")
	r.cached.Ascend(prefix, func(key string, entry *cachedKey) bool {
		under := strings.HasPrefix(key, prefix)
		if under {
			visit(key, entry)
		}
		return under
	})
}

// recall tells a cacher to drop keys. One whose lease is over is not waited for: it reads this
// before any later lease.
func (r *reign) recall(c *cacher, keys []string, invalid *countdown) {
	r.counters.Invalidations++
	for chunk := range slices.Chunk(keys, wire.MaxPageBytes/wire.MaxPathBytes) {
		c.sent++
		c.stream.send(&wire.ServerMessage{Body: &wire.ServerMessage_Invalidate{Invalidate: &wire.Invalidate{Number: c.sent, Keys: chunk}}})
	}
	if !time.Now().Before(c.until) {
		return
	}
	pending := &recall{number: c.sent, keys: keys}
	pending.over.holdUp(invalid)
	c.unacked = append(c.unacked, pending)
	for _, key := range keys {
		entry, _ := r.cached.Get(key)
		if entry.recalls == nil {
			entry.recalls = map[*recall]struct{}{}
		}
		entry.recalls[pending] = struct{}{}
	}
	number := c.sent
	r.at(c.until, func() { r.onInvalidated(c, number) })
}

// onInvalidated ends a cacher's recalls up to a number.
func (r *reign) onInvalidated(c *cacher, number uint64) {
	for c != nil && len(c.unacked) > 0 && c.unacked[0].number <= number {
		done := c.unacked[0]
		c.unacked[0], c.unacked = nil, c.unacked[1:]
		for _, key := range done.keys {
			entry, _ := r.cached.Get(key)
			delete(entry.recalls, done)
			r.prune(key, entry)
		}
		done.over.fire()
	}
}
