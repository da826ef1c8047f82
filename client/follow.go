package client

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"chubby/internal/wait"
	"chubby/internal/wire"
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

// Follower keeps a copy of one file, for programs that must go on through an outage. The cell sends it each
// new version, or only the latest if they come faster than it can take them.
type Follower struct {
	session *Session
	path    string
	last    atomic.Pointer[Followed]
	changed chan struct{}   // has an element while Next has something to return
	ctx     context.Context // ends with the follower
	stop    context.CancelCauseFunc
}

// Follow reads a file, which need not exist, and keeps the copy current.
func (s *Session) Follow(ctx context.Context, path string) (*Follower, error) {
	path, invalid := wire.CleanPath(path)
	if invalid != nil {
		return nil, invalid
	}
	f := &Follower{session: s, path: path, changed: make(chan struct{}, 1)}
	f.last.Store(&Followed{})
	w, err := f.start(ctx)
	if err != nil {
		return nil, err
	}
	select {
	case <-f.changed: // the first version is Get's
	default:
	}
	f.ctx, f.stop = context.WithCancelCause(context.Background())
	go f.run(w)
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

// Next waits until the file has changed since Follow or the last Next returned, and then returns what Get would.
// It ends with the context, the follower or the session.
func (f *Follower) Next(ctx context.Context) (Followed, error) {
	select {
	case <-f.changed:
		return f.Get(), nil
	case <-f.ctx.Done():
		return Followed{}, context.Cause(f.ctx)
	case <-ctx.Done():
		return Followed{}, interrupted(ctx)
	}
}

// Close stops following.
func (f *Follower) Close() {
	f.stop(wire.Errorf(wire.Code_CLOSED, "the follower of %q is closed", f.path))
}

// start returns a watch that keeps the copy current. A cell of version 1 cannot send the file, so there the
// watch is an ordinary one, and the follower reads the file after each event.
func (f *Follower) start(ctx context.Context) (*Watch, error) {
	s := f.session
	s.mu.Lock()
	maySendFiles := s.conn.newestVersion >= wire.CellVersion2
	s.mu.Unlock()
	if maySendFiles {
		if w, err := s.startWatch(ctx, &Watch{path: f.path, follower: f}); wire.CodeOf(err) != wire.Code_INVALID_ARGUMENT {
			return w, err
		}
	}
	w, err := s.Watch(ctx, f.path, false)
	if err != nil {
		return nil, err
	}
	if err := f.read(ctx); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// run follows until the follower or its session is closed. A watch ends when the principal loses the
// right to read, which it may get back.
func (f *Follower) run(w *Watch) {
	for s := f.session; f.ctx.Err() == nil; w, _ = f.start(f.ctx) {
		if w != nil {
			f.keepCurrent(w)
		}
		last := *f.last.Load()
		last.Stale = true
		f.last.Store(&last)
		if wait.SleepOrWake(f.ctx, followRetry, s.Done()); s.Err() != nil {
			f.stop(s.Err())
		}
	}
}

// keepCurrent returns when the watch or a read has failed. A watch that is sent the file has no events.
func (f *Follower) keepCurrent(w *Watch) {
	defer w.Close()
	for {
		if _, err := w.Next(f.ctx); err != nil || f.read(f.ctx) != nil {
			return
		}
	}
}

func (f *Follower) read(ctx context.Context) error {
	answer, err := f.session.fetch(ctx, wire.Query_READ, f.path)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	f.take(answer)
	return nil
}

// take is given the file, without its data if the follower has that version, or without a stat if it is missing.
func (f *Follower) take(answer *wire.Answer) {
	next, last := &Followed{Data: answer.Data, Stat: statOf(answer.Stat), Exists: answer.Stat != nil}, f.last.Load()
	unchanged := next.Stat.revision() == last.Stat.revision()
	if unchanged {
		next.Data = last.Data
	}
	if f.last.Store(next); !unchanged {
		wait.Wake(f.changed)
	}
}
