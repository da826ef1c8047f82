package client

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"chubby/internal/wait"
	"chubby/internal/wire"
)

// Registration is an ephemeral file that comes back whenever it has gone.
//
// If another session has put a file in its place, it waits for that one to go. Otherwise two programs that were
// given the same name would keep replacing each other's file.
type Registration struct {
	conn   Conn
	path   string
	ctx    context.Context // ends with the registration
	stop   context.CancelCauseFunc
	done   chan struct{}           // closed when its goroutine has returned
	wake   chan struct{}           // for that goroutine, after a Set
	listed atomic.Pointer[Session] // whose file is there, as far as is known; or nil

	mu      sync.Mutex // guards pending
	pending *newValue  // the last that was set, until the cell has taken or refused it

	// Only the goroutine uses these, until it is done.
	data []byte  // the last value that the cell took
	file *Handle // the last that it created, or nil
}

// newValue is the work of one Set, or of several of which only the last value counts.
type newValue struct {
	data    []byte
	waiting []chan<- error
}

// Register creates an ephemeral file and keeps it there while the session lasts. It replaces an ephemeral file,
// such as that of an earlier run of the program, but gives ErrAlreadyExists for any other node.
func (s *Session) Register(ctx context.Context, path string, data []byte) (*Registration, error) {
	return register(ctx, s, path, data)
}

// Register is Session.Register. The file comes back in each new session.
func (c *Client) Register(ctx context.Context, path string, data []byte) (*Registration, error) {
	return register(ctx, c, path, data)
}

func register(ctx context.Context, conn Conn, path string, data []byte) (*Registration, error) {
	path, invalid := wire.CleanPath(path)
	if invalid != nil {
		return nil, invalid
	}
	r := &Registration{conn: conn, path: path, data: bytes.Clone(data), done: make(chan struct{}), wake: make(chan struct{}, 1)}
	if err := r.validate(data); err != nil {
		return nil, err
	}
	first, err := conn.firstWatch(ctx, r.start)
	if err != nil && !conn.startsOffline(err) {
		return nil, err
	}
	r.ctx, r.stop = context.WithCancelCause(context.Background())
	go func() {
		defer close(r.done)
		if first != nil {
			r.keep(first)
		}
		r.stop(persist(r.ctx, conn, func(s *Session) bool {
			w, err := s.Watch(r.ctx, r.path, false)
			if err != nil {
				r.settle(r.pendingValue(), err)
				return false
			}
			wait.Wake(r.wake)
			return r.keep(w)
		}))
	}()
	return r, nil
}

// start creates the file, and returns a watch that tells when it has gone.
func (r *Registration) start(ctx context.Context, s *Session) (*Watch, error) {
	w, err := s.Watch(ctx, r.path, false)
	if err != nil {
		return nil, err
	}
	if err := r.put(ctx, s, r.data); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (r *Registration) validate(data []byte) *wire.Error {
	edit := &wire.Edit{Steps: []*wire.Step{{Kind: wire.Step_WRITE, Path: r.path, Data: data}}}
	return (&wire.Command{Op: &wire.Command_Edit{Edit: edit}}).Validate()
}

// Path returns the file's path.
func (r *Registration) Path() string { return r.path }

// Listed reports whether the file is there, as far as is known. It is false while the cell is out of reach.
func (r *Registration) Listed() bool {
	s := r.listed.Load()
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.outOfReachLocked()
}

// Set changes the file's contents, and waits until the cell has them. After a transient error or a cancel, or
// ErrAlreadyExists while another's file is in the way, they are still written as soon as that can be done. After
// any other error, the file keeps its old contents.
func (r *Registration) Set(ctx context.Context, data []byte) error {
	if err := r.validate(data); err != nil {
		return err
	}
	ctx, cancel := r.conn.options().bound(ctx)
	defer cancel()
	outcome := make(chan error, 1)
	r.mu.Lock()
	next := &newValue{data: bytes.Clone(data), waiting: []chan<- error{outcome}}
	if r.pending != nil {
		next.waiting = append(r.pending.waiting, outcome)
	}
	r.pending = next
	r.mu.Unlock()
	defer r.stopWaiting(outcome) // a later Set may have taken it over
	wait.Wake(r.wake)
	select {
	case err := <-outcome:
		return err
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	case <-ctx.Done():
		return wire.Errorf(wire.Code_OUTCOME_UNKNOWN, "the cell has not confirmed the new contents of %q; they will be written as soon as they can be", r.path)
	}
}

func (r *Registration) stopWaiting(outcome chan<- error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pending != nil {
		r.pending.waiting = slices.DeleteFunc(slices.Clone(r.pending.waiting), func(c chan<- error) bool { return c == outcome })
	}
}

// Close deletes the file for good. If the cell has not answered when the context ends, that goes on in the
// background. The result is always nil.
func (r *Registration) Close(ctx context.Context) error {
	r.stop(wire.Errorf(wire.Code_CLOSED, "the registration of %q is closed", r.path))
	if <-r.done; r.file == nil {
		return nil
	}
	return r.file.Close(ctx)
}

// keep mends the file after each event or Set, until the watch or a change fails. It reports whether it ever did.
func (r *Registration) keep(w *Watch) (mended bool) {
	defer r.listed.Store(nil)
	defer w.Close()
	for {
		select {
		case <-r.ctx.Done():
			return mended
		case <-r.wake:
		case <-w.Ready():
			if changed, err := w.drain(Created, Deleted); err != nil {
				return mended
			} else if !changed {
				continue
			}
		}
		before, value := r.file, r.pendingValue()
		err := r.mend(w.session, value)
		if r.settle(value, err); err != nil && !errors.Is(err, ErrAlreadyExists) {
			return mended
		}
		if mended = true; r.file != before { // so that a script which keeps deleting it cannot make it spin
			wait.SleepOrWake(r.ctx, firstPause, w.session.Done())
		}
	}
}

func (r *Registration) pendingValue() *newValue {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pending
}

// settle gives those who wait for a value the outcome of writing it, unless that is to be tried again.
func (r *Registration) settle(value *newValue, err error) {
	if value == nil || IsTransient(err) || errors.Is(err, ErrSessionExpired) || errors.Is(err, ErrCancelled) || errors.Is(err, ErrClosed) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil || errors.Is(err, ErrAlreadyExists) {
		r.data = value.data
	}
	for _, outcome := range value.waiting {
		wait.Offer(outcome, err)
	}
	if r.pending == value {
		r.pending = nil
	}
}

// mend makes sure that the file is there, with the new value if there is one.
func (r *Registration) mend(s *Session, value *newValue) error {
	if value == nil {
		return r.put(r.ctx, s, r.data)
	}
	if r.file != nil && r.file.session == s {
		if _, err := r.file.Write(r.ctx, value.data, WriteOptions{}); !errors.Is(err, ErrNotFound) {
			if err == nil {
				r.listed.Store(s)
			}
			return err
		}
	}
	return r.put(r.ctx, s, value.data)
}

// put creates the file in s, unless it is there. It does not use the cache, whose lease would hold up writers.
func (r *Registration) put(ctx context.Context, s *Session, data []byte) error {
	for {
		answer, err := s.query(ctx, &wire.Query{Kind: wire.Query_STAT, Path: r.path})
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		there := statOf(answer.Stat)
		mine := r.file != nil && there.Instance == r.file.instance
		if mine && r.file.session == s {
			r.listed.Store(s)
			return nil
		}
		r.listed.Store(nil)
		if err == nil && (!there.Ephemeral || !mine && r.file != nil) {
			return r.inTheWay(there)
		}
		step := &wire.Step{Kind: wire.Step_CREATE, Path: r.path, Data: data, Ephemeral: true, Replace: true, IfGeneration: &there.Generation}
		made, err := s.edit(ctx, step, "")
		if err == nil {
			r.file = &Handle{session: s, path: r.path, instance: made.Instance, owner: true}
			r.listed.Store(s)
		}
		if !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

func (r *Registration) inTheWay(there Stat) error {
	if there.Ephemeral {
		return wire.Errorf(wire.Code_ALREADY_EXISTS, "another session has registered %q; this registration comes back when that one goes", r.path)
	}
	return wire.Errorf(wire.Code_ALREADY_EXISTS, "%q exists, and is not an ephemeral file; delete it or register another path", r.path)
}
