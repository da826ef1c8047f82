package cache

import (
	"iter"
	"slices"
	"strings"
	"time"

	"chubby/internal/wire"
)

const (
	// sliceWork is how many keys and caches one call deals with: about a millisecond's worth.
	sliceWork = 2048
	// promptKeys of a change are invalidated in its first slice, however many caches have them. Those are the file and
	// the listing of a sweep, whose invalidations must be sent before the dead session's lock is granted.
	promptKeys = 2
)

// change is one whose invalidations have not all been sent.
type change[C, W any] struct {
	waiter *waiter[W]
	keys   []string // still to take
	spans  []span   // likewise
}

// span is the keys from one text up to another, which is left out.
type span struct{ from, until string }

// Invalidate takes the keys away from every cache. Either it returns value as ready, or else a later Work,
// Acknowledge or Drop does, once no client can serve any of them.
func (t *Table[C, W]) Invalidate(altered iter.Seq[Keys], now time.Time, value W) (notices []Notice[C, W], ready []W) {
	c := newChange[C](altered, value)
	s := slice[C, W]{table: t}
	if !s.advance(c, promptKeys) {
		t.changes = append(t.changes, c)
		return s.finish(now), nil
	}
	return s.finish(now), c.waiter.done(nil)
}

// MayHave reports whether Invalidate could find any of the keys. It is far quicker, and most changes alter nothing
// that is cached.
func (t *Table[C, W]) MayHave(keys Keys) bool {
	if keys.Subtree || keys.Until != "" {
		return !t.Empty()
	}
	_, found := t.entries.Get(keys.Key)
	return found
}

// newChange leaves out what is named twice, since a thousand steps may all name one large subtree, or nested ones.
func newChange[C, W any](altered iter.Seq[Keys], value W) *change[C, W] {
	c := &change[C, W]{waiter: &waiter[W]{value: value, left: 1}}
	named, spanned := map[string]bool{}, map[span]bool{}
	var subtrees []string
	for keys := range altered {
		if !named[keys.Key] {
			named[keys.Key], c.keys = true, append(c.keys, keys.Key)
		}
		if keys.Subtree {
			subtrees = append(subtrees, keys.Key)
		}
		if s := (span{keys.Key, keys.Until}); keys.Until != "" && !spanned[s] {
			spanned[s], c.spans = true, append(c.spans, s)
		}
	}
	for _, path := range wire.Outermost(subtrees) {
		dir := strings.TrimSuffix(path, "/")
		c.spans = append(c.spans, span{dir + "/", dir + string('/'+1)})
	}
	return c
}

// Busy reports whether Work has anything to do.
func (t *Table[C, W]) Busy() bool { return len(t.changes)+len(t.forgotten)+len(t.unused) > 0 }

// Invalidating reports whether any invalidation has yet to be sent.
func (t *Table[C, W]) Invalidating() bool { return len(t.changes) > 0 }

// Work does the next slice of the invalidations, and then of the tidying.
func (t *Table[C, W]) Work(now time.Time) (notices []Notice[C, W], ready []W) {
	s := slice[C, W]{table: t}
	var finished []*waiter[W]
	for len(t.changes) > 0 && s.advance(t.changes[0], 0) {
		finished = append(finished, t.changes[0].waiter)
		t.changes[0], t.changes = nil, t.changes[1:]
	}
	notices = s.finish(now)
	for _, w := range finished {
		ready = w.done(ready)
	}
	t.tidy(sliceWork)
	return notices, ready
}

// slice is the work of one call.
type slice[C, W any] struct {
	table   *Table[C, W]
	work    int
	taken   map[*Cache[C, W]][]*entry[C, W]
	touched []touch[C, W]
}

// touch is a change that may have to wait for an entry.
type touch[C, W any] struct {
	entry  *entry[C, W]
	waiter *waiter[W]
}

// advance takes as many of a change's keys as there is time for, and reports whether those were all.
func (s *slice[C, W]) advance(c *change[C, W], leastKeys int) (finished bool) {
	entries := &s.table.entries
	for ; len(c.keys) > 0 && (s.work < sliceWork || leastKeys > 0); c.keys, leastKeys = c.keys[1:], leastKeys-1 {
		if e, ok := entries.Get(c.keys[0]); ok {
			s.take(e, c.waiter)
		}
		s.work++
	}
	for len(c.spans) > 0 && s.work < sliceWork {
		left := &c.spans[0]
		entries.Ascend(left.from, func(key string, e *entry[C, W]) bool {
			if key >= left.until {
				return false
			}
			s.take(e, c.waiter)
			left.from = key + "\x00"
			return s.work < sliceWork
		})
		if s.work < sliceWork {
			c.spans, s.work = c.spans[1:], s.work+1
		}
	}
	return len(c.keys)+len(c.spans) == 0
}

// take removes an entry from the caches that have it.
func (s *slice[C, W]) take(e *entry[C, W], w *waiter[W]) {
	for has := range e.cachedBy.all {
		delete(has.entries, e)
		s.table.count(has, e.key, -1)
		if s.work++; has.cache != nil {
			if s.taken == nil {
				s.taken = map[*Cache[C, W]][]*entry[C, W]{}
			}
			s.taken[has.cache] = append(s.taken[has.cache], e)
		}
	}
	e.cachedBy = smallSet[contents[C, W]]{}
	s.touched, s.work = append(s.touched, touch[C, W]{e, w}), s.work+1
}

// finish returns what to tell the clients, and has the changes wait for every entry that one may still serve.
func (s *slice[C, W]) finish(now time.Time) (notices []Notice[C, W]) {
	for c, entries := range s.taken {
		notice := Notice[C, W]{Cache: c}
		for some := range slices.Chunk(entries, wire.MaxPageBytes/wire.MaxPathBytes) {
			c.lastSent++
			message := &wire.Invalidate{Number: c.lastSent, Keys: make([]string, len(some))}
			for i, e := range some {
				message.Keys[i] = e.key
			}
			notice.Messages = append(notice.Messages, message)
			// A client whose lease is over need not be waited for. Its next lease comes on the same
			// connection, after this message.
			if now.Before(c.leaseEnd) {
				notice.Awaited, c.unacked = c.lastSent, append(c.unacked, invalidation[C, W]{c.lastSent, some})
				for _, e := range some {
					e.unacked++
				}
			}
		}
		notices = append(notices, notice)
	}
	for _, touched := range s.touched {
		if e := touched.entry; e.unacked > 0 {
			e.waiters = append(e.waiters, touched.waiter)
			touched.waiter.left++
		} else {
			s.table.prune(e)
		}
	}
	return notices
}

// tidy takes forgotten caches out of their entries, and entries that nobody has out of the table.
func (t *Table[C, W]) tidy(work int) {
	for ; len(t.unused) > 0 && work > 0; work-- {
		t.prune(t.unused[0])
		t.unused[0], t.unused = nil, t.unused[1:]
	}
	for ; len(t.forgotten) > 0; work-- {
		has := t.forgotten[0]
		for e := range has.entries {
			if work--; work < 0 {
				return
			}
			delete(has.entries, e)
			e.cachedBy.remove(has)
			t.count(has, e.key, -1)
			t.prune(e)
		}
		t.forgotten[0], t.forgotten = nil, t.forgotten[1:]
	}
}

// prune may be given an entry that has left the table, and whose key a new one has.
func (t *Table[C, W]) prune(e *entry[C, W]) {
	if e.cachedBy.empty() && e.unacked == 0 {
		if present, _ := t.entries.Get(e.key); present == e {
			t.entries.Delete(e.key)
		}
	}
}
