package ui

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"chubby/client"
	"chubby/gateway/web"
	"chubby/internal/shape"
)

func (s *Server) allSessions(ctx context.Context) ([]client.SessionInfo, time.Time, error) {
	return listed(ctx, s, "sessions", func(ctx context.Context, s *client.Session) ([]client.SessionInfo, error) {
		return shape.OtherSessions(s, ctx)
	})
}

// sessionOrders put the most first. Without one, the oldest session is first.
var sessionOrders = map[string]func(client.SessionInfo) int64{
	"holds":  func(s client.SessionInfo) int64 { return int64(s.Holds) },
	"waits":  func(s client.SessionInfo) int64 { return int64(s.Waits) },
	"files":  func(s client.SessionInfo) int64 { return int64(s.Files) },
	"newest": func(s client.SessionInfo) int64 { return int64(s.ID) },
}

func (s *Server) sessions(ctx context.Context, q *web.Query) (any, error) {
	words, offset := searchOf(q), q.Count("offset")
	all, asOf, err := s.allSessions(ctx)
	if key := sessionOrders[q.Text("sort")]; key != nil {
		all = slices.SortedFunc(slices.Values(all), func(a, b client.SessionInfo) int { return cmp.Or(cmp.Compare(key(b), key(a)), cmp.Compare(a.ID, b.ID)) })
	}
	texts := func(s client.SessionInfo) []string {
		return []string{strconv.FormatUint(s.ID, 10), s.Principal, s.Host, strconv.Itoa(s.PID)}
	}
	return screenfulOf(all, asOf, words, offset, texts, shape.SessionOf), cmp.Or(q.Err, err)
}

type sessionView struct {
	Session *shape.Session `json:"session"` // null once it has ended
	Locks   []lockView     `json:"locks"`   // where it is among the first few holders or waiters
	History historyView    `json:"history"`
}

func (s *Server) session(ctx context.Context, q *web.Query) (any, error) {
	id, view := q.Number("id"), sessionView{Locks: []lockView{}}
	if id == 0 {
		return nil, web.Invalid("give a session's number")
	}
	all, _, err := s.allSessions(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(all, func(s client.SessionInfo) bool { return s.ID == id }); i >= 0 {
		view.Session = new(shape.SessionOf(all[i]))
	}
	locks, _, err := listed(ctx, s, "locks", allLocks)
	if err != nil {
		return nil, err
	}
	its := func(r client.Request) bool { return r.Session == id }
	for _, l := range locks {
		if len(view.Locks) < pageSize && (slices.ContainsFunc(l.Holders, its) || slices.ContainsFunc(l.Waiters, its)) {
			view.Locks = append(view.Locks, l.view(maxTenuresInRow))
		}
	}
	view.History, err = s.records(ctx, client.HistoryOptions{Session: id}, nil)
	return view, err
}
