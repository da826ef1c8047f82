package main

/*
#include "call.h"

// Go must not hold a handle or a tag as a pointer, so C fills the struct.
static void set_notice(chubby_notice *out, chubby_notice_kind kind, chubby_state state,
                       uintptr_t handle, uintptr_t tag) {
	out->kind = kind;
	out->state = state;
	out->op = kind == CHUBBY_NOTICE_OP ? (chubby_op *)handle : NULL;
	out->watcher = kind == CHUBBY_NOTICE_WATCH ? (chubby_watcher *)handle : NULL;
	out->tag = (void *)tag;
}
*/
import "C"

import (
	"container/list"
	"context"
	"unsafe"

	"chubby/client"
	"chubby/internal/wire"
)

// maxStateNotices is promised by chubby.h. Other notices need no limit, since each handle has only one.
const maxStateNotices = 64

// notice is a chubby_notice. Each operation and watcher has one, which is queued at most once at a time.
type notice struct {
	wanted bool          // the program has asked for it
	queued *list.Element // nil unless it is in the queue
	kind   C.chubby_notice_kind
	state  C.chubby_state
	handle C.uintptr_t
	tag    C.uintptr_t
}

func (n *notice) want(kind C.chubby_notice_kind, handle, tag C.uintptr_t) {
	n.wanted, n.kind, n.handle, n.tag = true, kind, handle, tag
}

// noticeQueue is what chubby_drain takes from.
type noticeQueue struct {
	list       list.List
	states     []*notice   // the latest changes of state, whether or not they have been drained
	descriptor *descriptor // made on demand, and then set exactly while the list is not empty
	waiting    waitList    // for a notice
	closed     bool
}

func (q *noticeQueue) postLocked(n *notice) {
	if !n.wanted || n.queued != nil || q.closed {
		return
	}
	n.queued = q.list.PushBack(n)
	if q.list.Len() == 1 && q.descriptor != nil {
		q.descriptor.set()
	}
	q.waiting.wakeAllLocked()
}

func (q *noticeQueue) withdrawLocked(n *notice) {
	if n.queued == nil {
		return
	}
	q.list.Remove(n.queued)
	n.queued = nil
	if q.list.Len() == 0 && q.descriptor != nil {
		q.descriptor.clear()
	}
}

// retireLocked is for a notice whose handle is being closed. It is never posted again.
func (q *noticeQueue) retireLocked(n *notice) {
	q.withdrawLocked(n)
	n.wanted = false
}

func (q *noticeQueue) onState(state client.State) {
	mu.Lock()
	defer unlock()
	n := &notice{wanted: true, kind: C.CHUBBY_NOTICE_STATE, state: C.chubby_state(state)}
	q.postLocked(n)
	if q.states = append(q.states, n); len(q.states) > maxStateNotices {
		q.withdrawLocked(q.states[0])
		q.states = q.states[1:]
	}
}

func (q *noticeQueue) closeLocked() {
	q.closed = true
	if q.descriptor != nil {
		q.descriptor.close()
		q.descriptor = nil
	}
	q.waiting.wakeAllLocked()
}

func sessionDescriptor(c *call, a *C.session_descriptor_args) error {
	mu.Lock()
	defer unlock()
	return findLocked[*session](c).notices.putDescriptorLocked(a.descriptor)
}

func (q *noticeQueue) putDescriptorLocked(out *C.chubby_descriptor) error {
	if q.descriptor == nil {
		d, err := newDescriptor()
		if err != nil {
			return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "cannot make a descriptor: %v", err)
		}
		if q.descriptor = &d; q.list.Len() > 0 {
			d.set()
		}
	}
	*(*descriptor)(unsafe.Pointer(out)) = *q.descriptor
	return nil
}

func drain(c *call, a *C.drain_args) error {
	mu.Lock()
	defer unlock()
	s := findLocked[*session](c)
	q := &s.notices
	if q.list.Len() == 0 {
		return s.waitUnlessCancelledLocked(c, &q.waiting)
	}
	*a.count = min(a.capacity, C.size_t(q.list.Len()))
	out := unsafe.Slice(a.notices, *a.count)
	for i := range out {
		n, _ := q.list.Front().Value.(*notice)
		C.set_notice(&out[i], n.kind, n.state, n.handle, n.tag)
		q.withdrawLocked(n)
	}
	return nil
}

func drainWait(c *call) error {
	s := find[*session](c)
	return startWait(c, s, func(ctx context.Context) error {
		return s.notices.waiting.await(ctx, func() bool { return s.notices.list.Len() > 0 || s.notices.closed })
	})
}

// queue is a chubby_queue.
type queue struct{ noticeQueue }

var queueType = newHandleType("queue")

func (*queue) handleType() handleType { return queueType }

func queueOpen(_ *call, a *C.queue_open_args) error {
	mu.Lock()
	defer unlock()
	runtimeNumber = uintptr(a.runtime)
	q := &queue{}
	if err := q.putDescriptorLocked(a.descriptor); err != nil {
		return err
	}
	*a.queue = C.uintptr_t(newHandleLocked(q))
	return nil
}

func queueAdd(c *call, a *C.queue_add_args) error {
	mu.Lock()
	defer unlock()
	q := findLocked[*queue](c)
	findLocked[*op](&call{handle: a.awaited}).notifyLocked(&q.noticeQueue, 0)
	return nil
}

func queueNext(c *call, a *C.queue_next_args) error {
	mu.Lock()
	defer unlock()
	if q := findLocked[*queue](c); q.list.Len() > 0 {
		n, _ := q.list.Front().Value.(*notice)
		*a.finished = n.handle
		q.withdrawLocked(n)
	}
	return nil
}

func queueClose(c *call) error {
	mu.Lock()
	defer unlock()
	findLocked[*queue](c).closeLocked()
	delete(objects, uintptr(c.handle))
	return nil
}
