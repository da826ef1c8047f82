package ui

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"chubby/client"
	"chubby/gateway/web"
	"chubby/internal/shape"
	"chubby/internal/wire"
)

const (
	maxShownBytes = 64 << 10
	// A search lists no further directory once it has seen so many names, or bytes of paths.
	maxSearchedNames = 500_000
	maxSearchedBytes = 64 << 20
)

type treeView struct {
	Path  string       `json:"path"`
	Stat  shape.Stat   `json:"stat"`
	Rule  *shape.Rule  `json:"rule"`  // that governs it
	Rules []shape.Rule `json:"rules"` // the first few below it
	Usage *usage       `json:"usage"`

	shape.Contents                         // of a file: the beginning
	Cut            bool                    `json:"cut"`     // the file is longer, or the search stopped early
	Entries        *screenful[shape.Entry] `json:"entries"` // of a directory, or all that a search found below it
}

type usage struct {
	Nodes uint64 `json:"nodes"`
	Bytes uint64 `json:"bytes"`
	Quota uint64 `json:"quota"`
}

func (s *Server) tree(ctx context.Context, q *web.Query) (any, error) {
	view, words, offset := &treeView{Path: cmp.Or(q.Path("path"), "/")}, searchOf(q), q.Count("offset")
	session, err := s.cell.Session(ctx)
	if err = cmp.Or(q.Err, err); err != nil {
		return nil, err
	}
	stat, err := session.Stat(ctx, view.Path)
	if err != nil {
		return nil, err
	}
	view.Stat = shape.StatOf(stat)
	s.addRules(ctx, session, view)
	if stat.IsDir {
		return view, s.addEntries(ctx, session, view, words, offset)
	}
	return view, view.addContents(ctx, session)
}

// addRules leaves out what a cell of version 1 lacks, or this principal may not see.
func (s *Server) addRules(ctx context.Context, session *client.Session, view *treeView) {
	if rule, err := session.Rule(ctx, view.Path); err == nil {
		view.Rule = new(shape.RuleOf(rule))
	}
	if !view.Stat.IsDir {
		return
	}
	if used, err := session.Usage(ctx, view.Path); err == nil && len(used) > 0 {
		view.Usage = &usage{used[0].Nodes, used[0].Bytes, used[0].Quota}
	}
	rules, _, _ := listed(ctx, s, "rules "+view.Path, func(ctx context.Context, s *client.Session) ([]client.Rule, error) { return s.Rules(ctx, view.Path) })
	if len(rules) > 0 && rules[0].Path == view.Path {
		rules = rules[1:]
	}
	view.Rules = shape.List(rules[:min(len(rules), pageSize)], shape.RuleOf)
}

func (view *treeView) addContents(ctx context.Context, session *client.Session) error {
	data, stat, err := session.Read(ctx, view.Path)
	if view.Cut = len(data) > maxShownBytes; view.Cut {
		end := maxShownBytes
		for end > maxShownBytes-utf8.UTFMax && !utf8.RuneStart(data[end]) {
			end--
		}
		data = data[:end]
	}
	view.Stat, view.Contents = shape.StatOf(stat), shape.ContentsOf(data)
	return err
}

// name is a node as the lists keep it.
type name struct {
	path  string
	isDir bool
}

func (s *Server) addEntries(ctx context.Context, session *client.Session, view *treeView, words search, offset int) error {
	key, fetch := "entries ", namesIn
	if len(words) > 0 {
		key, fetch = "all ", namesBelow
	}
	names, asOf, err := listed(ctx, s, key+view.Path, func(ctx context.Context, s *client.Session) ([]name, error) { return fetch(ctx, s, view.Path) })
	if err != nil {
		return err
	}
	relative := func(n name) string { return strings.TrimPrefix(n.path[len(view.Path):], "/") }
	view.Cut = len(words) > 0 && tooMany(len(names), bytesOf(names))
	view.Entries = new(screenfulOf(names, asOf, words, offset,
		func(n name) []string { return []string{n.path} },
		func(n name) shape.Entry { return shape.Entry{Name: relative(n), Path: n.path, IsDir: n.isDir} }))
	return shape.AddStats(ctx, session, view.Entries.Items)
}

// namesIn puts directories first.
func namesIn(ctx context.Context, s *client.Session, dir string) ([]name, error) {
	entries, err := s.Entries(ctx, dir)
	names := make([]name, 0, len(entries))
	for _, dirs := range []bool{true, false} {
		for _, e := range entries {
			if e.IsDir == dirs {
				names = append(names, name{wire.Join(dir, e.Name), dirs})
			}
		}
	}
	return names, err
}

func tooMany(names, bytes int) bool { return names >= maxSearchedNames || bytes >= maxSearchedBytes }

func bytesOf(names []name) (total int) {
	for _, n := range names {
		total += len(n.path)
	}
	return total
}

// namesBelow lists a level at a time. ReadTree would also fetch every file's contents.
func namesBelow(ctx context.Context, s *client.Session, root string) ([]name, error) {
	var mu sync.Mutex // guards all, next and bytes
	var all []name
	var bytes int
	for level := []string{root}; len(level) > 0; {
		var next []string
		calls, ctx := errgroup.WithContext(ctx)
		calls.SetLimit(wire.QueryWindow / 4) // the views that are open meanwhile need the rest
		for _, dir := range level {
			calls.Go(func() error {
				mu.Lock()
				full := tooMany(len(all), bytes)
				mu.Unlock()
				if full {
					return nil
				}
				names, err := namesIn(ctx, s, dir)
				mu.Lock()
				defer mu.Unlock()
				all, bytes = append(all, names...), bytes+bytesOf(names)
				for _, n := range names {
					if n.isDir {
						next = append(next, n.path)
					}
				}
				if errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrPermissionDenied) || errors.Is(err, client.ErrInvalidArgument) {
					return nil // it has gone, is closed to this principal, or has become a file
				}
				return err
			})
		}
		if err := calls.Wait(); err != nil {
			return nil, err
		}
		level = next
	}
	slices.SortFunc(all, func(a, b name) int { return strings.Compare(a.path, b.path) })
	return all, nil
}
