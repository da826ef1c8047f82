package dns

import (
	"context"
	"errors"
	"fmt"
	"time"

	"chubby/client"
)

// lookInterval is how often the file tracker looks whether its copy has gone stale, since a follower wakes nobody for that.
const lookInterval = 100 * time.Millisecond

// fileTracker keeps the zone's files equal to a followed tree.
type fileTracker struct {
	zone     *zone
	follower *client.TreeFollower
	report   Report

	skipped        map[string]bool // the files that have been reported, until they go or hold an address
	stale, missing bool            // as last reported
	fault          error           // why the tree cannot be read, until it can again
}

// load enters the whole tree.
func (t *fileTracker) load() {
	tree := t.follower.Poll()
	tree.Changed = nil
	for n := range tree.All() {
		tree.Changed = append(tree.Changed, n.Path)
	}
	t.skipped = map[string]bool{}
	t.apply(tree)
}

func (t *fileTracker) run(ctx context.Context) {
	for ctx.Err() == nil {
		briefly, cancel := context.WithTimeout(ctx, lookInterval)
		err := t.follower.Wait(briefly)
		cancel()
		if err != nil && !errors.Is(err, client.ErrTimeout) {
			return
		}
		t.apply(t.follower.Poll())
	}
}

func (t *fileTracker) apply(tree client.FollowedTree) {
	t.noteState(tree)
	z := t.zone
	z.mu.Lock()
	defer z.mu.Unlock()
	z.hasFiles, z.serial = t.fault == nil, uint32(tree.Revision)
	for _, path := range tree.Changed {
		n, exists := tree.Get(path)
		if !exists {
			z.removeFile(path)
			delete(t.skipped, path)
			continue
		}
		e, usable := parseEndpoint(n.Data)
		switch served := z.setFile(path, e, usable); {
		case served || n.Stat.IsDir:
			delete(t.skipped, path)
		case t.skipped[path]:
		case usable:
			t.skip(path, "DNS cannot carry its name or its directory's")
		default: // the contents are left out, since they may be a secret
			t.skip(path, "it does not hold HOST[:PORT]")
		}
	}
}

func (t *fileTracker) skip(path, why string) {
	t.skipped[path] = true
	t.report("skipped", fmt.Sprintf("skipping %s: %s", path, why))
}

// noteState tells an outage, which ends by itself, from a fault that could leave the copy behind for ever.
func (t *fileTracker) noteState(tree client.FollowedTree) {
	root := t.zone.root
	lasting := errors.Is(tree.Err, client.ErrPermissionDenied) || errors.Is(tree.Err, client.ErrLimitExceeded)
	switch {
	case lasting && t.fault == nil:
		t.fault, t.stale = tree.Err, true
		t.report("error", fmt.Sprintf("answering SERVFAIL until %s can be read again: %v", root, tree.Err))
	case tree.Stale && !t.stale:
		t.stale = true
		t.report("stale", "the cell is out of reach; answering from the files as they last were, and for no lock")
	case !tree.Stale && !lasting && t.stale:
		t.fault, t.stale = nil, false
		t.report("current", "answering from the cell's present files again")
	}
	if missing := tree.Len() == 0; missing != t.missing {
		if t.missing = missing; missing {
			t.report("missing", root+" does not exist; its files will be served when it does")
		}
	}
}
