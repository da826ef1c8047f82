package client

import (
	"context"
	"slices"
	"sync/atomic"

	"chubby/internal/wait"
	"chubby/internal/wire"
)

// following is what the kinds of follower have in common: a goroutine that keeps a watch going, and the news of
// a change.
type following struct {
	path    string
	watch   atomic.Pointer[Watch] // the last that brought the copy up to date, or nil
	changed chan struct{}         // has an element while Next has something to return
	ctx     context.Context       // ends with the follower
	stop    context.CancelCauseFunc

	copied    chan struct{} // closed once there is a first copy
	whyNoCopy atomic.Pointer[error]
}

// copier is the part that differs between the kinds of follower.
type copier interface {
	// start brings the copy up to date, and returns a watch for later changes.
	start(context.Context, *Session) (*Watch, error)
	// keepCurrent returns when the watch or a read has failed.
	keepCurrent(*Watch)
}

// begin makes the first copy, and then follows until the follower or conn is closed. A watch ends with its session,
// and when the principal loses the right to read, which it may get back.
func (f *following) begin(ctx context.Context, conn Conn, path string, c copier) error {
	path, invalid := wire.CleanPath(path)
	if invalid != nil {
		return invalid
	}
	f.path, f.changed, f.copied = path, make(chan struct{}, 1), make(chan struct{})
	first, err := conn.firstWatch(ctx, c.start)
	switch {
	case err == nil:
		select {
		case <-f.changed: // the first version is Get's
		default:
		}
		close(f.copied)
	case conn.startsOffline(err):
		f.whyNoCopy.Store(new(err))
	default:
		return err
	}
	f.ctx, f.stop = context.WithCancelCause(context.Background())
	go f.keepFollowing(conn, c, first)
	return nil
}

// keepFollowing takes a nil watch if there is no copy yet.
func (f *following) keepFollowing(conn Conn, c copier, first *Watch) {
	use := func(w *Watch) {
		defer w.Close()
		if !wait.IsClosed(f.copied) {
			wait.Wake(f.changed)
			close(f.copied)
		}
		c.keepCurrent(w)
	}
	if first != nil {
		use(first)
	}
	f.stop(persist(f.ctx, conn, func(s *Session) bool {
		w, err := c.start(f.ctx, s)
		if err != nil {
			f.whyNoCopy.Store(&err)
			return false
		}
		use(w)
		return true
	}))
}

// caughtUpLocked follows each update of the copy, which began after so many of the session's outages. The news of a
// change comes last, so that whoever hears it finds the copy current.
func (f *following) caughtUpLocked(w *Watch, outages uint64, changed bool) {
	w.outages = outages
	if f.watch.Store(w); changed {
		wait.Wake(f.changed)
	}
}

// reader reads a copy again, and reports whether it has changed.
type reader func(context.Context, *Session) (changed bool, err error)

// watchThenRead starts a copy that is read again after events. In the other order it could miss a change.
func (f *following) watchThenRead(ctx context.Context, s *Session, read reader) (*Watch, error) {
	w, err := s.startWatch(ctx, &Watch{path: f.path, rereads: true})
	if err != nil {
		return nil, err
	}
	if err := f.reread(ctx, w, read); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (f *following) reread(ctx context.Context, w *Watch, read reader) error {
	s := w.session
	s.mu.Lock()
	outages := s.watches.outages
	s.mu.Unlock()
	changed, err := read(ctx, s)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	f.caughtUpLocked(w, outages, changed)
	return nil
}

// readAfterEvents reads once for each burst of events that drain counts, until the watch or a read has failed.
func (f *following) readAfterEvents(w *Watch, read reader, kinds ...EventKind) {
	for {
		select {
		case <-w.Ready():
		case <-f.ctx.Done():
			return
		}
		if changed, err := w.drain(kinds...); err != nil || changed && f.reread(f.ctx, w, read) != nil {
			return
		}
	}
}

// drain takes all the events that have come. It reports whether any may mean a change of those kinds to the
// watch's own path. Without kinds, any event counts.
func (w *Watch) drain(kinds ...EventKind) (changed bool, err error) {
	for {
		event, ok, err := w.Poll()
		if !ok {
			return changed, err
		}
		changed = changed || kinds == nil || event.Kind == Resync || event.Path == w.path && slices.Contains(kinds, event.Kind)
	}
}

// Pending is nil once the follower has a value, which is from the start unless Options.StartOffline is set. Until
// then it is an ErrUnavailable that says why, and Get gives an empty value that is stale.
func (f *following) Pending() error {
	if wait.IsClosed(f.copied) {
		return nil
	}
	return wire.Errorf(wire.Code_UNAVAILABLE, "the follower of %q has no value yet, and keeps trying: %v", f.path, *f.whyNoCopy.Load())
}

// Stale reports whether the copy may be out of date. Call it before loading the copy, as Get does. Otherwise an old
// copy could be paired with a new session.
func (f *following) Stale() bool {
	w := f.watch.Load()
	if w == nil {
		return true
	}
	s := w.session
	s.mu.Lock()
	defer s.mu.Unlock()
	return w.err != nil || w.outages != s.watches.outages || s.outOfReachLocked()
}

func (s *Session) outOfReachLocked() bool {
	return s.status.ended() || s.conn.searching() || s.lease.left() <= 0
}

// Wait is Next without the value, for a caller that then uses Get, or a tree's Poll.
func (f *following) Wait(ctx context.Context) error {
	if err := f.await(ctx, f.copied); err != nil {
		return err
	}
	return f.await(ctx, f.changed)
}

func (f *following) await(ctx context.Context, news <-chan struct{}) error {
	select {
	case <-news: // even if the context has ended, so that a caller can look without waiting
		return nil
	default:
	}
	select {
	case <-news:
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

// followingValue is a follower whose copy is one value, which each change replaces.
type followingValue[V interface{ withStale(bool) V }] struct {
	following
	last atomic.Pointer[V]
}

func (f *followingValue[V]) begin(ctx context.Context, conn Conn, path string, c copier) error {
	f.last.Store(new(V))
	return f.following.begin(ctx, conn, path, c)
}

// Get returns the last known value. It never waits for the cell.
func (f *followingValue[V]) Get() V {
	stale := f.Stale()
	return (*f.last.Load()).withStale(stale)
}

// Next waits until the value has changed since the follower began or the last Next returned, and then returns what Get
// would. It ends with the context, the follower, or the Session or Client that made it.
func (f *followingValue[V]) Next(ctx context.Context) (V, error) {
	if err := f.Wait(ctx); err != nil {
		return *new(V), err
	}
	return f.Get(), nil
}
