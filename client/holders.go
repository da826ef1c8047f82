package client

import (
	"context"
	"time"

	"chubby/internal/wire"
)

// Request is a holder of a lock, or a waiter for it.
type Request struct {
	Session   uint64
	Token     uint64 // 0 for a waiter
	Principal string
	Host      string
	PID       int
	Note      []byte
	Since     time.Time
	Shared    bool
	Limit     int
	Broken    bool // it was forced out, and keeps its place until it knows or its lease ends
}

// LockInfo sums up a lock that is in use.
type LockInfo struct {
	Path                     string
	Holders, Waiters         []Request // the first few
	HolderCount, WaiterCount int
	Delayed                  bool // by a lock-delay or a restore
}

// Holders lists who holds the lock at path, in order of grant.
func (s *Session) Holders(ctx context.Context, path string) ([]Request, error) {
	return s.requests(ctx, wire.Query_HOLDERS, path)
}

// Waiters lists who waits for the lock at path, the next in line first.
func (s *Session) Waiters(ctx context.Context, path string) ([]Request, error) {
	return s.requests(ctx, wire.Query_WAITERS, path)
}

func (s *Session) requests(ctx context.Context, kind wire.Query_Kind, path string) ([]Request, error) {
	pages, err := s.pages(ctx, func(last *wire.Answer) *wire.Query {
		return &wire.Query{Kind: kind, Path: path, AfterNumber: lastOf(last.GetRequests()).GetNumber()}
	})
	var requests []Request
	for _, page := range pages {
		requests = append(requests, requestsOf(page.Requests)...)
	}
	return requests, err
}

// Locks lists the locks in use at or under a path that the session may read.
func (s *Session) Locks(ctx context.Context, under string) ([]LockInfo, error) {
	pages, err := s.pages(ctx, func(last *wire.Answer) *wire.Query {
		return &wire.Query{Kind: wire.Query_LOCKS, Path: under, After: lastOf(last.GetLocks()).GetPath()}
	})
	var locks []LockInfo
	for _, page := range pages {
		for _, l := range page.Locks {
			locks = append(locks, LockInfo{l.Path, requestsOf(l.Holders), requestsOf(l.Waiters), int(l.HolderCount), int(l.WaiterCount), l.Delayed})
		}
	}
	return locks, err
}

func requestsOf(list []*wire.Request) []Request {
	requests := make([]Request, len(list))
	for i, r := range list {
		requests[i] = Request{
			Session: r.Session, Token: r.Token, Principal: r.Principal, Host: r.Host, PID: int(r.Pid), Note: r.Note,
			Since: time.UnixMilli(r.SinceUnixMs), Shared: r.Shared, Limit: int(r.Limit), Broken: r.Broken,
		}
	}
	return requests
}
