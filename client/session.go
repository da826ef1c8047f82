package client

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"chubby/internal/local"
	"chubby/internal/wire"
)

// closeTimeout bounds how long Close waits for the cell. It outlasts a fail-over and a cache lease.
const closeTimeout = 2 * time.Second

// State is how a session stands with its cell.
type State int

// A session goes between Safe and Jeopardy until it is Expired or Closed.
const (
	Safe     State = iota // its lease is running
	Jeopardy              // its lease has run out here, but the cell may still have it
	Expired
	Closed
)

func (s State) String() string { return [...]string{"safe", "jeopardy", "expired", "closed"}[s] }

// Session is a lease on a cell, and all that is held under it.
type Session struct {
	opts      Options
	endpoints *endpoints
	key       uint64
	id        uint64
	cell      string
	principal string

	deadline atomic.Int64  // the end of the lease on opts.Clock; written under mu
	done     chan struct{} // closed on Expired or Closed
	gone     chan struct{} // closed when there is nothing more to say to the cell

	mu      sync.Mutex
	state   State
	err     error         // why it ended
	changed chan struct{} // closed and replaced when the state or a hold changes
	news    []State       // for OnState; the first is being delivered
	holds   map[uint64]*Hold
	watches map[uint64]*Watch
	connection
	timers
	calls
	cache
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
	s := &Session{opts: opts, done: make(chan struct{}), gone: make(chan struct{}), changed: make(chan struct{})}
	if s.endpoints, err = findEndpoints(opts); err != nil {
		return nil, err
	}
	var key [8]byte
	_, _ = rand.Read(key[:]) // never fails
	s.key = binary.BigEndian.Uint64(key[:])

	ctx, cancel := opts.bound(ctx)
	defer cancel()
	c, err := findMember(ctx, &s.opts, s.endpoints, s.hello(), pace{})
	if err != nil {
		return nil, err
	}
	welcome := c.reply.GetWelcome()
	if welcome == nil {
		c.link.Close()
		return nil, refusal(c.reply)
	}
	s.id, s.cell, s.principal = welcome.Session, welcome.Cell, welcome.Principal
	s.holds, s.watches = map[uint64]*Hold{}, map[uint64]*Watch{}
	s.commands, s.queries = map[uint64]*call{}, map[uint64]*call{}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer, s.connectedAt = time.AfterFunc(opts.Lease, s.tick), opts.Clock()
	s.attach(c)
	return s, nil
}

var identity = sync.OnceValues(func() (string, uint64) {
	host, _ := os.Hostname() // only ever shown to people
	return strings.ToValidUTF8(host, "?"), local.PIDNamespace()
})

func (s *Session) hello() *wire.Hello {
	host, namespace := identity()
	return &wire.Hello{
		Session: s.id, Key: s.key, LeaseMs: uint32(s.opts.Lease.Milliseconds()), Term: s.term,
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

// State returns how the session stands now.
func (s *Session) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noticeLapse(s.opts.Clock())
	return s.state
}

// Done is closed once the session is expired or closed.
func (s *Session) Done() <-chan struct{} { return s.done }

// Err says why the session ended, and is nil until it has.
func (s *Session) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Close ends the session: its holds read invalid, its calls return, and the cell frees its locks
// and ephemeral files. If the cell is out of reach for two seconds, the lease does that instead.
// The result is always nil.
func (s *Session) Close() error {
	s.mu.Lock()
	s.end(Closed, ErrClosed)
	s.sayFarewell()
	s.mu.Unlock()
	<-s.gone
	return nil
}

// end takes away all that the program had under the session. It tells the cell nothing.
func (s *Session) end(state State, cause error) {
	if s.err != nil {
		return
	}
	s.err = cause
	for _, h := range s.holds {
		h.lose()
	}
	s.emptyCache()
	s.endCacheLease()
	s.failCalls(cause)
	for _, w := range s.watches {
		w.fail(cause)
	}
	s.setState(state)
	close(s.done)
}

// sayFarewell tells the cell that the ended session may go, and hangs up once it has.
func (s *Session) sayFarewell() {
	if s.farewell != nil || s.hungUp {
		return
	}
	s.lastSeq++
	s.farewell = commandMessage(&wire.Command{Seq: s.lastSeq, Op: &wire.Command_CloseSession{CloseSession: &wire.CloseSession{}}})
	s.hurrySearch()
	s.send(s.farewell)
	s.expectAnswer()
	s.farewellTimer = time.AfterFunc(closeTimeout, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.hangUp()
	})
}

// expire ends the session for a reason that is not its owner's. As nothing reads valid any more,
// the cell need not wait out the lease, unless a hold asked for time to clean up.
func (s *Session) expire(cause error) {
	s.end(Expired, cause)
	if s.link == nil {
		s.hangUp()
	} else {
		s.leaveUnlessLingering()
	}
}

func (s *Session) leaveUnlessLingering() {
	for _, h := range s.holds {
		if h.linger {
			return
		}
	}
	s.sayFarewell()
}

func (s *Session) setState(state State) {
	s.state = state
	s.announce()
	if s.opts.OnState != nil {
		if s.news = append(s.news, state); len(s.news) == 1 {
			go s.deliverNews(state)
		}
	}
}

func (s *Session) deliverNews(state State) {
	for more := true; more; {
		s.opts.OnState(state)
		s.mu.Lock()
		s.news = s.news[1:]
		if more = len(s.news) > 0; more {
			state = s.news[0]
		}
		s.mu.Unlock()
	}
}

// announce wakes those who wait for a hold to change.
func (s *Session) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}
