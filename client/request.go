package client

import (
	"bytes"
	"context"
	"errors"
	"sync"

	"chubby/internal/wait"
	"chubby/internal/wire"
)

// LockRequest is a place in a lock's queue, which it keeps whether or not anybody waits for it. Once it has
// been granted it holds the lock, so either Wait until it returns the hold, or Cancel it.
type LockRequest struct {
	conn    Conn
	path    string
	options LockOptions
	task    *Task
	done    chan struct{}   // closed when hold or err is set
	ctx     context.Context // ends when the request is cancelled
	cancel  context.CancelFunc
	hold    *Hold
	err     error

	mu    sync.Mutex // guards taken, and orders it with cancel
	taken bool       // Wait has returned the hold
}

// RequestLock joins the queue of the lock at path, and returns without waiting for the cell.
func (s *Session) RequestLock(ctx context.Context, path string, o LockOptions) (*LockRequest, error) {
	return requestLock(ctx, s, path, 0, o)
}

// RequestLock is Session.RequestLock. If the session expires, the request joins the queue again in the next.
func (c *Client) RequestLock(ctx context.Context, path string, o LockOptions) (*LockRequest, error) {
	return requestLock(ctx, c, path, 0, o)
}

// RequestLock is Session.RequestLock, provided that the instance is still there when the request arrives.
func (h *Handle) RequestLock(ctx context.Context, o LockOptions) (*LockRequest, error) {
	if err := h.check(); err != nil {
		return nil, err
	}
	return requestLock(ctx, h.session, h.path, h.instance, o)
}

func requestLock(ctx context.Context, conn Conn, path string, instance uint64, o LockOptions) (*LockRequest, error) {
	if _, err := o.command(path, 0); err != nil {
		return nil, err
	}
	if _, err := conn.Session(ctx); err != nil {
		return nil, err
	}
	o.Note = bytes.Clone(o.Note)
	r := &LockRequest{conn: conn, path: path, options: o, done: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	sent := make(chan struct{}, 1)
	r.task = conn.Go(context.Background(), func(ctx context.Context) {
		defer close(r.done)
		defer wait.Wake(sent)
		r.run(ctx, instance, sent)
	})
	// Waiting for this puts two requests of one program into the queue in the order in which it made them.
	select {
	case <-sent:
	case <-ctx.Done():
	}
	if wait.IsClosed(r.done) && r.err != nil && !o.Try {
		return nil, r.err
	}
	return r, nil
}

func (r *LockRequest) run(ctx context.Context, instance uint64, sent chan<- struct{}) {
	for {
		s, err := r.conn.await(ctx)
		if IsTransient(err) && wait.Sleep(ctx, firstPause) { // such as a `chubby dev` that is restarting
			continue
		}
		if r.err = err; err != nil {
			return
		}
		var acquire *call
		if acquire, r.err = s.joinQueue(ctx, r.path, instance, r.options); r.err == nil {
			wait.Wake(sent)
			r.hold, r.err = s.awaitGrant(ctx, acquire, r.options)
		}
		if !s.cutShort(ctx, r.err) {
			return
		}
	}
}

// Wait returns the hold once the lock is granted, and the same hold if it is called again. If the context ends
// first, the error is that of Lock, but the request keeps its place. A grant that was lost before Wait could
// return it gives ErrLockLost.
func (r *LockRequest) Wait(ctx context.Context) (*Hold, error) {
	select {
	case <-r.done:
	case <-r.ctx.Done():
	case <-ctx.Done():
	}
	var err error
	switch {
	case r.ctx.Err() != nil:
	case !wait.IsClosed(r.done):
		return nil, r.whyWaiting(ctx)
	case r.err != nil:
		err = r.err
	default:
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(r.ctx, cancel)()
		if err = r.hold.WaitValid(ctx); errors.Is(err, ErrTimeout) {
			return nil, r.whyWaiting(ctx)
		} else if errors.Is(err, ErrLockLost) && !r.wasTaken() {
			_ = r.hold.drop(ctx, err) // it may linger
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return nil, wire.Errorf(wire.Code_CANCELLED, "the request for the lock %q was cancelled", r.path)
	} else if err != nil {
		return nil, err
	}
	r.taken = true
	return r.hold, nil
}

// wasTaken reports whether the hold is the caller's, who alone may then release it.
func (r *LockRequest) wasTaken() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.taken
}

func (r *LockRequest) whyWaiting(ctx context.Context) error {
	s, err := r.conn.await(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	err = s.whyUnansweredLocked(ctx)
	s.mu.Unlock()
	return s.whyNotGranted(ctx, r.path, r.options, err)
}

// over reports whether the request has failed for good.
func (r *LockRequest) over() bool {
	return wait.IsClosed(r.done) && (r.err != nil || r.hold.over.Load())
}

// Cancel leaves the queue, or releases a grant that Wait has not returned. It does not wait for the cell, but no
// later call overtakes it. It reports whether it was in time: once Wait has returned the hold, that is the caller's
// to release.
func (r *LockRequest) Cancel() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.taken && r.ctx.Err() == nil {
		r.cancel()
		r.task.Abandon(func(ctx context.Context) {
			if r.hold != nil {
				_ = r.hold.Release(ctx) // nobody has relied on it
			}
		})
	}
	return !r.taken
}
