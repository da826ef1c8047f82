package main

/*
#include "call.h"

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
	"unsafe"

	"chubby/client"
	"chubby/internal/wire"
)

// maxStateNotices is promised by chubby.h. Other notices are bounded by their handles: one each.
const maxStateNotices = 64

// notice is a chubby_notice. An operation or a watcher has one for life.
type notice struct {
	wanted bool
	queued *list.Element
	kind   C.chubby_notice_kind
	state  C.chubby_state
	handle C.uintptr_t
	tag    C.uintptr_t
}

func (n *notice) ask(kind C.chubby_notice_kind, c *call) {
	n.wanted, n.kind, n.handle, n.tag = true, kind, c.handle, c.argument
}

// noticeQueue is what chubby_drain takes from. Its methods need mu, but for stateChanged.
type noticeQueue struct {
	list       list.List
	states     []*notice   // the latest, queued or not
	descriptor *descriptor // made on demand, and then raised exactly while the list is not empty
	changed    condition
	closed     bool
}

func (q *noticeQueue) post(n *notice) {
	if !n.wanted || n.queued != nil || q.closed {
		return
	}
	n.queued = q.list.PushBack(n)
	if q.list.Len() == 1 && q.descriptor != nil {
		q.descriptor.raise()
	}
	q.changed.broadcast()
}

func (q *noticeQueue) withdraw(n *notice) {
	if n.queued == nil {
		return
	}
	q.list.Remove(n.queued)
	n.queued = nil
	if q.list.Len() == 0 && q.descriptor != nil {
		q.descriptor.lower()
	}
}

func (q *noticeQueue) stateChanged(state client.State) {
	mu.Lock()
	defer unlock()
	n := &notice{wanted: true, kind: C.CHUBBY_NOTICE_STATE, state: C.chubby_state(state)}
	q.post(n)
	if q.states = append(q.states, n); len(q.states) > maxStateNotices {
		q.withdraw(q.states[0])
		q.states = q.states[1:]
	}
}

func (q *noticeQueue) close() {
	q.closed = true
	if q.descriptor != nil {
		q.descriptor.close()
		q.descriptor = nil
	}
	q.changed.broadcast()
}

func sessionDescriptor(c *call) error {
	mu.Lock()
	defer unlock()
	q := &find[*session](c).notices
	if q.descriptor == nil {
		d, err := newDescriptor()
		if err != nil {
			return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "cannot make the session's descriptor: %v", err)
		}
		if q.descriptor = &d; q.list.Len() > 0 {
			d.raise()
		}
	}
	c.number = C.uint64_t(*q.descriptor)
	return nil
}

func drain(c *call) error {
	mu.Lock()
	defer unlock()
	s := find[*session](c)
	q := &s.notices
	if q.list.Len() == 0 {
		return s.sleep(c, &q.changed)
	}
	c.count = min(c.length, C.size_t(q.list.Len()))
	out := unsafe.Slice((*C.chubby_notice)(c.buffer), c.count)
	for i := range out {
		n, _ := q.list.Front().Value.(*notice)
		C.set_notice(&out[i], n.kind, n.state, n.handle, n.tag)
		q.withdraw(n)
	}
	return nil
}
