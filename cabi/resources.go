//go:build cgo

package main

import (
	"context"

	"chubby/client"
)

// resource is an object that an operation gains, and that is closed with its session.
type resource interface {
	object
	owner() *session
	// onCloseLocked is called when its handle is closed.
	onCloseLocked()
	// giveBack releases or closes it in the client. That may take long, so the caller must not hold mu.
	giveBack(context.Context)
	// leavesChange reports whether gaining it made a change that giving it back may not undo.
	leavesChange() bool
}

// owned is the common part of every resource.
type owned struct{ session *session }

func (o owned) owner() *session  { return o.session }
func (owned) onCloseLocked()     {}
func (owned) leavesChange() bool { return false }

// closeHandle closes the call's handle and returns its resource, which the caller must give back.
func closeHandle[T resource](c *call) T {
	mu.Lock()
	defer unlock()
	r := findLocked[T](c)
	r.owner().removeResourceLocked(uintptr(c.handle))
	return r
}

// hold is a chubby_hold.
type hold struct {
	owned
	*client.Hold
	ticket *ticket // that it came from, or nil
}

var holdType = newHandleType("hold")

func (*hold) handleType() handleType { return holdType }

// giveBack is for a hold that the program has not taken. But every wait for a ticket gets the same hold, and
// the program may be working under it by way of another.
func (h *hold) giveBack(ctx context.Context) {
	if h.ticket == nil || h.ticket.grants.Add(-1) == 0 {
		_ = h.Release(ctx)
	}
}

// nodeHandle is a chubby_handle.
type nodeHandle struct {
	owned
	*client.Handle
	created bool // by chubby_create, whose file, parents or replacing of another file may outlast the handle
}

var nodeHandleType = newHandleType("handle")

func (*nodeHandle) handleType() handleType         { return nodeHandleType }
func (h *nodeHandle) giveBack(ctx context.Context) { _ = h.Close(ctx) }
func (h *nodeHandle) leavesChange() bool           { return h.created }

// startGivingBack closes the call's handle, and gives its resource back in an operation.
func startGivingBack[T resource](c *call) error {
	r := closeHandle[T](c)
	return start(c, r.owner(), func(ctx context.Context) (nothing, error) {
		r.giveBack(ctx)
		return nothing{}, nil
	})
}
