package main

// #include "call.h"
import "C"

import (
	"context"

	"chubby/client"
	"chubby/internal/wire"
)

// newClient makes this process's half of a client.
func newClient(_ *call, a *C.new_client_args) error {
	s, options := newSession(), connectOptions(a.options, a.environment)
	options.OnState = s.notices.onState
	s.client = client.New(options)
	mu.Lock()
	defer unlock()
	runtimeNumber = uintptr(a.runtime)
	s.handle = newHandleLocked(s)
	*a.session = C.uintptr_t(s.handle)
	return nil
}

// latestSession refuses the call if its client has never connected.
func latestSession(c *call) *client.Session {
	s := connected(c).client.Current()
	if s == nil {
		refuse(wire.Code_UNAVAILABLE, "the client has not connected yet")
	}
	return s
}

func clientSession(c *call) error {
	s := connected(c)
	if _, ok := s.client.(*client.Client); !ok {
		refuse(wire.Code_INVALID_ARGUMENT, "the argument is a session, and no client")
	}
	return start(c, s, func(ctx context.Context) (*client.Session, error) { return s.client.Session(ctx) })
}

func takeSession(c *call, a *C.take_session_args) error {
	return take(c, func(current *client.Session) {
		s := newSession()
		s.client = current
		go func() {
			for state := client.Safe; state < client.Expired; {
				state = current.NextState(state)
				s.notices.onState(state)
			}
		}()
		mu.Lock()
		defer unlock()
		s.handle = newHandleLocked(s)
		*a.session = C.uintptr_t(s.handle)
	})
}

// registration is a chubby_registration.
type registration struct {
	owned
	*client.Registration
}

var registrationType = newHandleType("registration")

func (*registration) handleType() handleType         { return registrationType }
func (r *registration) giveBack(ctx context.Context) { _ = r.Close(ctx) }
func (*registration) leavesChange() bool             { return true }

func registerFile(c *call, a *C.register_file_args) error {
	path, data, s := text("path", a.path), contents(a.data, a.length), connected(c)
	return start(c, s, func(ctx context.Context) (*registration, error) {
		r, err := s.client.Register(ctx, path, data)
		return &registration{owned{s}, r}, err
	})
}

func registrationSet(c *call, a *C.registration_set_args) error {
	r, data := find[*registration](c), contents(a.data, a.length)
	return start(c, r.session, func(ctx context.Context) (nothing, error) { return nothing{}, r.Set(ctx, data) })
}

func registrationListed(c *call, a *C.registration_listed_args) error {
	*a.listed = C.int(bit(find[*registration](c).Listed()))
	return nil
}

func registrationClose(c *call) error { return startGivingBack[*registration](c) }
