package main

import (
	"context"
	"errors"
	"path"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/wire"
)

func init() { register(newLsCommand) }

type entryResult struct {
	Name  string `json:"name"`
	Path  string `json:"path"`
	IsDir bool   `json:"is_dir"`
}

// listing gathers entries, parents first.
type listing struct {
	recursive bool
	entries   []entryResult
	denied    error // for the directories that were left out
}

func newLsCommand() *cobra.Command {
	l := listing{entries: []entryResult{}}
	cmd := &cobra.Command{
		Use:     "ls [PATH]",
		GroupID: groupFiles,
		Short:   "List a directory",
		Long:    "List a directory. The names of directories end in a slash; with -R, whole paths are shown.",
		Example: `  chubby ls /app
  chubby ls -R --json /`,
		Args:              arguments(0, 1),
		ValidArgsFunction: completePath,
	}
	cmd.RunE = onPath(func(ctx context.Context, s *client.Session, root string) error {
		stat, err := s.Stat(ctx, root)
		if err != nil {
			return err
		}
		if !stat.IsDir {
			l.entries = []entryResult{{Name: path.Base(root), Path: root}}
		} else if err := l.add(ctx, s, root); err != nil {
			return err
		}
		return errors.Join(show(cmd, l.entries, l.fill), l.denied)
	})
	cmd.Flags().BoolVarP(&l.recursive, "recursive", "R", false, "list everything below it")
	return jsonFlag(cmd)
}

func (l *listing) add(ctx context.Context, s *client.Session, dir string) error {
	entries, err := s.Entries(ctx, dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		child := wire.Join(dir, entry.Name)
		l.entries = append(l.entries, entryResult{entry.Name, child, entry.IsDir})
		if !l.recursive || !entry.IsDir {
			continue
		}
		if err := l.add(ctx, s, child); errors.Is(err, client.ErrPermissionDenied) {
			l.denied = errors.Join(l.denied, err)
		} else if err != nil && !errors.Is(err, client.ErrNotFound) { // it may be deleted meanwhile
			return err
		}
	}
	return nil
}

func (l *listing) fill(t *table) {
	for _, entry := range l.entries {
		name := entry.Name
		if l.recursive {
			name = entry.Path
		}
		if entry.IsDir {
			name += "/"
		}
		t.row(name)
	}
}
