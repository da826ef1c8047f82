package client

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"os"
	"strings"
	"sync"
	"time"

	"chubby/internal/local"
	"chubby/internal/wire"
)

// closeTimeout bounds how long Close waits for the cell. It outlasts a fail-over and a cache lease.
const closeTimeout = 2 * time.Second

// Session is a lease on a cell, and all that is held under it.
type Session struct {
	Admin // the calls that look after the cell itself

	opts      Options
	endpoints *endpoints
	key       uint64
	id        uint64
	cell      string
	principal string
	isAdmin   bool
	hungUp    chan struct{} // closed when there is nothing more to say to the cell

	mu      sync.Mutex
	status  status
	conn    connection
	lease   leaseTimer
	cache   cache
	calls   callQueue
	holds   holdTable
	watches watchTable

	abandonedTasks int // whose barriers stand

	closing      *wire.ClientMessage // the command that closes the session, which is sent again on each new link
	closingTimer *time.Timer
}

func newSession(opts Options, endpoints *endpoints) *Session {
	var key [8]byte
	_, _ = rand.Read(key[:]) // never fails
	s := &Session{opts: opts, endpoints: endpoints, key: binary.BigEndian.Uint64(key[:]), hungUp: make(chan struct{})}
	s.Admin = Admin{s}
	s.status = status{mu: &s.mu, onState: opts.OnState, done: make(chan struct{}), changed: make(chan struct{})}
	s.lease = leaseTimer{conn: &s.conn, status: &s.status, clock: opts.Clock, length: opts.Lease, grace: opts.Grace, elsewhere: !endpoints.local, lacksSpare: endpoints.lacksSpare}
	s.cache = cache{conn: &s.conn, status: &s.status, lease: &s.lease}
	s.calls = callQueue{conn: &s.conn, status: &s.status, lease: &s.lease, cache: &s.cache, commands: map[uint64]*call{}, queries: map[uint64]*call{}}
	s.holds = holdTable{status: &s.status, lease: &s.lease, calls: &s.calls, byRequest: map[uint64]*Hold{}}
	s.watches = watchTable{conn: &s.conn, byID: map[uint64]*Watch{}}
	return s
}

// Connect starts a session. It waits for the cell as long as any call does.
func Connect(ctx context.Context, opts Options) (*Session, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	if err := checkClock(opts.Clock(), wire.Code_PERMISSION_DENIED); err != nil {
		return nil, err
	}
	endpoints, err := findEndpoints(opts)
	if err != nil {
		return nil, err
	}
	s := newSession(opts, endpoints)
	ctx, cancel := opts.bound(ctx)
	defer cancel()
	found, err := findMember(ctx, &s.opts, s.endpoints, s.hello(), pace{})
	if err != nil {
		return nil, err
	}
	welcome := found.reply.GetWelcome()
	if welcome == nil {
		found.link.Close()
		return nil, refusal(found.reply)
	}
	s.id, s.cell, s.principal = welcome.Session, welcome.Cell, welcome.Principal
	s.isAdmin = welcome.Admin

	s.mu.Lock()
	defer s.mu.Unlock()
	s.lease.timer, s.lease.connectedAt = time.AfterFunc(opts.Lease, s.tick), opts.Clock()
	s.attachLocked(found)
	followCredentials(s)
	return s, nil
}

var identity = sync.OnceValues(func() (string, uint64) {
	host, _ := os.Hostname() // only ever shown to people
	return strings.ToValidUTF8(host, "?"), local.PIDNamespace()
})

func (s *Session) hello() *wire.Hello {
	host, namespace := identity()
	return &wire.Hello{
		Session: s.id, Key: s.key, LeaseMs: uint32(s.opts.Lease.Milliseconds()), Term: s.conn.term,
		Host: host, Pid: uint32(os.Getpid()), PidNamespace: namespace, Witness: !s.opts.NoWitness,
	}
}

func refusal(reply *wire.ServerMessage) error {
	if err := reply.GetRefusal(); err != nil {
		return err
	}
	return wire.Errorf(wire.Code_INTERNAL, "the member's answer makes no sense; is it a newer version?")
}

// ID returns the number that the cell knows the session by.
func (s *Session) ID() uint64 { return s.id }

// Principal returns the name that access lists know the session by.
func (s *Session) Principal() string { return s.principal }

// IsAdmin reports whether the session is an administrator's, which passes every check. A master of the first
// release does not say, and then it is false.
func (s *Session) IsAdmin() bool { return s.isAdmin }

// State returns how the session stands now.
func (s *Session) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noticeLapseLocked(s.opts.Clock())
	return s.status.state
}

// Done is closed once the session is expired or closed.
func (s *Session) Done() <-chan struct{} { return s.status.done }

// Err says why the session ended, and is nil until it has.
func (s *Session) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status.err
}

// Close ends the session: its holds read invalid, its calls return, and the cell frees its locks
// and ephemeral files. If the cell is out of reach for two seconds, the lease does that instead.
// The result is always nil.
func (s *Session) Close() error {
	s.mu.Lock()
	s.endLocked(Closed, ErrClosed)
	s.sendCloseLocked()
	s.mu.Unlock()
	<-s.hungUp
	return nil
}

// A session ends in up to three steps. endLocked ends it for the program. sendCloseLocked tells the cell that it
// need not wait out the lease. hangUpLocked ends all traffic.

// endLocked takes away all that the program had under the session.
func (s *Session) endLocked(state State, cause error) {
	if s.status.ended() {
		return
	}
	s.status.err = cause
	s.holds.loseAll()
	s.cache.drop()
	s.calls.failAll(cause)
	s.watches.failAll(cause)
	s.status.set(state)
	close(s.status.done)
}

// expireLocked ends the session for a reason that is not its owner's.
func (s *Session) expireLocked(cause error) {
	s.endLocked(Expired, cause)
	if !s.conn.up() {
		s.hangUpLocked()
	} else if !s.holds.anyLingers() { // which has asked for the rest of the lease to stop its work in
		s.sendCloseLocked()
	}
}

func (s *Session) sendCloseLocked() {
	if s.closing != nil || s.lease.stopped {
		return
	}
	s.calls.lastSeq++
	s.closing = commandMessage(&wire.Command{Seq: s.calls.lastSeq, Op: &wire.Command_CloseSession{CloseSession: &wire.CloseSession{}}})
	s.conn.hurrySearch()
	s.conn.send(s.closing)
	s.lease.expectAnswer()
	s.closingTimer = time.AfterFunc(closeTimeout, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.hangUpLocked()
	})
}

func (s *Session) hangUpLocked() {
	if s.lease.stopped {
		return
	}
	s.detachLocked()
	s.lease.stop()
	s.endpoints.spare.drop()
	if s.closingTimer != nil {
		s.closingTimer.Stop()
	}
	close(s.hungUp)
}
