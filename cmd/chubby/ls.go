package main

import (
	"context"
	"errors"
	"path"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/shape"
	"chubby/internal/wire"
)

func init() { register(newLsCommand) }

// listing gathers entries, parents first.
type listing struct {
	recursive bool
	long      bool
	entries   []shape.Entry
	denied    error // for the directories that were left out
}

func newLsCommand() *cobra.Command {
	l := listing{entries: []shape.Entry{}}
	cmd := &cobra.Command{
		Use:     "ls [PATH]",
		GroupID: groupFiles,
		Short:   "List a directory",
		Long:    "List a directory. The names of directories end in a slash; with -R, whole paths are shown.",
		Example: `  chubby ls -l /app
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
			l.entries = []shape.Entry{{Name: path.Base(root), Path: root}}
		} else if err := l.add(ctx, s, root); err != nil {
			return err
		}
		if l.long {
			if err := shape.AddStats(ctx, s, l.entries); err != nil {
				return err
			}
		}
		return errors.Join(show(cmd, l.entries, l.fill), l.denied)
	})
	cmd.Flags().BoolVarP(&l.recursive, "recursive", "R", false, "list everything below it")
	cmd.Flags().BoolVarP(&l.long, "long", "l", false, "also show the type, the size, and who last wrote each node and when")
	return jsonFlag(cmd)
}

func (l *listing) add(ctx context.Context, s *client.Session, dir string) error {
	entries, err := s.Entries(ctx, dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		child := wire.Join(dir, entry.Name)
		l.entries = append(l.entries, shape.Entry{Name: entry.Name, Path: child, IsDir: entry.IsDir})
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
	if l.long {
		t.heading("TYPE", "SIZE", "GENERATION", "MODIFIED", "BY", "NAME")
	}
	for _, entry := range l.entries {
		name := entry.Name
		if l.recursive {
			name = entry.Path
		}
		switch name, stat := shownPath(name, entry.IsDir), entry.Stat; {
		case !l.long:
			t.row(name)
		case stat == nil:
			t.row("", "", "", "", "", name)
		default:
			kind, modified := strings.TrimSuffix(nodeType(client.Stat(*stat)), " file"), ""
			if !stat.Modified.IsZero() {
				modified = stat.Modified.Format(time.RFC3339)
			}
			t.row(kind, stat.Size, stat.Generation, modified, stat.ModifiedBy, name)
		}
	}
}

// shownPath marks a directory with a slash.
func shownPath(path string, isDir bool) string {
	if isDir && path != "/" {
		return path + "/"
	}
	return path
}
