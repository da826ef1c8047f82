package main

/*
#cgo windows LDFLAGS: -lsynchronization
#include "call.h"

#ifdef _WIN32
#include <windows.h>
static void wake(uintptr_t word) { WakeByAddressSingle((void *)word); }
#else
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>
static void wake(uintptr_t word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1); }
#endif
*/
import "C"

import (
	"slices"
	"sync/atomic"
	"unsafe"
)

// condition is a list of C threads that sleep until something changes, each on a word of its own.
type condition []*uint32

var (
	sleepers = map[*uint32]*condition{}
	toWake   []uintptr // words that were set under mu, for unlock
)

func (c *call) word() *uint32 { return (*uint32)(&c.woken) }

// wait tells the caller to sleep until the next broadcast, if it may. It needs mu.
func (cond *condition) wait(c *call) error {
	if c.may_wait != 0 {
		*cond = append(*cond, c.word())
		sleepers[c.word()] = cond
	}
	return errWouldBlock
}

// broadcast makes every sleeper try its call again. It needs mu.
func (cond *condition) broadcast() {
	for _, word := range *cond {
		delete(sleepers, word)
		toWake = append(toWake, uintptr(unsafe.Pointer(word)))
		atomic.StoreUint32(word, 1)
	}
	*cond = nil
}

// unlock releases mu and only then wakes threads, which would otherwise run straight into it.
// A thread may have left by then; waking its address touches no memory.
func unlock() {
	words := toWake
	toWake = nil
	mu.Unlock()
	for _, word := range words {
		C.wake(C.uintptr_t(word))
	}
}

func stopWaiting(c *call) error {
	mu.Lock()
	defer unlock()
	if cond := sleepers[c.word()]; cond != nil {
		*cond = slices.DeleteFunc(*cond, func(word *uint32) bool { return word == c.word() })
		delete(sleepers, c.word())
	}
	return nil
}
