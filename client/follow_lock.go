package client

import (
	"bytes"
	"context"
	"slices"
	"sync/atomic"

	"chubby/internal/wait"
)

// FollowedLock is what a LockFollower last knew of its lock.
type FollowedLock struct {
	Holders []Request // those that stand, in order of grant; shared: do not change it
	Stale   bool      // the cell is out of reach, or the holders could not be read again
}

// LockFollower keeps a copy of who holds a lock, and of their notes. It is how a primary's clients find it.
type LockFollower struct {
	following
	last atomic.Pointer[[]Request]
}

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
	f.last.Store(new([]Request))
	if err := f.begin(ctx, conn, path, f); err != nil {
		return nil, err
	}
	return f, nil
}

// Get returns the last known holders. It never blocks.
func (f *LockFollower) Get() FollowedLock {
	stale := f.Stale()
	return FollowedLock{*f.last.Load(), stale}
}

// Next is Follower.Next for a change of the holders or their notes.
func (f *LockFollower) Next(ctx context.Context) (FollowedLock, error) {
	if err := f.Wait(ctx); err != nil {
		return FollowedLock{}, err
	}
	return f.Get(), nil
}

func (f *LockFollower) start(ctx context.Context, s *Session) (*Watch, error) {
	return f.watchThenRead(ctx, s, f.read)
}

func (f *LockFollower) keepCurrent(w *Watch) { f.readAfterEvents(w, f.read, LockChanged) }

func (f *LockFollower) read(ctx context.Context, s *Session) error {
	holders, err := s.Holders(ctx, f.path)
	if err != nil {
		return err
	}
	holders = slices.DeleteFunc(holders, func(r Request) bool { return r.Broken })
	same := func(a, b Request) bool { return a.Token == b.Token && bytes.Equal(a.Note, b.Note) }
	if !slices.EqualFunc(holders, *f.last.Load(), same) {
		f.last.Store(&holders)
		wait.Wake(f.changed)
	}
	return nil
}
