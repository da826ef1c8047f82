package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"chubby/client"
	"chubby/internal/proctree"
	"chubby/internal/transfer"
)

// The pauses before a version that has failed is tried again.
const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = 30 * time.Second
)

// Sync keeps a Folder equal to a directory of the cell. One goroutine writes the versions and runs the hooks, so the
// folder stands still while a hook runs, and versions that come meanwhile are passed over for the newest.
type Sync struct {
	Path        string
	Folder      *Folder
	Check, Exec proctree.Hook
	// Report tells of an event. It must not block.
	Report func(kind, message string)

	executed *Version // the last for which Exec has succeeded
	revision uint64   // of the folder's current version
}

// Once brings the folder up to date. The directory must exist.
func (s *Sync) Once(ctx context.Context, session *client.Session) error {
	read, err := session.ReadTree(ctx, s.Path)
	if err != nil {
		return err
	}
	return errors.Join(s.apply(ctx, read), s.Folder.Prune())
}

// Follow applies each version, until the context or the follower ends.
func (s *Sync) Follow(ctx context.Context, follower *client.TreeFollower) error {
	if _, err := transfer.FromCell(follower.Get().Tree); err != nil { // a mistake in the path, and not a bad version
		return err
	}
	for retry := firstRetry; ; {
		read := follower.Get().Tree
		err := s.apply(ctx, read)
		if ctx.Err() == nil {
			err = errors.Join(err, s.Folder.Prepare(), s.Folder.StartPruning())
		}
		if err == nil || ctx.Err() != nil {
			retry, err = firstRetry, s.awaitChange(ctx, follower)
		} else {
			s.Report("error", fmt.Sprintf("revision %d of %s: %v; trying again in %v", read.Revision, s.Path, err, retry))
			if err = nextWithin(ctx, follower, retry); errors.Is(err, client.ErrTimeout) {
				retry, err = min(2*retry, lastRetry), nil
			} else {
				retry = firstRetry
			}
		}
		if err != nil {
			return err
		}
	}
}

// awaitChange meanwhile removes old versions, and tells if the directory can no longer be read.
func (s *Sync) awaitChange(ctx context.Context, follower *client.TreeFollower) error {
	for told := false; ; {
		if err := nextWithin(ctx, follower, keepFor); !errors.Is(err, client.ErrTimeout) {
			return err
		}
		err := cmp.Or(follower.Get().Err, s.Folder.StartPruning())
		if err != nil && !told {
			s.Report("error", fmt.Sprintf("keeping the last version of %s: %v", s.Path, err))
		}
		told = err != nil
	}
}

func nextWithin(ctx context.Context, follower *client.TreeFollower, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := follower.Next(ctx)
	return err
}

// apply does whatever is still to do for a version. If that is refused, Exec may still be owed for the one that is live.
func (s *Sync) apply(ctx context.Context, read *client.Tree) error {
	err := s.publish(ctx, read)
	if current := s.Folder.Current(); current != nil && s.executed != current {
		if failed := runOn(ctx, s.Exec, current, s.revision); failed != nil {
			return errors.Join(err, failed)
		}
		s.executed = current
	}
	return err
}

func runOn(ctx context.Context, hook proctree.Hook, v *Version, revision uint64) error {
	return hook.With("CHUBBY_DIR="+v.Dir, "CHUBBY_REVISION="+strconv.FormatUint(revision, 10)).Run(ctx)
}

func (s *Sync) publish(ctx context.Context, read *client.Tree) error {
	tree, err := transfer.FromCell(read)
	if err != nil {
		return err
	}
	what := fmt.Sprintf("revision %d of %s is live", read.Revision, s.Path)
	if tree == nil {
		tree, what = transfer.New(), s.Path+" does not exist, so the folder is empty"
	}
	if !s.Folder.Current().Has(tree) {
		if err := s.Folder.Update(tree, func(v *Version) error { return runOn(ctx, s.Check, v, read.Revision) }); err != nil {
			return err
		}
		s.Report("synced", what)
	}
	s.revision = read.Revision
	return nil
}
