// Cabi is the Go half of libchubby: it translates calls from C into calls of package client.
//
// The C half, in bindings/c/src, enters through chubby_go_call alone. No call waits in Go: slow
// work runs as an operation on a goroutine while the calling thread waits in C.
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

// call is one crossing from C. It lives on the C thread's stack, so nothing in it or behind its
// pointers may be used after the crossing returns.
type call C.struct_call

// errWouldBlock is the one status that is routine, and so has no detail.
var errWouldBlock = errors.New("would block")

var verbs = [C.VERB_COUNT]func(*call) error{
	C.VERB_CONNECT:       connect,
	C.VERB_END:           endSession,
	C.VERB_EXPIRE:        expireSession,
	C.VERB_READ:          read,
	C.VERB_STAT:          stat,
	C.VERB_EXISTS:        exists,
	C.VERB_WRITE:         write,
	C.VERB_LIST:          listNames,
	C.VERB_MKDIR:         mkdir,
	C.VERB_DELETE:        deleteNode,
	C.VERB_TRANSACTION:   transaction,
	C.VERB_ACL:           getACL,
	C.VERB_SET_ACL:       setACL,
	C.VERB_LOCK:          acquire,
	C.VERB_WAIT_INVALID:  waitInvalid,
	C.VERB_WAIT_VALID:    waitValid,
	C.VERB_SET_NOTE:      setNote,
	C.VERB_RELEASE:       release,
	C.VERB_HOLDERS:       holders,
	C.VERB_WAITERS:       waiters,
	C.VERB_CHECK:         check,
	C.VERB_FORCE_RELEASE: forceRelease,
	C.VERB_CREATE:        create,
	C.VERB_OPEN:          open,
	C.VERB_HANDLE_READ:   handleRead,
	C.VERB_HANDLE_WRITE:  handleWrite,
	C.VERB_HANDLE_LOCK:   handleLock,
	C.VERB_HANDLE_CLOSE:  handleClose,
	C.VERB_WATCH:         watch,
	C.VERB_FOLLOW:        follow,
	C.VERB_CLOSE:         closeSession,
	C.VERB_OP_WAIT:       opWait,
	C.VERB_WATCH_NEXT:    watchNext,
	C.VERB_DRAIN:         drain,
	C.VERB_STOP_WAITING:  stopWaiting,
	C.VERB_CANCEL_ALL:    cancelAll,
	C.VERB_STATE:         sessionState,
	C.VERB_ID:            sessionID,
	C.VERB_PRINCIPAL:     sessionPrincipal,
	C.VERB_DESCRIPTOR:    sessionDescriptor,
	C.VERB_READ_CACHED:   readCached,
	C.VERB_COPY_CACHED:   copyCached,
	C.VERB_STAT_CACHED:   statCached,
	C.VERB_VALID:         holdValid,
	C.VERB_LOST:          holdLost,
	C.VERB_TOKEN:         holdToken,
	C.VERB_SEQUENCER:     holdSequencer,
	C.VERB_INSTANCE:      handleInstance,
	C.VERB_WATCH_NOTIFY:  watchNotify,
	C.VERB_WATCH_CLOSE:   closeChild[*watcher],
	C.VERB_FOLLOW_GET:    followGet,
	C.VERB_FOLLOW_CLOSE:  closeChild[*follower],
	C.VERB_OP_NOTIFY:     opNotify,
	C.VERB_OP_CANCEL:     opCancel,
	C.VERB_OP_FREE:       opFree,
	C.VERB_OP_TAKE:       opTake,
	C.VERB_CENSUS:        census,
}

//export chubby_go_call
func chubby_go_call(raw *C.struct_call) C.chubby_status { //nolint:revive // a C name
	c := (*call)(raw)
	switch err := dispatch(c); {
	case err == nil:
		return C.CHUBBY_OK
	case errors.Is(err, errWouldBlock):
		return C.CHUBBY_WOULD_BLOCK
	default:
		c.setDetail(err.Error())
		return C.chubby_status(wire.CodeOf(err))
	}
}

func dispatch(c *call) (err error) {
	defer recoverInto(&err)
	return verbs[c.verb](c)
}

// recoverInto, when deferred, turns a panic into an error: a refusal of bad input as it is, and
// anything else as INTERNAL.
func recoverInto(err *error) {
	switch p := recover().(type) {
	case nil:
	case refusal:
		*err = p.err
	default:
		*err = wire.Errorf(wire.Code_INTERNAL, "a bug in libchubby: %v", p)
	}
}

// refusal unwinds a call whose arguments are bad, before it has had any effect.
type refusal struct{ err error }

func refuse(code wire.Code, format string, args ...any) {
	panic(refusal{wire.Errorf(code, format, args...)})
}

func main() {}
