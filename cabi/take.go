package main

// #include "call.h"
import "C"

import (
	"chubby/client"
	"chubby/internal/wire"
)

// This file has the chubby_op_take calls. Each is for the operations whose work returns one Go type.

// nothing is the result of an operation that has none.
type nothing struct{}

// file is the result of a read.
type file struct {
	data []byte
	stat client.Stat
}

func asFile(data []byte, st client.Stat, err error) (file, error) { return file{data, st}, err }
func asStats(st client.Stat, err error) ([]client.Stat, error)    { return []client.Stat{st}, err }

// finishedLocked returns the call's operation and its result, or errWouldBlock while it runs.
func finishedLocked[T any](c *call) (*op, T, error) {
	o := findLocked[*op](c)
	result, fits := o.result.(T)
	if !fits {
		refuse(wire.Code_INVALID_ARGUMENT, "the operation has another kind of result; chubby.h names the call that takes it")
	}
	if !o.done {
		return nil, result, errWouldBlock
	}
	return o, result, nil
}

// take closes a finished operation. If that succeeded, put hands its result to C.
func take[T any](c *call, put func(T)) error { return takeChecked(c, func(T) {}, put) }

// takeChecked is take with a check that may refuse the call, which leaves the operation open.
func takeChecked[T any](c *call, check, put func(T)) error {
	result, err := func() (T, error) {
		mu.Lock()
		defer unlock()
		o, result, err := finishedLocked[T](c)
		if err != nil {
			return result, err
		}
		check(result)
		o.closeLocked()
		return result, o.err
	}()
	if err == nil {
		put(result) // without mu, since it may copy a megabyte
	}
	return err
}

// takeResource closes a finished operation, and gives the caller a handle to what it gained.
func takeResource[T resource](c *call, handle *C.uintptr_t) error {
	mu.Lock()
	defer unlock()
	o, gained, err := finishedLocked[T](c)
	if err != nil {
		return err
	}
	o.closeLocked()
	switch {
	case o.err != nil:
		return o.err
	case o.session.closingLocked():
		return errClosed // closing the client has given the resource back, or is about to
	}
	*handle = C.uintptr_t(o.session.addResourceLocked(gained))
	return nil
}

func takeHold(c *call, a *C.take_hold_args) error { return takeResource[*hold](c, a.hold) }

func takeHandle(c *call, a *C.take_handle_args) error { return takeResource[*nodeHandle](c, a.handle) }

func takeWatcher(c *call, a *C.take_watcher_args) error { return takeResource[*watcher](c, a.watcher) }

func takeFollower(c *call, a *C.take_follower_args) error {
	return takeResource[*follower](c, a.follower)
}

func takeTicket(c *call, a *C.take_ticket_args) error { return takeResource[*ticket](c, a.ticket) }

func takeRegistration(c *call, a *C.take_registration_args) error {
	return takeResource[*registration](c, a.registration)
}

func takeNothing(c *call) error { return take(c, func(nothing) {}) }

func takeNumber(c *call, a *C.take_number_args) error {
	return take(c, func(number uint64) { putOptional(a.number, C.uint64_t(number)) })
}

func takeData(c *call, a *C.take_data_args) error {
	return take(c, func(f file) { f.put(a.data, a.length, a.metadata) })
}

func takeMetadata(c *call, a *C.take_metadata_args) error {
	check := func(stats []client.Stat) { checkRoom(a.metadata, a.count, len(stats)) }
	return takeChecked(c, check, func(stats []client.Stat) { putMetadata(a.metadata, stats...) })
}

func checkRoom[T any](array *T, room C.size_t, needed int) {
	if array != nil && C.size_t(needed) > room {
		refuse(wire.Code_INVALID_ARGUMENT, "the result needs room for %d metadata entries", needed)
	}
}

// takeDetails is for either of two kinds of result.
func takeDetails(c *call, a *C.take_details_args) error {
	if hasResult[file](c) {
		check := func(file) { checkRoom(a.details, a.count, 1) }
		return takeChecked(c, check, func(f file) { f.describe(a.data, a.details) })
	}
	check := func(stats []client.Stat) { checkRoom(a.details, a.count, len(stats)) }
	return takeChecked(c, check, func(stats []client.Stat) { putDetails(a.details, stats...) })
}

func hasResult[T any](c *call) bool {
	mu.RLock()
	defer mu.RUnlock()
	_, fits := findLocked[*op](c).result.(T)
	return fits
}

func takeNames(c *call, a *C.take_names_args) error {
	return take(c, func(names []string) {
		*a.names = newBlock(listSize(names)).list(names)
		putOptional(a.count, C.size_t(len(names)))
	})
}

func takeACL(c *call, a *C.take_acl_args) error {
	return take(c, func(acl client.ACL) { *a.acl = newACL(acl) })
}

func takeRequests(c *call, a *C.take_requests_args) error {
	return take(c, func(requests []client.Request) {
		*a.requests, *a.count = newRequests(requests), C.size_t(len(requests))
	})
}
