package ui

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"chubby/client"
	"chubby/gateway/web"
	"chubby/internal/shape"
	"chubby/internal/wait"
)

const (
	pageSize = 100
	maxLists = 8

	// A list is kept for a time that grows with its length. So an open page costs the master a bounded number of items
	// a second, and each keystroke of a search finds a long list at hand.
	minRest     = 500 * time.Millisecond
	restPerItem = 100 * time.Microsecond
)

// lists keeps the latest few lists that were fetched, for every browser tab together.
type lists struct {
	mu     sync.Mutex // guards recent
	recent []*list    // the last used comes last
}

type list struct {
	key  string
	done chan struct{} // closed when the rest is set

	items       any
	err         error
	asOf, until time.Time
}

// listed returns a list, which is shared and must not be changed, and when it was fetched.
func listed[T any](ctx context.Context, s *Server, key string, fetch func(context.Context, *client.Session) ([]T, error)) (items []T, asOf time.Time, err error) {
	l, isNew := s.lists.find(key)
	if isNew {
		// The next keystroke cancels this request, and wants the same list.
		go func(ctx context.Context) {
			defer close(l.done)
			var session *client.Session
			var items []T
			if session, l.err = s.cell.Session(ctx); l.err == nil {
				items, l.err = fetch(ctx, session)
			}
			if l.err == nil {
				l.items, l.asOf = items, time.Now()
				l.until = l.asOf.Add(max(minRest, time.Duration(len(items))*restPerItem))
			}
		}(context.WithoutCancel(ctx))
	}
	select {
	case <-l.done:
		items, _ = l.items.([]T)
		return items, l.asOf, l.err
	case <-ctx.Done():
		return items, asOf, client.ErrCancelled
	}
}

func (ls *lists) find(key string) (l *list, isNew bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.recent = slices.DeleteFunc(ls.recent, func(l *list) bool { return wait.IsClosed(l.done) && time.Now().After(l.until) })
	if i := slices.IndexFunc(ls.recent, func(l *list) bool { return l.key == key }); i >= 0 {
		l = ls.recent[i]
		ls.recent = slices.Delete(ls.recent, i, i+1)
	} else {
		l, isNew = &list{key: key, done: make(chan struct{})}, true
		ls.recent = slices.Delete(ls.recent, 0, max(0, len(ls.recent)+1-maxLists))
	}
	ls.recent = append(ls.recent, l)
	return l, isNew
}

// search is the words that an item must all have, in any of its texts and any letter case.
type search []string

func searchOf(q *web.Query) search { return strings.Fields(strings.ToLower(q.Text("q"))) }

func (s search) finds(texts func() []string) bool {
	if len(s) == 0 {
		return true
	}
	all := strings.ToLower(strings.Join(texts(), " "))
	return !slices.ContainsFunc(s, func(word string) bool { return !strings.Contains(all, word) })
}

// screenful is a part of what a search has found in a list.
type screenful[T any] struct {
	Items  []T       `json:"items"`
	Offset int       `json:"offset"`
	Size   int       `json:"size"` // of a full one
	Found  int       `json:"found"`
	Total  int       `json:"total"`
	AsOf   time.Time `json:"as_of"`
}

// screenfulOf gives the last screenful for an offset past the end, since a list may shrink while it is being looked at.
func screenfulOf[From, To any](all []From, asOf time.Time, words search, offset int, texts func(From) []string, convert func(From) To) screenful[To] {
	found := all
	if len(words) > 0 {
		found = slices.DeleteFunc(slices.Clone(all), func(item From) bool { return !words.finds(func() []string { return texts(item) }) })
	}
	if offset >= len(found) {
		offset = max(0, len(found)-1) / pageSize * pageSize
	}
	return screenful[To]{shape.List(found[offset:min(len(found), offset+pageSize)], convert), offset, pageSize, len(found), len(all), asOf}
}
