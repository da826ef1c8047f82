package main

// #include "call.h"
import "C"

import (
	"context"

	"chubby/client"
	"chubby/internal/wire"
)

// session is a chubby_session, which may be a client. It exists from the start of its connect, so that an event loop can
// wait for that on the session's descriptor.
type session struct {
	handle     uintptr
	client     client.Conn // nil until connected, and never changed after that
	connecting *op         // nil for a client, and for a session that came from one

	running     map[*op]struct{}
	resources   map[uintptr]resource // by handle
	cancelRound uint64               // 1, and one more after each chubby_cancel_all
	notices     noticeQueue

	closed   chan struct{} // nil until closing starts, and closed when the client is
	closeErr error
	waiting  waitList // for closed
}

var sessionType = newHandleType("session")

func (*session) handleType() handleType { return sessionType }

func newSession() *session {
	return &session{running: map[*op]struct{}{}, resources: map[uintptr]resource{}, cancelRound: 1}
}

var errClosed = wire.Errorf(wire.Code_CLOSED, "the session is closed")

func connect(c *call, a *C.connect_args) error {
	s, options := newSession(), connectOptions(a.options, a.environment)
	options.OnState = s.notices.onState
	mu.Lock()
	defer unlock()
	runtimeNumber = uintptr(a.runtime)
	s.connecting = startLocked(c, s, func(ctx context.Context) (nothing, error) {
		connected, err := client.Connect(ctx, options)
		mu.Lock()
		defer unlock()
		if err == nil {
			s.client = connected
		}
		return nothing{}, err
	})
	s.handle = newHandleLocked(s)
	*a.session = C.uintptr_t(s.handle)
	return nil
}

// connected returns the call's session, whose client may then be used without mu, or refuses the call.
func connected(c *call) *session {
	mu.RLock()
	defer mu.RUnlock()
	s := findLocked[*session](c)
	switch {
	case s.client == nil && s.closingLocked():
		panic(refusal{errClosed})
	case s.client == nil:
		refuse(wire.Code_UNAVAILABLE, "the session is not connected: its chubby_connect_start has not succeeded")
	}
	return s
}

// addResourceLocked returns a new handle.
func (s *session) addResourceLocked(r resource) uintptr {
	handle := newHandleLocked(r)
	s.resources[handle] = r
	return handle
}

func (s *session) removeResourceLocked(handle uintptr) {
	s.resources[handle].onCloseLocked()
	delete(s.resources, handle)
	delete(objects, handle)
}

func (s *session) closingLocked() bool { return s.closed != nil }

// startClosingLocked closes the resources' handles at once, and the client in the background.
func (s *session) startClosingLocked() {
	if s.closingLocked() {
		return
	}
	s.closed = make(chan struct{})
	if s.connecting != nil {
		s.connecting.cancelLocked()
	}
	for handle := range s.resources {
		s.removeResourceLocked(handle)
	}
	go func() {
		if s.connecting != nil {
			<-s.connecting.finished // which may have succeeded in spite of the cancel
		}
		var err error
		if s.client != nil {
			err = s.client.Close()
		}
		mu.Lock()
		defer unlock()
		s.closeErr = err
		close(s.closed)
		s.waiting.wakeAllLocked()
	}()
}

// startClosing is chubby_close_start, which keeps the session's handle and descriptor.
func startClosing(c *call) error {
	mu.Lock()
	defer unlock()
	s := findLocked[*session](c)
	s.startClosingLocked()
	startLocked(c, s, func(context.Context) (nothing, error) {
		<-s.closed
		return nothing{}, s.closeErr
	})
	return nil
}

func closeSession(c *call) error {
	mu.Lock()
	defer unlock()
	s := findLocked[*session](c)
	s.startClosingLocked()
	select {
	case <-s.closed:
	default:
		return s.waiting.addLocked(c)
	}
	delete(objects, s.handle)
	s.notices.closeLocked()
	return s.closeErr
}

func cancelAll(c *call) error {
	mu.Lock()
	defer unlock()
	s := findLocked[*session](c)
	s.cancelRound++
	for o := range s.running {
		o.cancelLocked()
	}
	s.notices.waiting.wakeAllLocked()
	for _, r := range s.resources {
		if w, ok := r.(*watcher); ok {
			w.waiting.wakeAllLocked()
		}
	}
	return nil
}

// waitUnlessCancelledLocked is list.addLocked for a wait that chubby_cancel_all must end.
//
// A thread in chubby_drain or chubby_watch_next has no operation to cancel: it is just woken, and tries its
// call again. So the first try notes the session's cancel round, and a later try fails if that has changed.
func (s *session) waitUnlessCancelledLocked(c *call, list *waitList) error {
	round := C.uint64_t(s.cancelRound)
	if c.cancel_round != 0 && c.cancel_round != round {
		return errCancelled
	}
	c.cancel_round = round
	return list.addLocked(c)
}
