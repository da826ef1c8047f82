package ui

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"chubby/client"
	"chubby/gateway/web"
	"chubby/internal/shape"
)

const (
	maxEndings      = 2000 // records of the history that timelines are drawn from
	maxTenuresInRow = 100
	maxRequests     = 200 // holders, or waiters, on a lock's own page
)

// tenure is one hold, from its grant to its end.
type tenure struct {
	Token     uint64    `json:"token"`
	Session   uint64    `json:"session"`
	Principal string    `json:"principal"`
	Host      string    `json:"host"`
	PID       int       `json:"pid"`
	From      time.Time `json:"from"`
	To        time.Time `json:"to,omitzero"` // zero while it lasts
	Lost      bool      `json:"lost"`
	Detail    string    `json:"detail"`
}

type lockView struct {
	shape.Lock
	Tenures []tenure `json:"tenures"` // in order of grant
	// KnownSince is zero unless holds that ended before it may be missing.
	KnownSince time.Time `json:"known_since,omitzero"`
}

// lockRecord is a lock that is in use, or lately was.
type lockRecord struct {
	client.LockInfo
	endings    []client.HistoryRecord
	knownSince time.Time
}

// endingsOf returns the latest ends of holds at and under a path. Each says how long its hold lasted, so the
// grants' own records, which may have been dropped, are not needed.
func endingsOf(ctx context.Context, s *client.Session, path string) (records []client.HistoryRecord, knownSince time.Time, err error) {
	page, err := s.History(ctx, client.HistoryOptions{Path: path, Actions: []string{"released", "lost"}, Limit: maxEndings})
	if errors.Is(err, client.ErrInvalidArgument) { // a cell of version 1 has no history, but its locks can be shown
		return nil, time.Now(), nil
	} else if page.Earlier != 0 && len(page.Records) > 0 && page.Records[0].Time.After(page.DroppedUntil) {
		return page.Records, page.Records[0].Time, err
	}
	return page.Records, page.DroppedUntil, err
}

func (l lockRecord) view(maxTenures int) lockView {
	view := lockView{Lock: shape.LockOf(l.LockInfo), KnownSince: l.knownSince}
	if over := len(l.endings) - maxTenures; over > 0 {
		l.endings, view.KnownSince = l.endings[over:], l.endings[over-1].Time
	}
	byToken := map[uint64]tenure{}
	for _, h := range l.Holders {
		byToken[h.Token] = tenure{Token: h.Token, Session: h.Session, Principal: h.Principal, Host: h.Host, PID: h.PID, From: h.Since}
	}
	for _, r := range l.endings { // which were read after the holders
		from := r.Time.Add(-time.Duration(r.LastedMs) * time.Millisecond)
		byToken[r.Token] = tenure{r.Token, r.Session, r.Principal, r.Host, r.PID, from, r.Time, r.Action == "lost", r.Detail}
	}
	view.Tenures = shape.List(slices.Sorted(maps.Keys(byToken)), func(token uint64) tenure { return byToken[token] })
	return view
}

func (l lockRecord) texts() []string {
	texts := []string{l.Path}
	for _, r := range slices.Concat(l.Holders, l.Waiters) {
		texts = append(texts, r.Principal, r.Host, strconv.Itoa(r.PID), string(r.Note))
	}
	return texts
}

// allLocks lists those in use, and then those that were, each in order of path.
func allLocks(ctx context.Context, s *client.Session) ([]lockRecord, error) {
	locks, err := s.Locks(ctx, "/")
	if err != nil {
		return nil, err
	}
	endings, knownSince, err := endingsOf(ctx, s, "/")
	byPath := map[string][]client.HistoryRecord{}
	for _, r := range endings {
		byPath[r.Path] = append(byPath[r.Path], r)
	}
	records := shape.List(locks, func(l client.LockInfo) lockRecord {
		defer delete(byPath, l.Path)
		return lockRecord{l, byPath[l.Path], knownSince}
	})
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		records = append(records, lockRecord{client.LockInfo{Path: path}, byPath[path], knownSince})
	}
	return records, err
}

func (s *Server) locks(ctx context.Context, q *web.Query) (any, error) {
	words, offset := searchOf(q), q.Count("offset")
	all, asOf, err := listed(ctx, s, "locks", allLocks)
	return screenfulOf(all, asOf, words, offset, lockRecord.texts, func(l lockRecord) lockView { return l.view(maxTenuresInRow) }), cmp.Or(q.Err, err)
}

func (s *Server) lock(ctx context.Context, q *web.Query) (any, error) {
	path := cmp.Or(q.Path("path"), "/")
	session, err := s.cell.Session(ctx)
	if err = cmp.Or(q.Err, err); err != nil {
		return nil, err
	}
	l := lockRecord{LockInfo: client.LockInfo{Path: path}}
	if l.Holders, l.HolderCount, err = s.requests(ctx, "holders", path, (*client.Session).Holders); err != nil {
		return nil, err
	}
	if l.Waiters, l.WaiterCount, err = s.requests(ctx, "waiters", path, (*client.Session).Waiters); err != nil {
		return nil, err
	}
	if l.HolderCount == 0 {
		if l.Delayed, err = s.isDelayed(ctx, path); err != nil {
			return nil, err
		}
	}
	l.endings, l.knownSince, err = endingsOf(ctx, session, path)
	l.endings = slices.DeleteFunc(l.endings, func(r client.HistoryRecord) bool { return r.Path != path })
	return l.view(maxRequests), err
}

func (s *Server) requests(ctx context.Context, kind, path string, call func(*client.Session, context.Context, string) ([]client.Request, error)) (first []client.Request, count int, err error) {
	all, _, err := listed(ctx, s, kind+" "+path, func(ctx context.Context, s *client.Session) ([]client.Request, error) { return call(s, ctx, path) })
	return all[:min(len(all), maxRequests)], len(all), err
}

// isDelayed tells a lock that is closed from one that is free, as only a listing can.
func (s *Server) isDelayed(ctx context.Context, path string) (bool, error) {
	locks, _, err := listed(ctx, s, "locks "+path, func(ctx context.Context, s *client.Session) ([]client.LockInfo, error) { return s.Locks(ctx, path) })
	return slices.ContainsFunc(locks, func(l client.LockInfo) bool { return l.Path == path && l.Delayed }), err
}
