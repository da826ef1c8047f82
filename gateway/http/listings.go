package http

import (
	"context"
	"slices"
	"strconv"
	"time"

	"chubby/client"
	"chubby/gateway/web"
	"chubby/internal/shape"
)

// This file has the requests that answer as a command does with --json.

func (g *Gateway) getLocks(c *call) error {
	return g.list(c, func(ctx context.Context) (any, error) {
		locks, err := g.files.Locks(ctx, c.path)
		return shape.List(locks, shape.LockOf), err
	})
}

func (g *Gateway) getHolders(c *call) error {
	list, standing := g.files.Holders, c.query.Bool("standing")
	if c.query.Bool("waiters") {
		list = g.files.Waiters
	}
	if c.query.Err != nil {
		return c.query.Err
	}
	return g.list(c, func(ctx context.Context) (any, error) {
		requests, err := list(ctx, c.path)
		return shape.List(slices.DeleteFunc(requests, func(r client.Request) bool { return standing && r.Broken }), shape.RequestOf), err
	})
}

// getStatus works without a quorum. It is bounded like a listing, since each takes a connection to the cell.
func (g *Gateway) getStatus(c *call) error {
	return g.listIn(g.limits.statuses, c, func(ctx context.Context) (any, error) {
		status, err := client.Status(ctx, g.options)
		if err != nil {
			return nil, err
		}
		return shape.StatusOf(status), nil
	})
}

func (g *Gateway) getSessions(c *call) error {
	return g.list(c, func(ctx context.Context) (any, error) {
		s, err := g.files.Session(ctx)
		if err != nil {
			return nil, err
		}
		sessions, err := shape.OtherSessions(s, ctx)
		return shape.List(sessions, shape.SessionOf), err
	})
}

func (g *Gateway) getHistory(c *call) error {
	options := c.query.History()
	if options.Limit = c.query.Count("count"); options.Limit == 0 && (c.query.Has("count") || c.query.Has("since")) {
		options.Limit = -1
	}
	if c.query.Err != nil {
		return c.query.Err
	}
	return g.list(c, func(ctx context.Context) (any, error) {
		s, err := g.files.Session(ctx)
		if err != nil {
			return nil, err
		}
		page, err := s.History(ctx, options)
		if page.Earlier != 0 {
			c.w.Header().Set("Chubby-Earlier", strconv.FormatUint(page.Earlier, 10))
		}
		if !page.DroppedUntil.IsZero() {
			c.w.Header().Set("Chubby-Dropped-Until", page.DroppedUntil.UTC().Format(time.RFC3339Nano))
		}
		return append([]client.HistoryRecord{}, page.Records...), err
	})
}

type checked struct {
	Token uint64 `json:"token"`
}

func (g *Gateway) check(c *call) error {
	options, sequencers := client.CheckOptions{Path: c.query.Path("path"), Exclusive: c.query.Bool("exclusive")}, c.r.Header[sequencerHeader]
	if c.query.Err != nil {
		return c.query.Err
	} else if len(sequencers) != 1 {
		return web.Invalid("give one sequencer, in the header %s", sequencerHeader)
	}
	token, err := g.files.Check(c.r.Context(), sequencers[0], options)
	if err != nil {
		return err
	}
	return g.send(c, web.JSONType, web.Encode(checked{token}))
}
