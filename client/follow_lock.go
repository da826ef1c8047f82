package client

import (
	"bytes"
	"context"
	"slices"
)

// FollowedLock is what a LockFollower last knew of its lock.
type FollowedLock struct {
	Holders []Request // those that stand, in order of grant; shared: do not change it
	Stale   bool      // the cell is out of reach, or the holders have not been read again since
}

//nolint:unused // followingValue calls it
func (l FollowedLock) withStale(stale bool) FollowedLock { return FollowedLock{l.Holders, stale} }

// LockFollower keeps a copy of who holds a lock, and of their notes. It is how a primary's clients find it.
type LockFollower struct{ followingValue[FollowedLock] }

// FollowLock reads who holds the lock at path, and keeps the copy current.
func (s *Session) FollowLock(ctx context.Context, path string) (*LockFollower, error) {
	return followLock(ctx, s, path)
}

// FollowLock is Session.FollowLock. The follower goes on from one session to the next.
func (c *Client) FollowLock(ctx context.Context, path string) (*LockFollower, error) {
	return followLock(ctx, c, path)
}

func followLock(ctx context.Context, conn Conn, path string) (*LockFollower, error) {
	f := &LockFollower{}
	if err := f.begin(ctx, conn, path, f); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *LockFollower) start(ctx context.Context, s *Session) (*Watch, error) {
	return f.watchThenRead(ctx, s, f.read)
}

func (f *LockFollower) keepCurrent(w *Watch) { f.readAfterEvents(w, f.read, LockChanged) }

func (f *LockFollower) read(ctx context.Context, s *Session) (changed bool, err error) {
	holders, err := s.Holders(ctx, f.path)
	if err != nil {
		return false, err
	}
	holders = slices.DeleteFunc(holders, func(r Request) bool { return r.Broken })
	same := func(a, b Request) bool { return a.Token == b.Token && bytes.Equal(a.Note, b.Note) }
	if changed = !slices.EqualFunc(holders, f.last.Load().Holders, same); changed {
		f.last.Store(&FollowedLock{Holders: holders})
	}
	return changed, nil
}
