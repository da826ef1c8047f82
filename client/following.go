package client

import (
	"context"
	"sync/atomic"

	"chubby/internal/wire"
)

// following is what the kinds of follower have in common: a goroutine that keeps a watch going, and the news of
// a change.
type following struct {
	path    string
	session atomic.Pointer[Session] // whose watch keeps the copy current; nil while there is no watch
	changed chan struct{}           // has an element while Next has something to return
	ctx     context.Context         // ends with the follower
	stop    context.CancelCauseFunc
}

// copier is the part that differs between the kinds of follower.
type copier interface {
	// start brings the copy up to date, and returns a watch for later changes.
	start(context.Context, *Session) (*Watch, error)
	// keepCurrent returns when the watch or a read has failed.
	keepCurrent(*Watch)
}

// begin makes the first copy in s, and then follows until the follower or conn is closed. A watch ends with its
// session, and when the principal loses the right to read, which it may get back.
func (f *following) begin(ctx context.Context, conn Conn, s *Session, path string, c copier) error {
	path, invalid := wire.CleanPath(path)
	if invalid != nil {
		return invalid
	}
	f.path, f.changed = path, make(chan struct{}, 1)
	first, err := c.start(ctx, s)
	if err != nil {
		return err
	}
	select {
	case <-f.changed: // the first version is Get's
	default:
	}
	f.ctx, f.stop = context.WithCancelCause(context.Background())
	f.session.Store(s)
	use := func(w *Watch) {
		defer w.Close()
		f.session.Store(w.session)
		c.keepCurrent(w)
		f.session.Store(nil)
	}
	go func() {
		use(first)
		f.stop(persist(f.ctx, conn, func(s *Session) bool {
			w, err := c.start(f.ctx, s)
			if err == nil {
				use(w)
			}
			return err == nil
		}))
	}()
	return nil
}

// stale must be called before the copy is loaded. Otherwise an old copy could be paired with a new session.
func (f *following) stale() bool {
	s := f.session.Load()
	return s == nil || s.outOfReach()
}

func (s *Session) outOfReach() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status.ended() || s.conn.searching() || s.lease.left() <= 0
}

// Wait is Next without the value, for a caller that then uses Get, or a tree's Poll.
func (f *following) Wait(ctx context.Context) error {
	select {
	case <-f.changed: // even if the context has ended, so that a caller can look without waiting
		return nil
	default:
	}
	select {
	case <-f.changed:
		return nil
	case <-f.ctx.Done():
		return context.Cause(f.ctx)
	case <-ctx.Done():
		return interrupted(ctx)
	}
}

// Close stops following.
func (f *following) Close() {
	f.stop(wire.Errorf(wire.Code_CLOSED, "the follower of %q is closed", f.path))
}
