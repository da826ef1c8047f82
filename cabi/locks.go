package main

// #include "call.h"
import "C"

import (
	"context"

	"chubby/client"
	"chubby/internal/wire"
)

// hold is a chubby_hold.
type hold struct {
	owned
	*client.Hold
}

func (*hold) handleType() handleType        { return typeHold }
func (h *hold) discard(ctx context.Context) { _ = h.Release(ctx) }

func acquire(c *call) error {
	path, options := c.pathText(), c.lockOptions()
	s, cl := connected(c)
	return s.start(c, job{yield: C.YIELD_HOLD, run: func(ctx context.Context) (result, error) {
		held, err := cl.Lock(ctx, path, options)
		return result{gained: &hold{owned{s}, held}}, err
	}})
}

func holdValid(c *call) error {
	c.number = C.uint64_t(bit(lookup[*hold](c).Valid()))
	return nil
}

func holdLost(c *call) error {
	c.number = C.uint64_t(bit(lookup[*hold](c).Lost()))
	return nil
}

func holdToken(c *call) error {
	c.number = C.uint64_t(lookup[*hold](c).Token())
	return nil
}

func holdSequencer(c *call) error {
	putBytes(c, lookup[*hold](c).Sequencer())
	return nil
}

func waitInvalid(c *call) error { return waitOnHold(c, (*client.Hold).WaitInvalid) }
func waitValid(c *call) error   { return waitOnHold(c, (*client.Hold).WaitValid) }

func waitOnHold(c *call, wait func(*client.Hold, context.Context) error) error {
	h, once := lookup[*hold](c), c.timeout_ms == 0
	return h.session.start(c, job{run: func(ctx context.Context) (result, error) {
		if once {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, 0)
			defer cancel()
		}
		return result{}, wait(h.Hold, ctx)
	}})
}

func setNote(c *call) error {
	h, note := lookup[*hold](c), byteString("the note", c.data, c.length, wire.MaxNoteBytes)
	return h.session.start(c, job{run: func(ctx context.Context) (result, error) {
		return result{}, h.SetNote(ctx, note)
	}})
}

func release(c *call) error {
	h := remove[*hold](c)
	return h.session.start(c, job{run: func(ctx context.Context) (result, error) {
		return result{}, h.Release(ctx)
	}})
}

func holders(c *call) error { return listRequests(c, (*client.Session).Holders) }
func waiters(c *call) error { return listRequests(c, (*client.Session).Waiters) }

func listRequests(c *call, query func(*client.Session, context.Context, string) ([]client.Request, error)) error {
	path := c.pathText()
	return begin(c, C.YIELD_REQUESTS, func(ctx context.Context, cl *client.Session) (result, error) {
		requests, err := query(cl, ctx, path)
		return result{requests: requests}, err
	})
}

func check(c *call) error {
	sequencer := text("the sequencer", c.sequencer)
	options := client.CheckOptions{
		Path:      optionalText("path", c.path),
		Exclusive: onlyFlags(c.flags, C.CHUBBY_EXCLUSIVE).has(C.CHUBBY_EXCLUSIVE),
	}
	return begin(c, C.YIELD_NUMBER, func(ctx context.Context, cl *client.Session) (result, error) {
		token, err := cl.Check(ctx, sequencer, options)
		return result{number: token}, err
	})
}

func forceRelease(c *call) error {
	path := c.pathText()
	return begin(c, C.YIELD_NUMBER, func(ctx context.Context, cl *client.Session) (result, error) {
		holds, err := cl.ForceRelease(ctx, path)
		return result{number: uint64(holds)}, err
	})
}
