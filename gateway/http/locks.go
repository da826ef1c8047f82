package http

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"time"

	"chubby/client"
	"chubby/gateway/web"
	"chubby/internal/wire"
)

// granted is the first event of a lock's stream. It has no valid_for_ms: the caller could count that only from before
// its wait.
type granted struct {
	ID        string `json:"id"`
	Path      string `json:"path"`
	Token     uint64 `json:"token"`
	Sequencer string `json:"sequencer"`
}

// validity is the answer to a holder that asks.
type validity struct {
	Token      uint64 `json:"token"`
	ValidForMs int64  `json:"valid_for_ms"`
}

func (g *Gateway) lock(c *call) error {
	q := &c.query
	patience, ttl := q.Duration("wait"), q.Duration("ttl")
	options := client.LockOptions{
		Shared: q.Bool("shared"), Limit: q.Count("limit"), LockDelay: q.Duration("lock_delay"),
		Try: q.Has("wait") && patience == 0, Note: c.body, Linger: true,
	}
	switch {
	case q.Err != nil:
		return q.Err
	case q.Has("limit") && options.Limit == 0 || q.Has("ttl") && ttl == 0:
		return web.Invalid("limit and ttl must be above 0")
	case g.holds.len() >= g.limits.of(holds): // those that are only kept for a promise have no request
		return g.limits.full(holds)
	}
	h, err := g.acquire(c, options, patience)
	if err != nil {
		return err
	}
	out := startStream(c)
	why := g.keep(c, out, h, ttl)
	g.holds.retire(h) // first, since the caller may be slow to take the last event
	out.end(why)
	return nil
}

func (g *Gateway) acquire(c *call, options client.LockOptions, patience time.Duration) (*hold, error) {
	ctx := c.r.Context()
	if patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	grant, err := g.locks.Lock(ctx, c.path, options)
	if err != nil {
		return nil, g.whyEnded(err)
	}
	if c.r.Context().Err() == nil {
		if h := g.holds.add(grant, options.LockDelay); h != nil {
			return h, nil
		}
	}
	_ = grant.Release(context.Background()) // nobody has heard of it
	return nil, g.whyEnded(client.ErrCancelled)
}

// whyEnded tells a caller that is still there why its request was cancelled.
func (g *Gateway) whyEnded(err error) error {
	if g.stopping.Err() != nil {
		return errStopping
	}
	return err
}

// keep streams for as long as the hold is valid and wanted, and returns why it no longer is.
func (g *Gateway) keep(c *call, out stream, h *hold, ttl time.Duration) error {
	valid := h.Context()
	ttl = cmp.Or(ttl, math.MaxInt64)
	silence := time.NewTimer(ttl)
	out.send("granted", granted{h.id, h.Path(), h.Token(), h.Sequencer()})
	for {
		select {
		case <-valid.Done():
			return context.Cause(valid)
		case <-h.done.Done():
			return wire.Errorf(wire.Code_CLOSED, "the lock %q was released by its holder", h.Path())
		case <-c.r.Context().Done():
			return g.whyEnded(client.ErrCancelled)
		case <-silence.C:
			return wire.Errorf(wire.Code_LOCK_LOST, "the lock %q was lost: its holder did not ask about it within its ttl of %v", h.Path(), ttl)
		case <-h.asked:
			silence.Reset(ttl)
		case <-out.heartbeat.C:
			out.beat()
		}
	}
}

func (g *Gateway) getHold(c *call) error {
	atMost := wire.MaxLease
	if c.query.Has("at_most") {
		atMost = c.query.Duration("at_most")
	}
	if c.query.Err != nil {
		return c.query.Err
	}
	if h := g.holds.find(c.path); h != nil {
		if length, ok := h.promise(atMost); ok {
			return g.send(c, web.JSONType, web.Encode(validity{h.Token(), length.Milliseconds()}))
		}
	}
	return errNoHold
}

func (g *Gateway) deleteHold(c *call) error {
	h := g.holds.find(c.path)
	if h == nil {
		return errNoHold
	}
	h.release()
	select {
	case <-h.freed:
	case <-c.r.Context().Done():
		return g.whyEnded(client.ErrCancelled)
	}
	if h.outcome == nil {
		web.Send(c.w, http.StatusNoContent, "", nil)
	}
	return h.outcome
}
