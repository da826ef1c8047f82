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
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"unsafe"

	"chubby/client"
	"chubby/internal/wait"
)

// waitList is the C threads that wait for one thing to change. Each sleeps on the field woken of its own call.
// Operations may wait for the same thing.
type waitList struct {
	words []*uint32
	woken wait.Signal
}

var (
	waitingIn = map[*uint32]*waitList{} // the list that each waiting thread is in
	toWake    []uintptr                 // the words that were set since mu was taken
)

func (c *call) word() *uint32 { return (*uint32)(&c.woken) }

// addLocked returns errWouldBlock, and adds the calling thread to the list if that is going to wait.
func (list *waitList) addLocked(c *call) error {
	if c.may_wait != 0 {
		list.words = append(list.words, c.word())
		waitingIn[c.word()] = list
	}
	return errWouldBlock
}

// wakeAllLocked makes every thread in the list try its call again.
func (list *waitList) wakeAllLocked() {
	for _, word := range list.words {
		delete(waitingIn, word)
		toWake = append(toWake, uintptr(unsafe.Pointer(word)))
		atomic.StoreUint32(word, 1)
	}
	list.words = nil
	list.woken.Fire()
}

// await is how an operation waits. It calls ready, with mu held, at first and after each wakeAllLocked.
func (list *waitList) await(ctx context.Context, ready func() bool) error {
	for {
		woken := list.woken.Next()
		mu.RLock()
		done := ready()
		mu.RUnlock()
		if done {
			return nil
		}
		select {
		case <-woken:
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return client.ErrTimeout
			}
			return errCancelled
		}
	}
}

// unlock releases mu and only then wakes threads, since each needs mu as soon as it runs.
//
// A thread may see its word set and return before it is woken, so that the address is no longer a call's.
// That is safe: waking an address neither reads nor writes it.
func unlock() {
	words := toWake
	toWake = nil
	mu.Unlock()
	for _, word := range words {
		C.wake(C.uintptr_t(word))
	}
}

// stopWaiting is for a thread whose time has run out. Its call is about to leave the stack, so Go must not
// write to its word later.
func stopWaiting(c *call) error {
	mu.Lock()
	defer unlock()
	if list := waitingIn[c.word()]; list != nil {
		list.words = slices.DeleteFunc(list.words, func(word *uint32) bool { return word == c.word() })
		delete(waitingIn, c.word())
	}
	return nil
}
