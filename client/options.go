package client

import (
	"cmp"
	"context"
	"net"
	"os"
	"time"

	"chubby/internal/clock"
	"chubby/internal/wire"
)

// DefaultTimeout bounds a call unless Options or its context say otherwise.
const DefaultTimeout = 10 * time.Second

// Options say where the cell is and how a session behaves. The zero value uses this host's daemon.
type Options struct {
	// Cell is unix:PATH, pipe:NAME or host[:port],... The default is $CHUBBY_CELL, then the
	// addresses in the credentials, then the system service's socket or that of `chubby dev`.
	Cell string
	// Credentials is the path of a credentials file, $CHUBBY_CREDENTIALS by default.
	// A local socket needs none.
	Credentials string

	Lease   time.Duration // 0 for 12 s
	Timeout time.Duration // 0 for DefaultTimeout
	Grace   time.Duration // how long to stay in jeopardy before giving up; 0 for ever

	NoCache   bool // send every read to the master
	NoWitness bool // keep the lease even if the local daemon sees this process die
	// StartOffline lets a Client's followers and registrations begin while the cell is out of reach. The call then
	// succeeds when its time is up, and they keep trying: see a follower's Pending and a registration's Listed.
	// A campaign then also waits for a cell on a host where none runs yet.
	StartOffline bool

	// OnState hears of each change of state, in order, on a goroutine that does nothing else.
	OnState func(State)

	// Getenv stands in for os.Getenv.
	Getenv func(string) string
	// Dial stands in for the network. It returns a connection that needs no further handshake.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// Clock stands in for the clock that leases are counted on. It must be positive.
	Clock func() time.Duration
}

func (o Options) withDefaults() (Options, error) {
	o.Lease = cmp.Or(o.Lease, wire.DefaultLease).Truncate(time.Millisecond)
	o.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	if o.Getenv == nil {
		o.Getenv = os.Getenv
	}
	if o.Clock == nil {
		o.Clock = clock.Now
	}
	if o.Timeout < 0 || o.Grace < 0 {
		return o, wire.Errorf(wire.Code_INVALID_ARGUMENT, "the timeout and the grace period cannot be negative")
	}
	return o, wire.CheckLease(o.Lease).Err()
}

// bound gives a context the default timeout unless it has a deadline.
func (o *Options) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, o.Timeout)
}
