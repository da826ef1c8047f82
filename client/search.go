package client

import (
	"context"
	"crypto/tls"
	"errors"
	"io/fs"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

const (
	staggerDelay    = 30 * time.Millisecond  // before the next address is tried beside a silent one
	handshakeDelay  = 200 * time.Millisecond // likewise, beside one that has taken the connection
	avoidDelay      = time.Second            // before a second connection to a silent master
	firstRetryDelay = 5 * time.Millisecond
	firstAttempt    = 2 * time.Second // attempts that run out of time get twice as long, up to
	longestAttempt  = 16 * time.Second
	restartTime     = 500 * time.Millisecond // within which a local daemon that is restarting is back
	maxAddresses    = 64
	devStartup      = 2 * time.Second // how long a `chubby dev` that may be starting is waited for
	devRetryDelay   = 50 * time.Millisecond
)

var errNoAnswer = errors.New("no answer")

// contact is a member's final answer to a Hello, with the link that it came on.
type contact struct {
	address     string
	link        *wire.Link
	reply       *wire.ServerMessage
	sentAt      time.Duration
	credentials *pki.Credentials // that it was made with, or older ones
}

// report is news from one address: a contact, a redirect, a failure, or else a connection.
type report struct {
	address     string
	contact     *contact
	redirect    *wire.Redirect
	err         error
	handshaking bool // the connection is not ready yet
}

// search says Hello to as many members as it takes for one to answer. Members that have no master keep
// the Hello, and answer it as soon as there is one, so nobody polls.
type search struct {
	opts      *Options
	endpoints *endpoints
	hello     *wire.ClientMessage
	pace

	reports    chan report
	wake       map[string]chan struct{} // for each address being tried
	failures   map[string]error         // for each whose last attempt failed
	greeted    map[string]bool          // for each that took the Hello, and has at worst been silent since
	reached    bool                     // a member has sent a redirect
	metSilence bool                     // an address has been silent for a whole slack, so the rest are tried without one
	began      time.Time
	underWay   atomic.Int32 // attempts whose host has taken the connection
}

func findMember(ctx context.Context, opts *Options, e *endpoints, hello *wire.Hello, p pace) (*contact, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &search{
		opts: opts, endpoints: e, pace: p,
		hello:   helloMessage(hello),
		reports: make(chan report), wake: map[string]chan struct{}{}, failures: map[string]error{},
		greeted: map[string]bool{}, began: time.Now(),
	}
	return s.run(ctx)
}

func helloMessage(hello *wire.Hello) *wire.ClientMessage {
	hello.Version, hello.NewestVersion = wire.Version, wire.NewestCellVersion
	return &wire.ClientMessage{Body: &wire.ClientMessage_Hello{Hello: hello}}
}

func (s *search) run(ctx context.Context) (*contact, error) {
	if s.unhurried() {
		wait.SleepOrWake(ctx, rand.N(s.slack), s.hurry)
	} else if s.jitter > 0 {
		wait.Sleep(ctx, rand.N(s.jitter))
	}
	untried := s.endpoints.all()
	for {
		var stagger <-chan time.Time
		if len(untried) > 0 {
			s.try(ctx, untried[0])
			delay := staggerDelay + 2*s.patience
			if !s.metSilence {
				delay = s.paced(delay)
			}
			untried, stagger = untried[1:], time.After(delay)
		}
		if c, err := s.await(ctx, stagger, len(untried) == 0); c != nil || err != nil {
			return c, err
		}
	}
}

// await handles reports until the search is over or it is time to try another address.
func (s *search) await(ctx context.Context, stagger <-chan time.Time, triedAll bool) (*contact, error) {
	var hurry <-chan struct{}
	if s.unhurried() {
		hurry = s.hurry
	}
	for {
		select {
		case <-hurry:
			return nil, nil
		case <-ctx.Done():
			return nil, s.giveUp(ctx)
		case <-stagger:
			s.metSilence = true
			return nil, nil
		case r := <-s.reports:
			switch {
			case r.contact != nil:
				return r.contact, nil
			case r.err != nil:
				s.failures[r.address] = r.err
				s.greeted[r.address] = s.greeted[r.address] && errors.Is(r.err, errNoAnswer)
				if triedAll {
					return nil, s.finalError()
				}
				return nil, nil
			case r.handshaking:
				// The host is there, and its member is likely just busy with others' handshakes. A second
				// one elsewhere would only make the crowd larger.
				if stagger != nil {
					stagger = time.After(s.paced(s.handshakeTime()))
				}
				continue
			case r.redirect == nil:
				s.greeted[r.address] = true
				continue
			}
			s.reached = true
			delete(s.failures, r.address)
			if r.redirect.Address == "" || s.endpoints.local {
				return nil, nil
			}
			s.try(ctx, r.redirect.Address)
		}
	}
}

// try starts on an address, or cuts short its wait after a failure.
func (s *search) try(ctx context.Context, address string) {
	if wake, ok := s.wake[address]; ok {
		wait.Wake(wake)
	} else if len(s.wake) < maxAddresses {
		s.wake[address] = make(chan struct{}, 1)
		go s.dialLoop(ctx, address, s.wake[address])
	}
}

// dialLoop tries one address until it answers or the search ends.
func (s *search) dialLoop(ctx context.Context, address string, wake <-chan struct{}) {
	pause, limit := min(avoidDelay, s.opts.Lease/6), max(firstAttempt+32*s.patience, s.paced(0)*3/2)
	if s.endpoints.local {
		// The daemon follows the master itself. When it is slow, more connections make it slower.
		pause, limit = s.opts.Lease/3, longestAttempt
	}
	if address == s.avoid {
		wait.Sleep(ctx, pause)
	}
	for delay := firstRetryDelay; ctx.Err() == nil; delay = min(2*delay, s.longestRetryDelay()) {
		attempt, stop := context.WithTimeout(ctx, limit)
		c, err := s.greet(attempt, address)
		timedOut := attempt.Err() != nil
		stop()
		if err == nil {
			if !s.tell(ctx, report{contact: c}) {
				c.link.Close()
			}
			return
		}
		if timedOut {
			limit, err = max(limit, min(2*limit, longestAttempt)), errNoAnswer
		}
		if s.endpoints.guessed.Load() {
			delay = min(delay, devRetryDelay)
		}
		if s.endpoints.local && time.Since(s.began) < restartTime && errors.Is(err, fs.ErrNotExist) {
			delay = firstRetryDelay // looking for a socket costs nobody else anything
		}
		s.tell(ctx, report{address: address, err: pki.Explain(err)})
		if s.unhurried() && !timedOut {
			wait.SleepOrWake(ctx, rand.N(min(s.slack, time.Second)), s.hurry)
		}
		wait.SleepOrWake(ctx, delay/2+rand.N(delay/2), wake)
		if s.inCrowd() {
			s.giveWay(ctx)
		}
	}
}

// giveWay comes before a further attempt at an address. If ten thousand clients each dialled a dead replica three
// times a second, and at once dialled again a live one whose queue was full, no time would be left for handshakes.
func (s *search) giveWay(ctx context.Context) {
	wait.Sleep(ctx, rand.N(min(2*s.patience, s.opts.Lease/6)))
	for end := time.Now().Add(s.handshakeTime()); s.underWay.Load() > 0 && time.Now().Before(end) && wait.Sleep(ctx, s.patience); { //nolint:revive // it only waits
	}
}

// longestRetryDelay is short while there is a lease to save.
func (s *search) longestRetryDelay() time.Duration {
	if s.leaseRuns() {
		return min(time.Second, s.opts.Lease/32)
	}
	return min(time.Second, s.opts.Lease/8)
}

func (s *search) greet(ctx context.Context, address string) (*contact, error) {
	var counted int32
	c, err := greet(ctx, s.opts, s.endpoints, address, s.hello, func(r report) {
		if r.handshaking {
			counted = 1
			s.underWay.Add(counted)
		}
		s.tell(ctx, r)
	})
	s.underWay.Add(-counted)
	if err != nil {
		return nil, err
	}
	if refusal := c.reply.GetRefusal(); refusal != nil && !s.speaksForTheCell(refusal) {
		c.link.Close()
		return nil, refusal
	}
	return c, nil
}

// greet says Hello at one address, and tells of its progress until there is a final answer.
func greet(ctx context.Context, opts *Options, e *endpoints, address string, hello *wire.ClientMessage, tell func(report)) (*contact, error) {
	credentials := e.credentials.Load()
	conn, err := e.reach(ctx, address, hello.GetHello(), func() { tell(report{address: address, handshaking: true}) })
	if err != nil {
		return nil, err
	}
	c := &contact{address: address, link: wire.NewLink(conn), sentAt: opts.Clock(), credentials: credentials}
	keep := context.AfterFunc(ctx, c.link.Close)
	c.link.Send(0, hello)
	e.guessed.Store(false)
	tell(report{address: address})
	for {
		if c.reply, err = receive(c.link); err != nil || c.reply.GetRedirect() == nil {
			break
		}
		tell(report{address: address, redirect: c.reply.GetRedirect()})
	}
	if !keep() {
		return nil, ctx.Err()
	}
	if err == nil && c.reply.GetStatus() == nil && isAgent(conn) {
		err = errors.New("an agent answered as if it were the master")
	}
	if err != nil {
		c.link.Close()
		return nil, err
	}
	return c, nil
}

// speaksForTheCell tells a refusal that any member would give from one that may be this member's alone,
// as when it runs another version or has too many connections.
func (s *search) speaksForTheCell(refusal *wire.Error) bool {
	switch refusal.Code {
	case wire.Code_SESSION_EXPIRED, wire.Code_PERMISSION_DENIED:
		return true
	case wire.Code_INVALID_ARGUMENT:
		return false
	}
	return s.leaseLeft == nil // a new session can do without; one that holds locks tries again
}

// isAgent reports whether the peer on the network is no replica. An agent's host is trusted less: it may
// say where the master is, but a lock that it claimed to grant would mean nothing.
func isAgent(conn net.Conn) bool {
	secure, ok := conn.(*tls.Conn)
	return ok && pki.PeerOf(secure.ConnectionState()).Role != pki.RoleReplica
}

func (s *search) tell(ctx context.Context, r report) bool {
	if ctx.Err() != nil {
		return false
	}
	select {
	case s.reports <- r:
		return true
	case <-ctx.Done():
		return false
	}
}

func receive(link *wire.Link) (*wire.ServerMessage, error) {
	_, payload, err := link.Receive()
	if err != nil {
		return nil, err
	}
	if len(payload) == 0 {
		return nil, errors.New("the member closed the connection")
	}
	return wire.DecodeServerMessage(payload)
}
