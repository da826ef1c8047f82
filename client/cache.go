package client

import (
	"context"
	"time"

	"chubby/internal/wire"
)

// entryBytes is roughly what a cache entry costs beyond its key and contents.
const entryBytes = 256

// cache holds the master's answers for as long as the master promises to invalidate them before
// any change. It belongs to one link. Session.mu guards it.
type cache struct {
	nodes      map[string]cached // by wire.NodeKey
	listings   map[string]cached // by wire.ListKey
	cacheBytes int
	cacheEpoch uint64 // counts the emptyings; an answer to an earlier epoch's query is not kept

	cacheUntil   time.Duration // the end of the cache lease
	readingUntil time.Duration // until then a new master may hold back changes for this session
	cacheRenewed chan struct{} // non-nil while a renewal is awaited; closed when that is over
}

type cached struct {
	answer  *wire.Answer
	partial bool // a file's metadata without its contents
	bytes   int
}

func (s *Session) emptyCache() {
	s.nodes, s.listings, s.cacheBytes = nil, nil, 0
	s.cacheEpoch++
}

func (s *Session) endCacheLease() {
	s.cacheUntil = 0
	s.wakeReaders()
}

func (s *Session) wakeReaders() {
	if s.cacheRenewed != nil {
		close(s.cacheRenewed)
		s.cacheRenewed = nil
	}
}

func (s *Session) remember(q *wire.Query, answer *wire.Answer) {
	entry := cached{answer: answer, bytes: entryBytes + len(q.Path) + answer.SizeVT() + 64*len(answer.Entries)}
	if s.cacheBytes+entry.bytes > wire.MaxCacheBytes || len(s.nodes)+len(s.listings) >= wire.MaxCacheEntries {
		s.emptyCache()
		s.send(&wire.ClientMessage{Body: &wire.ClientMessage_CacheEmptied{CacheEmptied: true}})
		return
	}
	if s.nodes == nil {
		s.nodes, s.listings = map[string]cached{}, map[string]cached{}
	}
	table, key := s.nodes, wire.NodeKey(q.Path)
	if q.Kind == wire.Query_LIST {
		table, key = s.listings, wire.ListKey(q.Path)
	}
	entry.partial = q.Kind == wire.Query_STAT && answer.Error == nil
	s.cacheBytes += entry.bytes - table[key].bytes
	table[key] = entry
}

func (s *Session) onInvalidate(m *wire.Invalidate) {
	for _, key := range m.GetKeys() {
		s.cacheBytes -= s.nodes[key].bytes + s.listings[key].bytes
		delete(s.nodes, key)
		delete(s.listings, key)
	}
	if m.GetLease() {
		s.cacheUntil = 0
	}
	s.send(&wire.ClientMessage{Body: &wire.ClientMessage_Invalidated{Invalidated: m.GetNumber()}})
}

func (s *Session) onCacheRenewal(askedAt time.Duration) {
	s.cacheUntil = askedAt + trusted(wire.CacheLease)
	s.readingUntil = askedAt + wire.CacheLease + 2*wire.CacheIdle
	s.wakeReaders()
}

// useCacheLease reports whether the cache lease is running, and renews it if it is half gone.
// So it is renewed only while the program reads.
func (s *Session) useCacheLease(now time.Duration) bool {
	if s.cacheUntil-now < wire.CacheLease/2 && s.cacheRenewed == nil && s.link != nil && s.err == nil {
		s.cacheRenewed = make(chan struct{})
		s.send(&wire.ClientMessage{Body: &wire.ClientMessage_RenewCache{RenewCache: &wire.Renew{Stamp: int64(now)}}})
		s.expectAnswer()
	}
	return now < s.cacheUntil
}

// hit returns the cached answer to a query, or nil. Only clean paths are ever keys.
// Any time since the read began will do for now: no change had completed then that the entry lacks.
func (s *Session) hit(kind wire.Query_Kind, path string, now time.Duration) *wire.Answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	var entry cached
	if kind == wire.Query_LIST {
		entry = s.listings[wire.ListKey(path)]
	} else {
		entry = s.nodes[wire.NodeKey(path)]
	}
	if entry.answer == nil || entry.partial && kind == wire.Query_READ || len(s.barriers) > 0 || !s.useCacheLease(now) {
		return nil
	}
	return entry.answer
}

// fetch answers a READ, STAT or first LIST: from the cache, else from the master's memory under
// the cache lease, else with a quorum round.
func (s *Session) fetch(ctx context.Context, kind wire.Query_Kind, path string) (*wire.Answer, error) {
	if answer := s.hit(kind, path, s.opts.Clock()); answer != nil {
		return answer, answer.Error.Err()
	}
	path, invalid := wire.CleanPath(path)
	if invalid != nil {
		return nil, invalid
	}
	ctx, cancel := s.opts.bound(ctx)
	defer cancel()
	if !s.opts.NoCache && s.awaitCacheLease(ctx) {
		if answer := s.hit(kind, path, s.opts.Clock()); answer != nil {
			return answer, answer.Error.Err()
		}
		c := &call{query: &wire.Query{Kind: kind, Path: path, Leased: true}}
		if err := s.run(ctx, c); err != nil {
			return nil, err
		}
		if c.leased {
			return c.answer, c.answer.Error.Err()
		}
	}
	if ctx.Err() != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		return nil, s.whyUnanswered(ctx)
	}
	return s.query(ctx, &wire.Query{Kind: kind, Path: path})
}

// awaitCacheLease waits for at most one renewal, and reports whether the lease is then running.
func (s *Session) awaitCacheLease(ctx context.Context) bool {
	s.mu.Lock()
	running, renewed := s.useCacheLease(s.opts.Clock()), s.cacheRenewed
	s.mu.Unlock()
	if running || renewed == nil {
		return running
	}
	select {
	case <-renewed:
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.opts.Clock() < s.cacheUntil
}
