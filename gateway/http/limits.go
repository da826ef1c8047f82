package http

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"golang.org/x/sync/semaphore"

	"chubby/gateway/web"
	"chubby/internal/descriptors"
	"chubby/internal/wire"
)

const (
	maxConnections = 4096
	spareFiles     = 64 // descriptors that callers never get, so that the sessions can always reconnect

	maxTxnBytes          = 8 << 20 // of JSON, for the cell's 4 MiB of paths and data
	maxRegistrationBytes = smallBytes
	// smallBytes is the size of body or answer that every request may have. Larger ones share the totals below.
	smallBytes      = 32 << 10
	maxUploadBytes  = 64 << 20
	maxAnswerBytes  = 256 << 20
	maxListings     = 4         // being fetched and encoded, when their size is not yet known
	maxUnsentEvents = 128 << 10 // bytes, for each watch
)

// class is a sort of request. Each has places of its own, so that a flood of one sort shuts out no other.
type class int

const (
	instant class = iota // needs no place, so that a holder can always ask about its hold, and release it
	calls
	holds
	watches
	registrations
	classes
)

// shares has each class's name, and its part of the connections. They add up to less than the whole.
var shares = [classes]struct {
	name  string
	oneIn int
}{calls: {"calls in progress", 8}, holds: {"locks held or awaited", 4}, watches: {"watches", 8}, registrations: {"registrations", 8}}

type limits struct {
	connections        int
	places             [classes]*semaphore.Weighted
	uploads, answers   *semaphore.Weighted
	listings, statuses *semaphore.Weighted // apart, so that the status can be had while listings wait out an outage
}

func newLimits() *limits {
	l := &limits{
		connections: max(16, min(maxConnections, descriptors.OpenFileLimit()-spareFiles)),
		uploads:     semaphore.NewWeighted(maxUploadBytes), answers: semaphore.NewWeighted(maxAnswerBytes),
		listings: semaphore.NewWeighted(maxListings), statuses: semaphore.NewWeighted(maxListings),
	}
	for c := calls; c < classes; c++ {
		l.places[c] = semaphore.NewWeighted(int64(l.of(c)))
	}
	return l
}

func (l *limits) of(c class) int { return l.connections / shares[c].oneIn }

func (l *limits) full(c class) error {
	return busy("its limit of %d %s", l.of(c), shares[c].name)
}

func busy(format string, args ...any) error {
	return wire.Errorf(wire.Code_UNAVAILABLE, "the gateway has "+format+"; try again later", args...)
}

// readBody reads to the end, after which the server notices at once if the caller hangs up.
func (g *Gateway) readBody(c *call, limit int64) (release func(), err error) {
	release, size := func() {}, c.r.ContentLength
	switch {
	case size == 0:
		return release, nil
	case size > limit:
		return nil, tooLarge(limit)
	case c.r.Header["Content-Encoding"] != nil || c.r.Header["Content-Range"] != nil:
		return nil, web.Invalid("send the whole body as it is, without Content-Encoding or Content-Range")
	}
	body := http.MaxBytesReader(c.w, c.r.Body, limit)
	if size < 0 { // it comes in chunks. Most such bodies are small, and need no room.
		if c.body, err = io.ReadAll(io.LimitReader(body, smallBytes+1)); err != nil || len(c.body) <= smallBytes {
			return release, bodyError(err, limit)
		}
		size = limit
	}
	if size > smallBytes {
		ctx, cancel := g.bounded(c)
		defer cancel()
		if g.limits.uploads.Acquire(ctx, size) != nil {
			return nil, busy("%d MiB of bodies on their way", maxUploadBytes>>20)
		}
		release = func() { g.limits.uploads.Release(size) }
	}
	if c.body, err = io.ReadAll(io.MultiReader(bytes.NewReader(c.body), body)); err != nil {
		release()
		return nil, bodyError(err, limit)
	}
	return release, nil
}

func bodyError(err error, limit int64) error {
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge(limit)
	} else if err != nil {
		return web.Invalid("the body did not arrive whole, and nothing was done: %v", err)
	}
	return nil
}

func tooLarge(limit int64) error {
	if limit == 0 {
		return web.Invalid("this request takes no body")
	}
	return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the body is past this request's limit of %d bytes", limit)
}

// charge counts an answer until its caller has read it. It cannot wait for room, since the bytes are in memory already.
func (l *limits) charge(size int) (release func(), err error) {
	if size <= smallBytes {
		return func() {}, nil
	} else if size > maxAnswerBytes {
		return nil, wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the answer is past the gateway's limit of %d MiB; ask for a part of it", maxAnswerBytes>>20)
	}
	if !l.answers.TryAcquire(int64(size)) {
		return nil, busy("%d MiB of answers that are still unread", maxAnswerBytes>>20)
	}
	return func() { l.answers.Release(int64(size)) }, nil
}

// send answers a request that has changed nothing, and so may still be refused.
func (g *Gateway) send(c *call, contentType string, body []byte) error {
	release, err := g.limits.charge(len(body))
	if err == nil {
		defer release()
		web.Send(c.w, http.StatusOK, contentType, body)
	}
	return err
}

// list answers with JSON of any size.
func (g *Gateway) list(c *call, fetch func(context.Context) (any, error)) error {
	return g.listIn(g.limits.listings, c, fetch)
}

func (g *Gateway) listIn(places *semaphore.Weighted, c *call, fetch func(context.Context) (any, error)) error {
	body, err := g.encodeListing(places, c, fetch)
	if err != nil {
		return err
	}
	return g.send(c, web.JSONType, body)
}

func (g *Gateway) encodeListing(places *semaphore.Weighted, c *call, fetch func(context.Context) (any, error)) ([]byte, error) {
	ctx, cancel := g.bounded(c)
	defer cancel()
	if places.Acquire(ctx, 1) != nil {
		return nil, busy("%d listings that wait for the cell", maxListings)
	}
	defer places.Release(1)
	value, err := fetch(ctx)
	if err != nil {
		return nil, err
	}
	return web.Encode(value), nil
}
