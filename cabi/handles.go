package main

// #include "call.h"
import "C"

import (
	"context"

	"chubby/client"
)

// handle is a chubby_handle.
type handle struct {
	owned
	*client.Handle
}

func (*handle) handleType() handleType        { return typeHandle }
func (h *handle) discard(ctx context.Context) { _ = h.Close(ctx) }

func create(c *call) error {
	path, data := c.pathText(), c.contents()
	f := onlyFlags(c.flags, C.CHUBBY_EPHEMERAL|C.CHUBBY_REPLACE)
	options := client.CreateOptions{Ephemeral: f.has(C.CHUBBY_EPHEMERAL), Replace: f.has(C.CHUBBY_REPLACE)}
	s, cl := connected(c)
	return s.start(c, job{yield: C.YIELD_HANDLE, changes: true, run: func(ctx context.Context) (result, error) {
		h, err := cl.Create(ctx, path, data, options)
		return result{gained: &handle{owned{s}, h}}, err
	}})
}

func open(c *call) error {
	path := c.pathText()
	s, cl := connected(c)
	return s.start(c, job{yield: C.YIELD_HANDLE, run: func(ctx context.Context) (result, error) {
		h, err := cl.Open(ctx, path)
		return result{gained: &handle{owned{s}, h}}, err
	}})
}

func handleInstance(c *call) error {
	c.number = C.uint64_t(lookup[*handle](c).Instance())
	return nil
}

func handleRead(c *call) error {
	h := lookup[*handle](c)
	return h.session.start(c, job{yield: C.YIELD_DATA, run: func(ctx context.Context) (result, error) {
		return withData(h.Read(ctx))
	}})
}

func handleWrite(c *call) error {
	h, data, options := lookup[*handle](c), c.contents(), c.writeOptions()
	return h.session.start(c, job{yield: C.YIELD_METADATA, run: func(ctx context.Context) (result, error) {
		return withStat(h.Write(ctx, data, options))
	}})
}

func handleLock(c *call) error {
	h, options := lookup[*handle](c), c.lockOptions()
	return h.session.start(c, job{yield: C.YIELD_HOLD, run: func(ctx context.Context) (result, error) {
		held, err := h.Lock(ctx, options)
		return result{gained: &hold{owned{h.session}, held}}, err
	}})
}

func handleClose(c *call) error {
	h := remove[*handle](c)
	return h.session.start(c, job{run: func(ctx context.Context) (result, error) {
		return result{}, h.Close(ctx)
	}})
}
