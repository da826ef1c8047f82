package main

// #include "call.h"
import "C"

import (
	"context"
	"runtime"
	"sync"

	"chubby/internal/wire"
)

// mu guards the table and all the bookkeeping of this package. Nothing slow happens under it.
// Writers leave through unlock.
var mu sync.RWMutex

var (
	table      = map[uintptr]object{}
	lastSerial uintptr
	epoch      uintptr
)

// object is what a C handle stands for. Its type is a constant, known even for a nil object.
type object interface{ handleType() handleType }

type handleType uintptr

const (
	typeSession handleType = iota + 1
	typeOp
	typeHold
	typeHandle
	typeWatcher
	typeFollower
)

var typeNames = [...]string{"", "session", "operation", "hold", "handle", "watcher", "follower"}

// register gives o a handle. It needs mu.
func register(o object) uintptr {
	lastSerial++
	id := epoch<<C.EPOCH_SHIFT | lastSerial<<C.TYPE_BITS | uintptr(o.handleType())
	table[id] = o
	return id
}

// find returns the object of the call's handle, or refuses the call. It needs mu.
func find[T object](c *call) T {
	o, ok := table[uintptr(c.handle)].(T)
	if !ok {
		want := o.handleType()
		if handleType(c.handle&(1<<C.TYPE_BITS-1)) != want {
			refuse(wire.Code_INVALID_ARGUMENT, "the argument is no %s", typeNames[want])
		}
		refuse(wire.Code_CLOSED, "the %s is closed", typeNames[want])
	}
	return o
}

// lookup is find for callers that do not hold mu.
func lookup[T object](c *call) T {
	mu.RLock()
	defer mu.RUnlock()
	return find[T](c)
}

// child is an object that an operation gains, and that goes with its session.
type child interface {
	object
	owner() *session
	// detach ends its part in this package's bookkeeping. It needs mu.
	detach()
	// discard gives it back to the client. It may be slow, and must be called without mu.
	discard(context.Context)
}

// owned is the common part of every child.
type owned struct{ session *session }

func (o owned) owner() *session { return o.session }
func (owned) detach()           {}

// remove closes the call's handle and returns the child that it stood for.
func remove[T child](c *call) T {
	mu.Lock()
	defer unlock()
	o := find[T](c)
	o.owner().disown(uintptr(c.handle))
	return o
}

// closeChild closes a child whose discard does not wait for the cell.
func closeChild[T child](c *call) error {
	remove[T](c).discard(context.Background())
	return nil
}

func census(c *call) error {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	mu.RLock()
	defer mu.RUnlock()
	c.count = C.size_t(len(table) + len(sleepers) + runtime.NumGoroutine())
	c.number = C.uint64_t(stats.HeapAlloc)
	return nil
}
