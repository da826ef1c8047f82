package client

import (
	"context"
	"time"

	"chubby/internal/wire"
)

// cached returns the cache's answer to a query, or nil. While a write that was given up may yet apply, there is
// none: the program could read the old value now, and the written one later.
func (s *Session) cached(kind wire.Query_Kind, path string, now time.Duration) *wire.Answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls.barriers.any() {
		return nil
	}
	return s.cache.lookUp(kind, path, now)
}

// fetch answers a READ, STAT or first LIST: from the cache, else from the master's memory under
// the cache lease, else with a quorum round.
func (s *Session) fetch(ctx context.Context, kind wire.Query_Kind, path string) (*wire.Answer, error) {
	if answer := s.cached(kind, path, s.opts.Clock()); answer != nil {
		return answer, answer.Error.Err()
	}
	path, invalid := wire.CleanPath(path)
	if invalid != nil {
		return nil, invalid
	}
	ctx, cancel := s.opts.bound(ctx)
	defer cancel()
	s.awaitAbandoned(ctx)
	if !s.opts.NoCache && s.awaitCacheLease(ctx) {
		if answer := s.cached(kind, path, s.opts.Clock()); answer != nil {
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
		return nil, s.whyUnansweredLocked(ctx)
	}
	return s.query(ctx, &wire.Query{Kind: kind, Path: path})
}

// awaitCacheLease waits for at most one renewal, and reports whether the lease is then running.
func (s *Session) awaitCacheLease(ctx context.Context) bool {
	s.mu.Lock()
	running, renewed := s.cache.useLease(s.opts.Clock()), s.cache.renewed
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
	return s.opts.Clock() < s.cache.leaseEnd
}
