package main

/*
#cgo CFLAGS: -I${SRCDIR}/../bindings/c/include
#include "call.h"
*/
import "C"

import (
	"errors"

	"chubby/internal/wire"
)

// call is one entry from C. It lives on the C thread's stack, so nothing in it or behind its
// pointers may be used after chubby_go_call returns.
type call C.struct_call

// errWouldBlock is routine, so unlike other errors it costs no detail.
var errWouldBlock = errors.New("would block")

//export chubby_go_call
func chubby_go_call(raw *C.struct_call) C.chubby_status { //nolint:revive // a C name
	c := (*call)(raw)
	switch err := c.run(); {
	case err == nil:
		return C.CHUBBY_OK
	case errors.Is(err, errWouldBlock):
		return C.CHUBBY_WOULD_BLOCK
	default:
		c.setDetail(err.Error())
		return C.chubby_status(wire.CodeOf(err))
	}
}

func (c *call) run() (err error) {
	defer recoverInto(&err)
	return dispatch(c)
}

// recoverInto, when deferred, turns a panic into an error, since one that reached C would end the program.
// A refusal gives its own error, and anything else gives INTERNAL.
func recoverInto(err *error) {
	switch p := recover().(type) {
	case nil:
	case refusal:
		*err = p.err
	default:
		*err = wire.Errorf(wire.Code_INTERNAL, "a bug in libchubby: %v", p)
	}
}

type refusal struct{ err error }

// refuse fails the call at once, by a panic. It is for bad arguments, before the call has had any effect.
func refuse(code wire.Code, format string, args ...any) {
	panic(refusal{wire.Errorf(code, format, args...)})
}

func main() {}
