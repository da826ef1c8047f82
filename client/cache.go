package client

import (
	"time"

	"chubby/internal/wire"
)

// entryBytes is roughly what a cache entry costs beyond its key and contents.
const entryBytes = 256

// cache holds the master's answers for as long as the master promises to invalidate them before
// any change. It belongs to one link.
type cache struct {
	conn   *connection
	status *status
	lease  *leaseTimer

	nodes    map[string]cached // by wire.NodeKey
	listings map[string]cached // by wire.ListKey
	bytes    int
	// When the cache is full, it is emptied, and the master is told to forget all that it had. That may
	// cross with an answer, which the master would then never invalidate. So an answer is kept only if
	// this count is the same as when its query was sent.
	emptyings uint64

	leaseEnd     time.Duration
	readingUntil time.Duration // until then a new master may hold back changes for this session
	renewed      chan struct{} // not nil while a renewal is awaited; closed when that is over
}

type cached struct {
	answer  *wire.Answer
	partial bool // a file's metadata without its contents
	bytes   int
}

// lookUp returns the cached answer to a query, or nil. Only clean paths are ever keys.
//
// Any time since the program's call began will do for now. If the lease ran at that moment, no change that
// the entry lacks had completed by then.
func (c *cache) lookUp(kind wire.Query_Kind, path string, now time.Duration) *wire.Answer {
	var entry cached
	if kind == wire.Query_LIST {
		entry = c.listings[wire.ListKey(path)]
	} else {
		entry = c.nodes[wire.NodeKey(path)]
	}
	if entry.answer == nil || entry.partial && kind == wire.Query_READ || !c.useLease(now) {
		return nil
	}
	return entry.answer
}

// useLease reports whether the cache lease is running, and renews it if it is half gone.
// So it is renewed only while the program reads.
func (c *cache) useLease(now time.Duration) bool {
	if c.leaseEnd-now < wire.CacheLease/2 && c.renewed == nil && c.conn.up() && !c.status.ended() {
		c.renewed = make(chan struct{})
		c.conn.send(&wire.ClientMessage{Body: &wire.ClientMessage_RenewCache{RenewCache: &wire.Renew{Stamp: int64(now)}}})
		c.lease.expectAnswer()
	}
	return now < c.leaseEnd
}

func (c *cache) onRenewal(askedAt time.Duration) {
	c.leaseEnd = askedAt + trusted(wire.CacheLease)
	c.readingUntil = askedAt + wire.CacheLease + 2*wire.CacheIdle
	c.wakeReaders()
}

// onAnswer takes the answer to a query that was asked under the cache lease. It reports whether that
// still runs, without which the answer may come from a master that has been replaced.
func (c *cache) onAnswer(asked *call, now time.Duration) (leased bool) {
	if asked.answer.Cacheable && asked.emptyings == c.emptyings {
		c.remember(asked.query, asked.answer)
	}
	return now < c.leaseEnd
}

func (c *cache) remember(q *wire.Query, answer *wire.Answer) {
	entry := cached{answer: answer, bytes: entryBytes + len(q.Path) + answer.SizeVT() + 64*len(answer.Entries)}
	if c.bytes+entry.bytes > wire.MaxCacheBytes || len(c.nodes)+len(c.listings) >= wire.MaxCacheEntries {
		c.empty()
		c.conn.send(&wire.ClientMessage{Body: &wire.ClientMessage_CacheEmptied{CacheEmptied: true}})
		return
	}
	if c.nodes == nil {
		c.nodes, c.listings = map[string]cached{}, map[string]cached{}
	}
	table, key := c.nodes, wire.NodeKey(q.Path)
	if q.Kind == wire.Query_LIST {
		table, key = c.listings, wire.ListKey(q.Path)
	}
	entry.partial = q.Kind == wire.Query_STAT && answer.Error == nil
	c.bytes += entry.bytes - table[key].bytes
	table[key] = entry
}

func (c *cache) onInvalidate(m *wire.Invalidate) {
	for _, key := range m.GetKeys() {
		c.bytes -= c.nodes[key].bytes + c.listings[key].bytes
		delete(c.nodes, key)
		delete(c.listings, key)
	}
	if m.GetLease() {
		c.leaseEnd = 0
	}
	c.conn.send(&wire.ClientMessage{Body: &wire.ClientMessage_Invalidated{Invalidated: m.GetNumber()}})
}

func (c *cache) empty() {
	c.nodes, c.listings, c.bytes = nil, nil, 0
	c.emptyings++
}

// drop ends the cache and its lease, along with the link or the session.
func (c *cache) drop() {
	c.empty()
	c.leaseEnd = 0
	c.wakeReaders()
}

func (c *cache) wakeReaders() {
	if c.renewed != nil {
		close(c.renewed)
		c.renewed = nil
	}
}
