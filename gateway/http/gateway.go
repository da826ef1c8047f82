// Package http is `chubby http`: a cell's files, locks and events for programs that have no Chubby library.
// docs/http.md is its manual, and openapi.json its reference.
//
// It has three clients of the cell, each of which connects at its first use:
//
//	files          reads, through its cache; writes, watches and listings
//	locks          holds and waits, and nothing else, so that no flood of other calls queues in front of them
//	registrations  ephemeral files, which no PUT can then write
//
// routes.go lists the requests, limits.go bounds what they may use, and holds.go has what a holder is promised.
package http

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"sync"

	"chubby/client"
	"chubby/gateway/web"
	"chubby/internal/wire"
)

// Gateway answers requests as one principal.
type Gateway struct {
	options                     client.Options
	files, locks, registrations *client.Client
	limits                      *limits
	holds                       holdTable
	stopping                    context.Context // ends when Serve is told to stop
	stop                        context.CancelFunc
}

// New returns a gateway. It does not touch the network.
func New(options client.Options) *Gateway {
	options.Timeout = cmp.Or(options.Timeout, client.DefaultTimeout)
	cached, plain, unwitnessed := options, options, options
	cached.NoCache, plain.NoCache = false, true
	// If the daemon reported this process's death, its locks would pass on at once, while callers that are still alive
	// count on the time that they were promised. So the locks stay for the lease, which outlasts every promise.
	unwitnessed.NoCache, unwitnessed.NoWitness = true, true
	g := &Gateway{options: options, files: client.New(cached), locks: client.New(unwitnessed), registrations: client.New(plain), limits: newLimits()}
	g.stopping, g.stop = context.WithCancel(context.Background())
	return g
}

// Connect opens the first session, to learn early whether the options are good.
func (g *Gateway) Connect(ctx context.Context) error {
	_, err := g.files.Session(ctx)
	return err
}

// Serve answers until ctx ends. It then ends every stream, keeps each lock for as long as its holder may count on it,
// and closes the sessions. A process that cannot wait for that may exit, and leave its locks to their lease.
func (g *Gateway) Serve(ctx context.Context, l net.Listener, guard web.Guard) error {
	defer context.AfterFunc(ctx, g.stop)()
	server := web.Server{Handler: g, Guard: guard, Connections: g.limits.connections}
	err := server.Serve(g.stopping, l)
	g.stop()
	var closing sync.WaitGroup
	closing.Go(func() { _ = g.files.Close() })
	closing.Go(func() { _ = g.registrations.Close() })
	g.holds.drain()
	_ = g.locks.Close()
	closing.Wait()
	return err
}

// call is one request, and what has been read from it.
type call struct {
	w     http.ResponseWriter
	r     *http.Request
	path  string // in the cell; or a hold's ID
	query web.Query
	body  []byte
}

// ServeHTTP answers a request that the guard has admitted.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	route, rest, allowed := findRoute(r.Method, r.URL.Path)
	switch {
	case route != nil:
		if err := g.serve(route, &call{w: w, r: r, path: rest}); err != nil {
			web.Fail(w, err)
		}
	case allowed != "":
		w.Header().Set("Allow", allowed)
		web.FailWith(w, http.StatusMethodNotAllowed, web.Invalid("%q takes %s, not %s", r.URL.Path, allowed, r.Method))
	default: // not the code of a missing file, which a program may act on
		web.FailWith(w, http.StatusNotFound, web.Invalid("there is no such request as %q; /v1/openapi.json lists them", r.URL.Path))
	}
}

func (g *Gateway) serve(route *route, c *call) error {
	if err := route.parse(c); err != nil {
		return err
	}
	if places := g.limits.places[route.class]; places != nil {
		if !places.TryAcquire(1) {
			return g.limits.full(route.class)
		}
		defer places.Release(1)
		web.Pin(c.r)
		defer web.Unpin(c.r)
	}
	release, err := g.readBody(c, route.maxBody)
	if err != nil {
		return err
	}
	defer release()
	return route.handle(g, c)
}

// bounded returns the context for a request's calls that change nothing.
func (g *Gateway) bounded(c *call) (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.r.Context(), g.options.Timeout)
}

var errStopping = wire.Errorf(wire.Code_UNAVAILABLE, "the gateway is stopping")
