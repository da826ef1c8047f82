package client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"chubby/internal/subtree"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

// tooLargePause is how long a follower waits after its tree was past a limit. Each try may fetch most of the tree.
const tooLargePause = 5 * time.Second

// FollowedTree is what a TreeFollower last knew of its subtree.
type FollowedTree struct {
	*Tree // empty, at revision 0, while nothing is at the path
	// Changed is set by Next alone. It has, in order, the path of each node that has been made, written or deleted
	// since FollowTree or the last Next returned. Those that Tree lacks were deleted, or may no longer be read.
	Changed []string
	Stale   bool  // the cell is out of reach, or the tree has not been read again since
	Err     error // why it could not be read again: the tree may have outgrown a limit, or the right to read it have gone
}

// TreeFollower keeps a copy of a subtree. The copy goes from one state that the subtree really had to a later one,
// so it never shows a part of a transaction. It skips states that come faster than it can take them. After the first
// read, a change costs its own size, whatever that of the tree.
type TreeFollower struct {
	following

	mu       sync.Mutex // guards the rest, and comes after a session's
	received *subtree.Copy
	before   map[string]*subtree.Node // for each path that differs from what the program last had: that node, or nil
	// seen has the paths that differed already at the first Get, and is nil until then. If such a file comes and goes
	// before Next, it has not changed since FollowTree, but a program that began with Get must still hear of it.
	seen map[string]*subtree.Node
	// glimpsed says that Get has shown a change which Next has yet to return. The program must hear of later ones even
	// if they undo that.
	glimpsed bool
	err      error
}

// FollowTree reads a subtree, which need not exist, and keeps the copy current. The limit is that of ReadTree.
func (s *Session) FollowTree(ctx context.Context, path string) (*TreeFollower, error) {
	return followTree(ctx, s, path)
}

// FollowTree is Session.FollowTree. The follower goes on from one session to the next.
func (c *Client) FollowTree(ctx context.Context, path string) (*TreeFollower, error) {
	return followTree(ctx, c, path)
}

func followTree(ctx context.Context, conn Conn, path string) (*TreeFollower, error) {
	path, invalid := wire.CleanPath(path)
	if invalid != nil {
		return nil, invalid
	}
	f := &TreeFollower{received: subtree.NewCopy(path)}
	if err := f.begin(ctx, conn, path, f); err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.before = map[string]*subtree.Node{}
	f.glimpsed = f.Pending() != nil // so that Next returns the first copy even if that is empty
	return f, nil
}

// Get returns the last known tree. It never waits for the cell, and copies nothing.
func (f *TreeFollower) Get() FollowedTree {
	stale := f.Stale()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.seen == nil {
		f.seen = maps.Clone(f.before)
	}
	f.glimpsed = f.glimpsed || len(f.before) > 0
	return FollowedTree{Tree: treeOf(f.received.Tree), Stale: stale, Err: f.err}
}

// Next is Follower.Next for a change to any node. A caller that has dealt with what the first Get returned,
// and with the Changed of each Next, has dealt with the latest tree. So has one that calls Get after each Next or Wait:
// for its sake Next also returns, with Changed empty, if all the changes that a Get has shown have been undone.
func (f *TreeFollower) Next(ctx context.Context) (FollowedTree, error) {
	for {
		if err := f.Wait(ctx); err != nil {
			return FollowedTree{}, err
		}
		if next, glimpsed := f.poll(); glimpsed || len(next.Changed) > 0 {
			return next, nil
		}
	}
}

// Poll is Next without the wait, so Changed may be empty. Use one or the other.
func (f *TreeFollower) Poll() FollowedTree {
	next, _ := f.poll()
	return next
}

func (f *TreeFollower) poll() (next FollowedTree, glimpsed bool) {
	stale := f.Stale()
	f.mu.Lock()
	next, changed := FollowedTree{Tree: treeOf(f.received.Tree), Stale: stale, Err: f.err}, f.before
	f.before, f.seen = map[string]*subtree.Node{}, map[string]*subtree.Node{}
	glimpsed, f.glimpsed = f.glimpsed, false
	f.mu.Unlock()
	next.Changed = slices.Sorted(maps.Keys(changed))
	return next, glimpsed
}

func (f *TreeFollower) start(ctx context.Context, s *Session) (*Watch, error) {
	f.mu.Lock()
	tooLarge := errors.Is(f.err, ErrLimitExceeded)
	f.mu.Unlock()
	if tooLarge {
		wait.Sleep(ctx, tooLargePause)
	}
	ctx, cancel := s.opts.bound(ctx)
	defer cancel()
	w, err := s.startWatch(ctx, &Watch{path: f.path, tree: f})
	if err == nil {
		if _, err = w.Next(ctx); err != nil { // its one event, which says that the first update has come
			w.Close()
		}
	}
	f.setErr(err)
	return w, err
}

func (f *TreeFollower) keepCurrent(w *Watch) {
	_, err := w.Next(f.ctx)
	f.setErr(err)
}

func (f *TreeFollower) setErr(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = err
}

// take is given each page of a watch, under the session's mutex. The watch's index is the revision that it has
// brought the copy to. So a new watch asks for the whole tree, as it must: the cell may have been restored.
func (f *TreeFollower) take(w *Watch, answer *wire.Answer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	diffs, done, err := f.received.Take(answer)
	if err != nil {
		w.session.conn.send(&wire.ClientMessage{Body: &wire.ClientMessage_Unwatch{Unwatch: w.id}})
		w.fail(err)
	}
	if !done {
		return
	}
	if w.index = f.received.Tree.Revision(); !w.copied {
		w.copied = true
		w.push(Event{Kind: Resync, Path: w.path})
	}
	f.err = nil
	f.caughtUpLocked(w, w.session.watches.outages, f.record(diffs))
}

// record adds an update to what Next will return, and reports whether there is anything. It needs the mutex.
func (f *TreeFollower) record(diffs []subtree.Diff) bool {
	if f.before == nil { // FollowTree has yet to return
		return false
	}
	for _, d := range diffs {
		old, differed := f.before[d.Path()]
		if !differed {
			old = d.Old
		}
		_, seen := f.seen[d.Path()]
		if f.before[d.Path()] = old; !seen && (old == d.New || old != nil && d.New != nil && old.Stat == d.New.Stat) {
			delete(f.before, d.Path())
		}
	}
	return len(f.before) > 0 || f.glimpsed && len(diffs) > 0
}
