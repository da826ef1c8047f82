package client

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"chubby/internal/wait"
	"chubby/internal/wire"
)

// Client has a session's calls, and outlives its session. It connects at first use, and again at the first
// use after an expiry, which `chubby recover` also causes.
//
// Its followers, registrations, campaigns and lock requests go on in the next session. Holds, handles and
// watches end with the session that made them. A call that a session's end cuts short is made again in the
// next, unless it is a change that had been sent: that gives ErrOutcomeUnknown.
//
// So a write can succeed after a hold of the same Client was lost. Guard it with the hold's sequencer.
type Client struct {
	opts    Options
	invalid error // what is wrong with opts
	current atomic.Pointer[Session]
	ctx     context.Context // ends with Close
	stop    context.CancelFunc

	mu      sync.Mutex // guards the rest, and writes to current. It comes before any session's.
	status  status     // for OnState; only its state is used
	attempt *attempt   // the one that is running, or that made the current session
	failure error      // of the last attempt, if it failed
	past    []*Session // those that have ended, but may still have a hold that lingers
}

// attempt is one call of Connect, which all who need a session wait for. It has a goroutine of its own, or
// calls with short timeouts could keep cancelling it.
type attempt struct {
	done     chan struct{} // closed when the rest is set
	err      error
	timedOut bool
}

// New returns a Client. It does not touch the network, and its calls report any fault in the options.
// OnState hears of Expired when a session ends, and of Safe when the next begins.
func New(opts Options) *Client {
	c := &Client{}
	c.opts, c.invalid = opts.withDefaults()
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.status = status{mu: &c.mu, onState: opts.OnState, changed: make(chan struct{})}
	return c
}

// Session returns the current session, and connects if there is none. If it is closed, the Client makes another.
func (c *Client) Session(ctx context.Context) (*Session, error) {
	if s := c.liveFor(ctx); s != nil {
		return s, nil
	}
	ctx, cancel := c.opts.bound(ctx)
	defer cancel()
	return c.await(ctx)
}

// Current returns the latest session, which may have ended, or nil before the first. It never connects.
func (c *Client) Current() *Session { return c.current.Load() }

// live returns the current session, or nil if there is none or it has ended.
func (c *Client) live() *Session {
	if s := c.current.Load(); s != nil && !wait.IsClosed(s.Done()) {
		return s
	}
	return nil
}

// liveFor is live for a call that is about to use the session.
func (c *Client) liveFor(ctx context.Context) *Session {
	s := c.live()
	if s != nil {
		moveTask(ctx, s)
	}
	return s
}

// await is Session without the default timeout.
func (c *Client) await(ctx context.Context) (*Session, error) {
	for {
		if s := c.liveFor(ctx); s != nil {
			return s, nil
		}
		a, err := c.connect()
		if err != nil {
			return nil, err
		}
		select {
		case <-a.done:
			if a.err != nil && !a.timedOut && c.Err() == nil {
				return nil, a.err
			}
		case <-ctx.Done():
			return nil, c.whyUnconnected(ctx)
		}
	}
}

func (c *Client) whyUnconnected(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch err := interrupted(ctx); {
	case !errors.Is(err, ErrTimeout):
		return err
	case errors.Is(c.failure, ErrUnavailable):
		return c.failure
	}
	return wire.Errorf(wire.Code_UNAVAILABLE, "the cell gave no session in time; `chubby status` shows which members are running")
}

// connect returns the attempt to wait for, which it starts if need be.
func (c *Client) connect() (*attempt, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.Err() != nil:
		return nil, c.Err()
	case c.invalid != nil:
		return nil, c.invalid
	case c.attempt == nil || wait.IsClosed(c.attempt.done) && c.live() == nil:
		if c.current.Load() != nil {
			c.tellLocked(Expired)
		}
		c.attempt = &attempt{done: make(chan struct{})}
		go c.try(c.attempt)
	}
	return c.attempt, nil
}

// try gives up a little before a call with the default timeout does, so that such a call can say what
// became of each address.
func (c *Client) try(a *attempt) {
	ctx, cancel := context.WithTimeout(c.ctx, max(c.opts.Timeout, time.Second)/20*19)
	defer cancel()
	opts := c.opts
	opts.OnState = func(state State) { c.onState(a, state) }
	s, err := Connect(ctx, opts)

	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(a.done)
	a.err, a.timedOut, c.failure = err, ctx.Err() != nil, err
	if err != nil {
		return
	}
	if old := c.current.Swap(s); old != nil {
		c.past = slices.DeleteFunc(append(c.past, old), func(s *Session) bool { return wait.IsClosed(s.hungUp) })
	}
	c.tellLocked(Safe)
}

func (c *Client) onState(of *attempt, state State) {
	<-of.done
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.attempt == of {
		c.tellLocked(min(state, Expired)) // a session that was closed by itself is replaced like any other
	}
}

func (c *Client) tellLocked(state State) {
	if state != c.status.state && c.status.state != Closed {
		c.status.set(state)
	}
}

// State returns how the current session stands. Before the first it is Jeopardy, since there is no lease.
func (c *Client) State() State {
	switch s := c.current.Load(); {
	case c.Err() != nil:
		return Closed
	case s == nil:
		return Jeopardy
	default:
		return min(s.State(), Expired)
	}
}

// Done is closed once the Client is.
func (c *Client) Done() <-chan struct{} { return c.ctx.Done() }

var errClientClosed = wire.Errorf(wire.Code_CLOSED, "the client is closed")

// Err is nil until the Client is closed.
func (c *Client) Err() error {
	if c.ctx.Err() != nil {
		return errClientClosed
	}
	return nil
}

// Close ends the session as Session.Close does, and with it all that the Client keeps going. The result is always nil.
func (c *Client) Close() error {
	c.mu.Lock()
	c.stop()
	c.tellLocked(Closed)
	a := c.attempt
	c.mu.Unlock()
	if a != nil {
		<-a.done // which may have succeeded in spite of the cancel
	}
	c.mu.Lock()
	sessions := append(slices.Clone(c.past), c.current.Load())
	c.mu.Unlock()
	var closing sync.WaitGroup
	for _, s := range sessions {
		if s != nil {
			closing.Go(func() { _ = s.Close() })
		}
	}
	closing.Wait()
	return nil
}

// inSession makes a call in the current session, and again in the next if the session's end cuts it short.
// The default timeout covers all of that.
func inSession[T any](ctx context.Context, c *Client, call func(context.Context, *Session) (T, error)) (T, error) {
	began := time.Now()
	if s := c.liveFor(ctx); s != nil {
		if result, err := call(ctx, s); !s.cutShort(ctx, err) {
			return result, err
		}
	}
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, began.Add(c.opts.Timeout))
		defer cancel()
	}
	return inSomeSession(ctx, c, call)
}

// inSomeSession is inSession without the default timeout.
func inSomeSession[T any](ctx context.Context, c *Client, call func(context.Context, *Session) (T, error)) (result T, err error) {
	for {
		s, err := c.await(ctx)
		if err != nil {
			return *new(T), err
		}
		if result, err = call(ctx, s); !s.cutShort(ctx, err) {
			return result, err
		}
	}
}

// change is inSession for a call that must not apply twice.
//
// One that was still unsent at its session's end gets the very error that ended the session, and may be made
// again. One that had been sent gets ErrOutcomeUnknown. It may also get the cell's reply that the session is gone,
// but that could be the reply to a resend of a change that had applied.
func change[T any](ctx context.Context, c *Client, call func(context.Context, *Session) (T, error)) (T, error) {
	return inSession(ctx, c, func(ctx context.Context, s *Session) (T, error) {
		result, err := call(ctx, s)
		if errors.Is(err, ErrSessionExpired) && err != s.Err() { //nolint:errorlint // see above
			err = outcomeUnknown(err)
		}
		return result, err
	})
}

// cutShort reports whether a call failed because the session has ended. The cell's reply may say so just before
// the session itself is told, and then this waits for that. If the context ends first, the next attempt fails at once,
// with that as its error: a Client does not expire.
func (s *Session) cutShort(ctx context.Context, err error) bool {
	if errors.Is(err, ErrSessionExpired) {
		select {
		case <-s.Done():
		case <-ctx.Done():
		}
		return true
	}
	return errors.Is(err, ErrClosed) && s.Err() != nil
}
