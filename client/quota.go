package client

import (
	"context"

	"chubby/internal/wire"
)

// Usage is what is stored at and under a path.
type Usage struct {
	Path  string
	Nodes uint64 // files and directories
	Bytes uint64 // as a quota counts them
	Quota uint64 // the path's own; 0 for none
}

func usagesOf(answers ...*wire.Answer) (usages []Usage) {
	for _, answer := range answers {
		for _, u := range answer.GetUsages() {
			usages = append(usages, Usage{u.Path, u.Nodes, u.Bytes, u.QuotaBytes})
		}
	}
	return usages
}

// SetQuota limits what may be stored at and under a path, or with 0 lifts the limit. Past it, a change that would
// make the subtree grow gives ErrLimitExceeded. It needs admin permission for the path's parent.
func (s *Session) SetQuota(ctx context.Context, path string, bytes uint64) error {
	_, err := s.edit(ctx, &wire.Step{Kind: wire.Step_SET_QUOTA, Path: path, QuotaBytes: bytes}, "")
	return err
}

// Usage returns that of a path, which need not exist, and then that of each path above it that has a quota.
func (s *Session) Usage(ctx context.Context, path string) ([]Usage, error) {
	answer, err := s.query(ctx, &wire.Query{Kind: wire.Query_USAGE, Path: path})
	return usagesOf(answer), err
}

// UsageBelow returns the Usage of each directory in path that the principal may read, in order of name.
func (s *Session) UsageBelow(ctx context.Context, path string) ([]Usage, error) {
	pages, err := s.pages(ctx, func(last *wire.Answer) *wire.Query {
		return &wire.Query{Kind: wire.Query_USAGE, Path: path, Recursive: true, After: lastOf(last.GetUsages()).GetPath()}
	})
	return usagesOf(pages...), err
}
