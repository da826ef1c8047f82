package client

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"chubby/internal/wait"
)

// followRetry paces a follower whose watch or read failed.
const followRetry = 250 * time.Millisecond

// Followed is what a Follower last knew of its file.
type Followed struct {
	Data   []byte // shared: do not change it
	Stat   Stat
	Exists bool
	Stale  bool // the cell is out of reach, or the file could not be read again
}

// Follower keeps a copy of one file, for programs that must go on through an outage.
// The copy trails a change by the time that its event and one read take.
type Follower struct {
	session *Session
	path    string
	last    atomic.Pointer[Followed]
	stop    context.CancelFunc
}

// Follow reads a file, which need not exist, and keeps the copy current.
func (s *Session) Follow(ctx context.Context, path string) (*Follower, error) {
	w, err := s.Watch(ctx, path, false)
	if err != nil {
		return nil, err
	}
	f := &Follower{session: s, path: w.path}
	if err := f.refresh(ctx); err != nil {
		w.Close()
		return nil, err
	}
	ctx, f.stop = context.WithCancel(context.Background())
	go f.run(ctx, w)
	return f, nil
}

// Get returns the last known contents. It never blocks.
func (f *Follower) Get() Followed {
	last, s := *f.last.Load(), f.session
	s.mu.Lock()
	defer s.mu.Unlock()
	last.Stale = last.Stale || s.status.ended() || s.conn.searching() || s.lease.left() <= 0
	return last
}

// Close stops following.
func (f *Follower) Close() { f.stop() }

// run follows until the follower or its session is closed. A watch ends when the principal loses the
// right to read, which it may get back.
func (f *Follower) run(ctx context.Context, w *Watch) {
	for {
		if w != nil {
			f.keepCurrent(ctx, w)
		}
		f.markStale()
		if wait.SleepOrWake(ctx, followRetry, f.session.Done()); ctx.Err() != nil || f.session.Err() != nil {
			return
		}
		if w, _ = f.session.Watch(ctx, f.path, false); w != nil && f.refresh(ctx) != nil {
			w.Close()
			w = nil
		}
	}
}

// keepCurrent reads the file again after each event, until that or the watch fails.
func (f *Follower) keepCurrent(ctx context.Context, w *Watch) {
	defer w.Close()
	for {
		if _, err := w.Next(ctx); err != nil || f.refresh(ctx) != nil {
			return
		}
	}
}

func (f *Follower) refresh(ctx context.Context) error {
	data, stat, err := f.session.Read(ctx, f.path)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	f.last.Store(&Followed{Data: data, Stat: stat, Exists: err == nil})
	return nil
}

func (f *Follower) markStale() {
	last := *f.last.Load()
	last.Stale = true
	f.last.Store(&last)
}
