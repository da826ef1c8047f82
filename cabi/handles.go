package main

// #include "call.h"
import "C"

import (
	"runtime"
	"sync"

	"chubby/internal/wire"
)

// mu guards all that changes in this package; doc.go has the rules. Writers leave through unlock.
var mu sync.RWMutex

var (
	objects       = map[uintptr]object{} // by handle
	lastSerial    uintptr
	runtimeNumber uintptr
)

// object is what a handle stands for.
type object interface {
	// handleType must work on a nil object too.
	handleType() handleType
}

// handleType is in a handle's lowest bits. So when a handle is not among the objects, the error can tell one
// that was closed from one of another type.
type handleType uintptr

const typeBits = 5

var typeNames = []string{""} // by handleType

// newHandleType is for package-level variables. The name appears in errors.
func newHandleType(name string) handleType {
	typeNames = append(typeNames, name)
	return handleType(len(typeNames) - 1)
}

// newHandleLocked gives o a handle, which is never used again for another object.
func newHandleLocked(o object) uintptr {
	lastSerial++
	handle := runtimeNumber<<C.RUNTIME_SHIFT | lastSerial<<typeBits | uintptr(o.handleType())
	objects[handle] = o
	return handle
}

// findLocked returns the object of the call's handle, or refuses the call.
func findLocked[T object](c *call) T {
	o, ok := objects[uintptr(c.handle)].(T)
	if !ok {
		want := o.handleType()
		if handleType(c.handle&(1<<typeBits-1)) != want {
			refuse(wire.Code_INVALID_ARGUMENT, "the argument is no %s", typeNames[want])
		}
		refuse(wire.Code_CLOSED, "the %s is closed", typeNames[want])
	}
	return o
}

func find[T object](c *call) T {
	mu.RLock()
	defer mu.RUnlock()
	return findLocked[T](c)
}

func countUsage(c *call) error {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	mu.RLock()
	defer mu.RUnlock()
	*(*C.struct_usage)(c.args) = C.struct_usage{
		objects:    C.size_t(len(objects) + len(waitingIn) + runtime.NumGoroutine()),
		heap_bytes: C.uint64_t(stats.HeapAlloc),
	}
	return nil
}
