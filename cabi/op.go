package main

// #include "call.h"
import "C"

import (
	"context"
	"time"

	"chubby/client"
	"chubby/internal/wire"
)

// op is a slow call, running on a goroutine of its own.
type op struct {
	id       uintptr
	session  *session
	job      job
	cancel   context.CancelFunc
	task     *client.Task
	finished chan struct{}

	cancelled bool
	done      bool
	result    result
	err       error
	changed   condition
	notice    notice
}

func (*op) handleType() handleType { return typeOp }

// job is the work of an operation.
type job struct {
	yield C.enum_yield
	// changes is set where giving back the gain does not undo all that the job did.
	changes bool
	run     func(context.Context) (result, error)
}

// start runs j within the call's timeout and gives the caller its operation.
func (s *session) start(c *call, j job) error {
	ctx, cancel := c.context()
	o := &op{session: s, job: j, cancel: cancel, finished: make(chan struct{})}
	mu.Lock()
	defer unlock()
	o.id = register(o)
	s.running[o] = struct{}{}
	c.made = C.uintptr_t(o.id)
	if s.client == nil {
		go o.execute(ctx)
	} else {
		o.task = s.client.Go(ctx, o.execute)
	}
	return nil
}

// context has no deadline for the timeout 0, so that the client applies the session's.
func (c *call) context() (context.Context, context.CancelFunc) {
	switch c.timeout_ms {
	case 0:
		return context.WithCancel(context.Background())
	case C.CHUBBY_FOREVER:
		return context.WithTimeout(context.Background(), forever)
	}
	return context.WithTimeout(context.Background(), duration("timeout_ms", c.timeout_ms))
}

const forever = 100 * 365 * 24 * time.Hour

func (o *op) execute(ctx context.Context) {
	defer o.cancel()
	r, err := o.run(ctx)
	if o.finish(r, err) {
		return
	}
	go func() {
		r.gained.discard(context.WithoutCancel(ctx))
		if o.job.changes {
			o.finish(result{}, errCancelledLate)
		} else {
			o.finish(result{}, errCancelled)
		}
	}()
}

var (
	errCancelled     = wire.Errorf(wire.Code_CANCELLED, "the call was cancelled")
	errCancelledLate = wire.Errorf(wire.Code_OUTCOME_UNKNOWN, "the call was cancelled after its change was sent; read to find out what remains")
)

func (o *op) run(ctx context.Context) (r result, err error) {
	defer recoverInto(&err)
	if r, err = o.job.run(ctx); err != nil {
		return result{}, err
	}
	return r, nil
}

// finish publishes the outcome, unless that would hand a gain to a caller who has cancelled.
func (o *op) finish(r result, err error) bool {
	mu.Lock()
	defer unlock()
	if o.cancelled && r.gained != nil {
		return false
	}
	o.done, o.result, o.err = true, r, err
	delete(o.session.running, o)
	close(o.finished)
	o.changed.broadcast()
	o.session.notices.post(&o.notice)
	return true
}

// stop needs mu.
func (o *op) stop() {
	o.cancelled = true
	o.cancel()
}

// close needs mu.
func (o *op) close() {
	delete(table, o.id)
	o.session.notices.withdraw(&o.notice)
	o.notice.wanted = false
	o.changed.broadcast()
}

func opWait(c *call) error {
	mu.Lock()
	defer unlock()
	if o := find[*op](c); !o.done {
		return o.changed.wait(c)
	}
	return nil
}

func opNotify(c *call) error {
	mu.Lock()
	defer unlock()
	o := find[*op](c)
	o.notice.ask(C.CHUBBY_NOTICE_OP, c)
	if o.done {
		o.session.notices.post(&o.notice)
	}
	return nil
}

func opCancel(c *call) error {
	mu.Lock()
	defer unlock()
	find[*op](c).stop()
	return nil
}

func opFree(c *call) error {
	mu.Lock()
	defer unlock()
	o := find[*op](c)
	o.stop()
	o.close()
	if o.task != nil && (!o.done || o.result.gained != nil) {
		o.task.Abandon(o.undo)
	}
	return nil
}

// undo gives back the gain of an operation that was freed.
func (o *op) undo(ctx context.Context) {
	<-o.finished
	if o.result.gained != nil {
		o.result.gained.discard(ctx)
	}
}

func opTake(c *call) error {
	o, err := takeFinished(c)
	if err != nil {
		return err
	}
	o.result.deliver(c, o.job.yield)
	return nil
}

// takeFinished closes a finished operation, and gives a handle to what it gained.
func takeFinished(c *call) (*op, error) {
	mu.Lock()
	defer unlock()
	o := find[*op](c)
	switch {
	case o.job.yield != C.enum_yield(c.flags):
		refuse(wire.Code_INVALID_ARGUMENT, "the operation has another kind of result; chubby.h names the call that takes it")
	case !o.done:
		return nil, errWouldBlock
	case c.metadata != nil && len(o.result.stats) > int(c.length):
		refuse(wire.Code_INVALID_ARGUMENT, "the result needs room for %d metadata entries", len(o.result.stats))
	}
	o.close()
	if o.result.gained != nil {
		return o, o.session.adopt(c, o.result.gained)
	}
	return o, o.err
}
