package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"chubby/internal/history"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

const (
	defaultHistoryLimit = 100
	historyPollInterval = 200 * time.Millisecond
)

// HistoryOptions choose records. The zero value chooses the latest 100 of all that the session may see.
type HistoryOptions struct {
	Path      string // what is at or below it, and what was done to a whole tree above it
	Since     time.Time
	Principal string // or a pattern, as in an access list
	Session   uint64
	Actions   []string

	// FollowHistory ignores these.
	Limit  int    // 0 for 100; negative for all
	Before uint64 // the Earlier of a page, for the page before that one
}

// HistoryRecord is one thing that happened. docs/history.md lists the actions. As JSON it is what
// `chubby history --json` prints.
type HistoryRecord struct {
	Number     uint64    `json:"number"` // rises with each record of the cell
	Time       time.Time `json:"time"`   // by the master's clock
	Action     string    `json:"action"`
	Principal  string    `json:"principal,omitempty"` // empty where the cell acted by itself
	Host       string    `json:"host,omitempty"`
	PID        int       `json:"pid,omitempty"`
	Session    uint64    `json:"session,omitempty"`
	Path       string    `json:"path,omitempty"`
	Token      uint64    `json:"token,omitempty"`
	Generation uint64    `json:"generation,omitempty"`
	LastedMs   uint64    `json:"lasted_ms,omitempty"` // of a hold or a session that has ended
	Detail     string    `json:"detail,omitempty"`
}

// HistoryPage is some records, the oldest first.
type HistoryPage struct {
	Records []HistoryRecord
	Earlier uint64 // for HistoryOptions.Before; 0 if there is nothing earlier
	Newest  uint64 // for FollowHistory, to go on from when this page was read
	// DroppedUntil is zero unless records that belong among these may have been dropped to make room. The page
	// lacks none that are later.
	DroppedUntil time.Time
}

// History returns the latest records that the options choose. It needs cell version 2. An administrator sees all.
// Others see the records of the paths that they may read now, and the ends of their principal's sessions.
func (s *Session) History(ctx context.Context, opts HistoryOptions) (HistoryPage, error) {
	if err := history.CheckActions(opts.Actions); err != nil {
		return HistoryPage{}, err
	}
	limit := cmp.Or(opts.Limit, defaultHistoryLimit)
	page, horizon := HistoryPage{Earlier: opts.Before}, &wire.HistoryPage{}
	for more := true; more && len(page.Records) != limit; {
		q := opts.query(page.Earlier)
		q.History.Backwards, q.History.Limit = true, uint32(min(max(0, limit-len(page.Records)), wire.MaxPageBytes))
		answer, err := s.query(ctx, q)
		if err != nil {
			return HistoryPage{}, err
		}
		if horizon.Newest == 0 {
			page.Newest = answer.History.GetNewest()
		}
		horizon, more = cmp.Or(answer.History, horizon), answer.More
		page.add(answer.History)
		if page.Earlier = 0; more {
			page.Earlier = horizon.Next
		}
	}
	slices.Reverse(page.Records)
	if horizon.WholeAfter > page.Earlier && horizon.WholeAfterUnixMs >= opts.sinceMs() {
		page.DroppedUntil = time.UnixMilli(horizon.WholeAfterUnixMs)
	}
	return page, nil
}

// FollowHistory yields the records after a number as they come, a page at a time, until ctx or the session ends.
// It asks five times a second, and waits out a fail-over. An error is the last that it yields.
func (s *Session) FollowHistory(ctx context.Context, opts HistoryOptions, after uint64) iter.Seq2[HistoryPage, error] {
	return func(yield func(HistoryPage, error) bool) {
		for after := after; ; {
			answer, err := s.query(ctx, opts.query(after))
			if ctx.Err() == nil && (errors.Is(err, ErrTimeout) || errors.Is(err, ErrUnavailable)) {
				wait.Sleep(ctx, historyPollInterval)
				continue
			} else if err != nil {
				yield(HistoryPage{}, err)
				return
			}
			found := answer.History
			page := HistoryPage{Newest: found.GetNewest()}
			if page.add(found); answer.More {
				page.Newest = found.GetNext()
			}
			if found.GetWholeAfter() > after {
				page.DroppedUntil = time.UnixMilli(found.WholeAfterUnixMs)
			}
			if after = page.Newest; (len(page.Records) > 0 || !page.DroppedUntil.IsZero()) && !yield(page, nil) {
				return
			}
			if !answer.More {
				wait.Sleep(ctx, historyPollInterval)
			}
		}
	}
}

func (o HistoryOptions) sinceMs() int64 { return max(0, o.Since.UnixMilli()) }

func (o HistoryOptions) query(from uint64) *wire.Query {
	return &wire.Query{
		Kind: wire.Query_HISTORY, Path: cmp.Or(o.Path, "/"), AfterNumber: from,
		History: &wire.HistoryFilter{SinceUnixMs: o.sinceMs(), Principal: o.Principal, Session: o.Session, Actions: o.Actions},
	}
}

func (p *HistoryPage) add(found *wire.HistoryPage) {
	for _, r := range found.GetRecords() {
		p.Records = append(p.Records, HistoryRecord{
			Number: r.Number, Time: time.UnixMilli(r.UnixMs), Action: r.Action, Principal: r.Principal, Host: r.Host, PID: int(r.Pid),
			Session: r.Session, Path: r.Path, Token: r.Token, Generation: r.Generation, LastedMs: r.LastedMs, Detail: r.Detail,
		})
	}
}
