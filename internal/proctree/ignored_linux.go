//go:build linkname

package proctree

import (
	"sync/atomic"
	_ "unsafe" // for go:linkname

	"golang.org/x/sys/unix"
)

// These are private to Go's runtime, and need the linker's flag -checklinkname=0. See docs/internals.md.

const signalCount = 65

// handlerBeforeGo has each signal's disposition from before Go installed its own handler.
//
//go:linkname handlerBeforeGo runtime.fwdSig
var handlerBeforeGo [signalCount]uintptr

// handledByGo is nonzero for the signals that Go resets to the default in a child.
//
//go:linkname handledByGo runtime.handlingSig
var handledByGo [signalCount]uint32

// ignoreAsTheCallerDid is for starting a child, which is to inherit the signals that this process's caller
// ignored. Go has put its own handlers in their place, so they are ignored again until restore is called.
//
// SIGCHLD is left out. If the child exited while that was ignored, the kernel would discard its exit status.
func ignoreAsTheCallerDid() (restore func()) {
	goActions := map[unix.Signal]*sigaction{}
	for sig := range unix.Signal(signalCount) {
		if sig != unix.SIGCHLD && atomic.LoadUintptr(&handlerBeforeGo[sig]) == ignoreSignal && atomic.CompareAndSwapUint32(&handledByGo[sig], 1, 0) {
			goActions[sig] = new(sigaction)
			setAction(sig, &sigaction{ignoreSignal}, goActions[sig])
		}
	}
	return func() {
		for sig, action := range goActions {
			atomic.StoreUint32(&handledByGo[sig], 1)
			setAction(sig, action, nil)
		}
	}
}
