package main

// #include "call.h"
import "C"

import (
	"context"
	"time"

	"chubby/client"
	"chubby/internal/wire"
)

// op is a chubby_op: a slow call that runs on a goroutine of its own.
type op struct {
	handle   uintptr
	session  *session
	task     *client.Task // nil if the session was not connected at the start
	cancel   context.CancelFunc
	finished chan struct{} // closed when done is set

	cancelled bool
	done      bool
	result    any      // its type is fixed at the start, and says which chubby_op_take call fits
	gained    resource // the result, if that is a resource and the operation has succeeded
	err       error
	waiting   waitList // for done
	notice    notice
	queue     *noticeQueue // that its notice goes to
}

var opType = newHandleType("operation")

func (*op) handleType() handleType { return opType }

// start runs work as an operation, within the call's timeout, and gives the caller its handle.
func start[T any](c *call, s *session, work func(context.Context) (T, error)) error {
	mu.Lock()
	defer unlock()
	startLocked(c, s, work)
	return nil
}

func startLocked[T any](c *call, s *session, work func(context.Context) (T, error)) *op {
	ctx, cancel := c.context()
	o := &op{session: s, queue: &s.notices, cancel: cancel, finished: make(chan struct{}), result: *new(T)}
	o.handle = newHandleLocked(o)
	s.running[o] = struct{}{}
	*c.op = C.uintptr_t(o.handle)
	run := func(ctx context.Context) {
		defer cancel()
		result, err := recovering(ctx, work)
		o.complete(ctx, result, err)
	}
	if s.client == nil {
		go run(ctx)
	} else {
		o.task = s.client.Go(ctx, run)
	}
	return o
}

// startWait is start for a wait that does not ask the cell. For that, the timeout 0 means to look once.
func startWait(c *call, s *session, wait func(context.Context) error) error {
	return startWaitFor(c, s, func(ctx context.Context) (nothing, error) { return nothing{}, wait(ctx) })
}

// startWaitFor is startWait for a wait that has a result.
func startWaitFor[T any](c *call, s *session, wait func(context.Context) (T, error)) error {
	once := c.timeout_ms == 0
	return start(c, s, func(ctx context.Context) (T, error) {
		if once {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, 0)
			defer cancel()
		}
		return wait(ctx)
	})
}

// context has no deadline for the timeout 0, so that the client applies the session's. CHUBBY_FOREVER needs a
// distant one to keep the client from doing that.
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

func recovering[T any](ctx context.Context, work func(context.Context) (T, error)) (result T, err error) {
	defer recoverInto(&err)
	return work(ctx)
}

var (
	errCancelled     = wire.Errorf(wire.Code_CANCELLED, "the call was cancelled")
	errCancelledLate = wire.Errorf(wire.Code_OUTCOME_UNKNOWN, "the call was cancelled after its change was sent; read to find out what remains")
)

// complete takes the outcome of the operation's work.
//
// A lock can be granted just as the program cancels its request. The program then expects no hold, and would
// never release it. So the resource is given back first, and the operation fails after that.
func (o *op) complete(ctx context.Context, result any, err error) {
	mu.Lock()
	defer unlock()
	gained, _ := result.(resource)
	switch {
	case err != nil:
		o.finishLocked(err)
	case gained == nil || !o.cancelled:
		o.result, o.gained = result, gained
		o.finishLocked(nil)
	default:
		go o.giveBackAndFail(context.WithoutCancel(ctx), gained) // apart from the task's work, which releases wait for
	}
}

func (o *op) giveBackAndFail(ctx context.Context, gained resource) {
	gained.giveBack(ctx)
	mu.Lock()
	defer unlock()
	if gained.leavesChange() {
		o.finishLocked(errCancelledLate)
	} else {
		o.finishLocked(errCancelled)
	}
}

func (o *op) finishLocked(err error) {
	o.done, o.err = true, err
	delete(o.session.running, o)
	close(o.finished)
	o.waiting.wakeAllLocked()
	o.queue.postLocked(&o.notice)
}

func (o *op) cancelLocked() {
	o.cancelled = true
	o.cancel()
}

func (o *op) closeLocked() {
	delete(objects, o.handle)
	o.queue.retireLocked(&o.notice)
	o.waiting.wakeAllLocked()
}

func opWait(c *call) error {
	mu.Lock()
	defer unlock()
	if o := findLocked[*op](c); !o.done {
		return o.waiting.addLocked(c)
	}
	return nil
}

func opNotify(c *call, a *C.op_notify_args) error {
	mu.Lock()
	defer unlock()
	o := findLocked[*op](c)
	o.notifyLocked(&o.session.notices, a.tag)
	return nil
}

func (o *op) notifyLocked(queue *noticeQueue, tag C.uintptr_t) {
	if queue != o.queue {
		o.queue.withdrawLocked(&o.notice)
		o.queue = queue
	}
	o.notice.want(C.CHUBBY_NOTICE_OP, C.uintptr_t(o.handle), tag)
	if o.done {
		o.queue.postLocked(&o.notice)
	}
}

func opCancel(c *call) error {
	mu.Lock()
	defer unlock()
	findLocked[*op](c).cancelLocked()
	return nil
}

// opFree does not wait for the operation to end. Abandoning its task keeps the session's later calls from
// overtaking it.
func opFree(c *call) error {
	mu.Lock()
	defer unlock()
	o := findLocked[*op](c)
	o.cancelLocked()
	o.closeLocked()
	if o.task != nil && (!o.done || o.gained != nil) {
		o.task.Abandon(func(ctx context.Context) {
			if <-o.finished; o.gained != nil {
				o.gained.giveBack(ctx)
			}
		})
	}
	return nil
}
