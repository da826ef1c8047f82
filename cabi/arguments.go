package main

// #include "call.h"
import "C"

import (
	"bytes"
	"slices"
	"strings"
	"time"
	"unsafe"

	"chubby/client"
	"chubby/internal/wire"
)

// The functions here copy arguments out of C memory, and refuse the call if one is bad.

// borrow returns a required string without copying it. It is good only until the call returns to C.
func borrow(name string, s *C.char) string {
	if s == nil {
		refuse(wire.Code_INVALID_ARGUMENT, "%s is NULL", name)
	}
	return unsafe.String((*byte)(unsafe.Pointer(s)), stringLength(s))
}

func stringLength(s *C.char) int {
	n := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(s), n)) != 0 {
		n++
	}
	return n
}

func text(name string, s *C.char) string { return strings.Clone(borrow(name, s)) }

// optionalText returns "" for NULL, and refuses an empty string. A program that passes an empty sequencer by
// mistake would otherwise write with no guard, and never know.
func optionalText(name string, s *C.char) string {
	if s != nil && *s == 0 {
		refuse(wire.Code_INVALID_ARGUMENT, "%s is empty; pass NULL for none", name)
	}
	return C.GoString(s)
}

// texts copies a list that ends in NULL. Only a NULL list gives nil.
func texts(list **C.char) []string {
	if list == nil {
		return nil
	}
	all := []string{}
	for ; *list != nil; list = (**C.char)(unsafe.Add(unsafe.Pointer(list), unsafe.Sizeof(*list))) {
		all = append(all, C.GoString(*list))
	}
	return all
}

func byteString(name string, data unsafe.Pointer, length C.size_t, limit int) []byte {
	switch {
	case data == nil && length > 0:
		refuse(wire.Code_INVALID_ARGUMENT, "%s is NULL but its length is %d", name, length)
	case length > C.size_t(limit):
		refuse(wire.Code_LIMIT_EXCEEDED, "%s has %d bytes, and the limit is %d", name, length, limit)
	}
	return bytes.Clone(unsafe.Slice((*byte)(data), length))
}

func contents(data unsafe.Pointer, length C.size_t) []byte {
	return byteString("the file", data, length, wire.MaxFileBytes)
}

func duration(name string, ms C.int64_t) time.Duration {
	if ms < 0 {
		refuse(wire.Code_INVALID_ARGUMENT, "%s is negative (%d)", name, ms)
	}
	return time.Duration(min(int64(ms), forever.Milliseconds())) * time.Millisecond
}

type flags C.uint32_t

func (f flags) has(flag flags) bool { return f&flag != 0 }

func onlyFlags(given C.uint32_t, allowed flags) flags {
	if extra := flags(given) &^ allowed; extra != 0 {
		refuse(wire.Code_INVALID_ARGUMENT, "this call does not take the flags %#x", extra)
	}
	return flags(given)
}

// copyOptions copies an options struct, which starts with its size. A program that was built with a newer
// header may pass a larger one. That is accepted if the fields that this library lacks are all zero.
func copyOptions[T any](given *T) (options T) {
	if given == nil {
		return options
	}
	p := unsafe.Pointer(given)
	size, known := uintptr(*(*uint32)(p)), unsafe.Sizeof(options)
	if size < known || size > C.MAX_OPTIONS_BYTES {
		refuse(wire.Code_INVALID_ARGUMENT, "the options have the size %d; start them from their _INIT macro", size)
	}
	if slices.ContainsFunc(unsafe.Slice((*byte)(p), size)[known:], func(b byte) bool { return b != 0 }) {
		refuse(wire.Code_INVALID_ARGUMENT, "the options set a field that this libchubby lacks; upgrade the library")
	}
	return *given
}

func connectOptions(given *C.chubby_connect_options, variables **C.char) client.Options {
	o := copyOptions(given)
	f := onlyFlags(o.flags, C.CHUBBY_NO_CACHE|C.CHUBBY_NO_WITNESS|C.CHUBBY_START_OFFLINE)
	return client.Options{
		Cell:         optionalText("cell", o.cell),
		Credentials:  optionalText("credentials", o.credentials),
		Lease:        duration("lease_ms", o.lease_ms),
		Timeout:      duration("timeout_ms", o.timeout_ms),
		Grace:        duration("grace_ms", o.grace_ms),
		NoCache:      f.has(C.CHUBBY_NO_CACHE),
		NoWitness:    f.has(C.CHUBBY_NO_WITNESS),
		StartOffline: f.has(C.CHUBBY_START_OFFLINE),
		Getenv:       environment(texts(variables)),
		Clock:        leaseClock,
	}
}

// environment returns a Getenv over the program's variables. On Linux, Go copies the environment when it
// starts, so os.Getenv would miss a later setenv in C. On Windows it misses none, and C passes no list.
func environment(variables []string) func(string) string {
	if variables == nil {
		return nil
	}
	return func(name string) string {
		for _, variable := range variables {
			if value, ok := strings.CutPrefix(variable, name+"="); ok {
				return value
			}
		}
		return ""
	}
}

// changeOptions reads a chubby_change_options that may have the given flags beside
// CHUBBY_IF_GENERATION.
func changeOptions(given *C.chubby_change_options, allowed flags) client.DeleteOptions {
	o := copyOptions(given)
	f := onlyFlags(o.flags, allowed|C.CHUBBY_IF_GENERATION)
	options := client.DeleteOptions{
		Recursive: f.has(C.CHUBBY_RECURSIVE),
		Sequencer: optionalText("the sequencer", o.sequencer),
	}
	if f.has(C.CHUBBY_IF_GENERATION) {
		options.IfGeneration = new(uint64(o.if_generation))
	} else if o.if_generation != 0 {
		refuse(wire.Code_INVALID_ARGUMENT, "if_generation needs the flag CHUBBY_IF_GENERATION")
	}
	return options
}

func writeOptions(given *C.chubby_change_options) client.WriteOptions {
	o := changeOptions(given, 0)
	return client.WriteOptions{IfGeneration: o.IfGeneration, Sequencer: o.Sequencer}
}

func lockOptions(given *C.chubby_lock_options, try bool) client.LockOptions {
	o := copyOptions(given)
	f := onlyFlags(o.flags, C.CHUBBY_SHARED|C.CHUBBY_LINGER)
	return client.LockOptions{
		Shared:    f.has(C.CHUBBY_SHARED),
		Linger:    f.has(C.CHUBBY_LINGER),
		Limit:     int(o.limit),
		Try:       try,
		Note:      byteString("the note", o.note, o.note_length, wire.MaxNoteBytes),
		LockDelay: duration("lock_delay_ms", o.lock_delay_ms),
	}
}

func accessLists(lists *C.chubby_acl_lists) client.ACL {
	if lists == nil {
		refuse(wire.Code_INVALID_ARGUMENT, "acl is NULL")
	}
	return client.ACL{Read: texts(lists.read), Write: texts(lists.write), Admin: texts(lists.admin)}
}

func steps(first *C.chubby_step, count C.size_t) *client.Txn {
	switch {
	case first == nil && count > 0:
		refuse(wire.Code_INVALID_ARGUMENT, "steps is NULL")
	case count > wire.MaxEditSteps:
		refuse(wire.Code_LIMIT_EXCEEDED, "the transaction has %d steps, and the limit is %d", count, wire.MaxEditSteps)
	}
	txn := new(client.Txn)
	for _, step := range unsafe.Slice(first, count) {
		addStep(txn, step)
	}
	return txn
}

func addStep(txn *client.Txn, step C.chubby_step) {
	var allowed flags
	if step.kind == C.CHUBBY_STEP_DELETE {
		allowed = C.CHUBBY_RECURSIVE
	}
	path, o := text("a step's path", step.path), changeOptions(step.options, allowed)
	if o.Sequencer != "" {
		txn.Guard(o.Sequencer)
	}
	switch step.kind {
	case C.CHUBBY_STEP_CHECK:
		txn.Check(path, o.IfGeneration)
	case C.CHUBBY_STEP_CHECK_TREE:
		if o.IfGeneration == nil {
			refuse(wire.Code_INVALID_ARGUMENT, "CHUBBY_STEP_CHECK_TREE needs the revision in if_generation, with CHUBBY_IF_GENERATION")
		}
		txn.CheckTree(path, *o.IfGeneration)
	case C.CHUBBY_STEP_WRITE:
		txn.Write(path, contents(step.data, step.length), o.IfGeneration)
	case C.CHUBBY_STEP_DELETE:
		txn.Delete(path, o.Recursive, o.IfGeneration)
	default:
		refuse(wire.Code_INVALID_ARGUMENT, "%d is no chubby_step_kind", step.kind)
	}
}
