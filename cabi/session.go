package main

// #include "call.h"
import "C"

import (
	"context"

	"chubby/client"
	"chubby/internal/wire"
)

// session is a chubby_session. It exists from the start of its connect.
type session struct {
	id         uintptr
	client     *client.Session // nil until connected
	connecting *op

	running  map[*op]struct{}
	children map[uintptr]child
	cancels  uint64 // how often chubby_cancel_all was called
	notices  noticeQueue

	ended   chan struct{} // nil until it starts to end, and closed when it has
	endErr  error
	closers condition
}

func (*session) handleType() handleType { return typeSession }

var errClosed = wire.Errorf(wire.Code_CLOSED, "the session is closed")

func connect(c *call) error {
	s := &session{running: map[*op]struct{}{}, children: map[uintptr]child{}}
	options := c.connectOptions()
	options.OnState = s.notices.stateChanged
	mu.Lock()
	epoch = uintptr(c.argument)
	unlock()
	err := s.start(c, job{run: func(ctx context.Context) (result, error) {
		connected, err := client.Connect(ctx, options)
		mu.Lock()
		defer unlock()
		s.client = connected
		return result{}, err
	}})
	mu.Lock()
	defer unlock()
	s.connecting, _ = table[uintptr(c.made)].(*op)
	s.id = register(s)
	c.number = C.uint64_t(s.id)
	return err
}

// connected returns the call's session and its client, or refuses the call.
func connected(c *call) (s *session, cl *client.Session) {
	mu.RLock()
	defer mu.RUnlock()
	s = find[*session](c)
	switch {
	case s.ended != nil && s.client == nil:
		panic(refusal{errClosed})
	case s.client == nil:
		refuse(wire.Code_UNAVAILABLE, "the session is not connected: its chubby_connect_start has not succeeded")
	}
	return s, s.client
}

// begin starts an operation on the call's session.
func begin(c *call, yield C.enum_yield, run func(context.Context, *client.Session) (result, error)) error {
	s, cl := connected(c)
	return s.start(c, job{yield: yield, run: func(ctx context.Context) (result, error) {
		return run(ctx, cl)
	}})
}

// adopt gives the caller a handle to what an operation gained. It needs mu.
func (s *session) adopt(c *call, gained child) error {
	if s.ended != nil {
		return errClosed // closing the client disposes of it
	}
	id := register(gained)
	s.children[id] = gained
	c.made = C.uintptr_t(id)
	return nil
}

// disown closes a child's handle. It needs mu.
func (s *session) disown(id uintptr) {
	s.children[id].detach()
	delete(s.children, id)
	delete(table, id)
}

// end starts to close the client, unless that has begun. It needs mu.
func (s *session) end() {
	if s.ended != nil {
		return
	}
	s.ended = make(chan struct{})
	s.connecting.stop()
	for id := range s.children {
		s.disown(id)
	}
	go func() {
		<-s.connecting.finished
		var err error
		if s.client != nil {
			err = s.client.Close()
		}
		mu.Lock()
		defer unlock()
		s.endErr = err
		close(s.ended)
		s.closers.broadcast()
	}()
}

func beginEnd(c *call) *session {
	mu.Lock()
	defer unlock()
	s := find[*session](c)
	s.end()
	return s
}

func endSession(c *call) error {
	s := beginEnd(c)
	return s.start(c, job{run: func(context.Context) (result, error) {
		<-s.ended
		return result{}, s.endErr
	}})
}

func closeSession(c *call) error {
	mu.Lock()
	defer unlock()
	s := find[*session](c)
	s.end()
	select {
	case <-s.ended:
	default:
		return s.closers.wait(c)
	}
	delete(table, s.id)
	s.notices.close()
	return s.endErr
}

func cancelAll(c *call) error {
	mu.Lock()
	defer unlock()
	s := find[*session](c)
	s.cancels++
	for o := range s.running {
		o.stop()
	}
	s.notices.changed.broadcast()
	for _, ch := range s.children {
		if w, ok := ch.(*watcher); ok {
			w.changed.broadcast()
		}
	}
	return nil
}

// sleep is cond.wait for a call that is no operation, and that chubby_cancel_all must end all the
// same. It needs mu.
func (s *session) sleep(c *call, cond *condition) error {
	ticket := C.uint64_t(s.cancels + 1)
	if c.ticket != 0 && c.ticket != ticket {
		return errCancelled
	}
	c.ticket = ticket
	return cond.wait(c)
}

func sessionState(c *call) error {
	_, cl := connected(c)
	c.number = C.uint64_t(cl.State())
	return nil
}

func sessionID(c *call) error {
	_, cl := connected(c)
	c.number = C.uint64_t(cl.ID())
	return nil
}

func sessionPrincipal(c *call) error {
	_, cl := connected(c)
	putBytes(c, cl.Principal())
	return nil
}

func expireSession(c *call) error {
	id := uint64(c.argument)
	return begin(c, C.YIELD_NOTHING, func(ctx context.Context, cl *client.Session) (result, error) {
		return result{}, cl.ExpireSession(ctx, id)
	})
}
