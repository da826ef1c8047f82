// Package descriptors shares out a daemon's file descriptors.
//
// One program that leaks connections would otherwise use them all. The member could then neither dial
// another replica nor write a snapshot, nor accept the `chubby status` that would show why.
// So the limit on open files is divided:
//
//   - A reserve is for the store, Raft, gossip, look-ups and metrics, each of which bounds its own use.
//   - A share is for connections that have not shown a certificate yet.
//   - The rest is for clients. New sessions leave an eighth of it to those that come back after a break. Half of
//     that is also for principals with few connections, so that one who leaks them keeps no other out.
//
// What new sessions have not taken is lent to spare connections, which are closed as it is needed.
//
// A client that finds no room gets one of a few overflow places, out of the reserve, until it has said what
// it wants. There it can still get the status, or be told why it is turned away.
//
// A few more places out of the reserve are for administrators, who need a session to find the leak. A process
// gets only one of those, since the program that leaks may be an administrator's too.
package descriptors

import (
	"container/list"
	"context"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"chubby/internal/quick"
	"chubby/internal/wire"
)

const (
	// OverflowTimeout is how long a client in the overflow may take to say Hello. Others are queueing behind it.
	OverflowTimeout = 250 * time.Millisecond

	overflowPlaces    = 16
	adminPlaces       = 8
	fewConnections    = 32
	maxStrangers      = 4096
	complaintInterval = time.Minute
)

// Budget is safe for concurrent use.
type Budget struct {
	limit      int
	forClients int
	overflow   chan struct{} // one element for each place that is taken

	mu         sync.Mutex // guards the rest, and the fields of every Place
	used       int
	lent       list.List        // of io.Closer, the oldest first
	admins     map[process]bool // those that have an administrator's place
	principals map[string]int   // how many places each has
	refused    uint64
	complained time.Time
}

// process is a client's process, as its Hello describes it.
type process struct {
	host      string
	namespace uint64
	pid       uint32
}

// Process returns the budget of this process, which all the members in it share.
var Process = sync.OnceValue(func() *Budget { return NewBudget(OpenFileLimit()) })

// NewBudget divides a limit on open files.
func NewBudget(limit int) *Budget {
	b := &Budget{limit: limit, overflow: make(chan struct{}, overflowPlaces), admins: map[process]bool{}, principals: map[string]int{}}
	reserve := min(256+limit/32, limit/2)
	b.forClients = limit - reserve - b.Strangers()
	return b
}

// Strangers returns how many connections may be open that have not shown a certificate yet.
func (b *Budget) Strangers() int { return min(b.limit/4, maxStrangers) }

func (b *Budget) forNewSessions() int { return b.forClients - b.forClients/8 }

// Refused returns how many clients have been turned away.
func (b *Budget) Refused() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.refused
}

// Place is what one connection has of the budget.
type Place struct {
	budget     *Budget
	count      int // of descriptors
	inOverflow bool
	principal  string   // empty until Own
	admin      *process // set while this is an administrator's place
}

// Charge counts descriptors that are never refused, such as another member's, so that clients make room for them.
func (b *Budget) Charge(count int) *Place {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.useLocked(count)
	return &Place{budget: b, count: count}
}

// Lend counts one descriptor until giveBack is called, or until a client needs it and conn is closed. It returns nil
// if there is none to lend.
func (b *Budget) Lend(conn io.Closer) (giveBack func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used+b.lent.Len() >= b.forNewSessions() || b.lent.Len() >= wire.MaxSessions {
		return nil
	}
	loan := b.lent.PushBack(conn)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.lent.Remove(loan)
	}
}

// Lent counts the descriptors that are on loan.
func (b *Budget) Lent() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lent.Len()
}

func (b *Budget) useLocked(count int) {
	for b.used += count; b.lent.Len() > 0 && b.used+b.lent.Len() > b.forNewSessions(); {
		go b.lent.Remove(b.lent.Front()).(io.Closer).Close() // TLS writes as it closes
	}
}

// Enter finds a place for a client that has just been accepted, among the others or else in the
// overflow. It waits while that is full too, and returns nil if ctx ends first.
func (b *Budget) Enter(ctx context.Context, count int) *Place {
	b.mu.Lock()
	admitted := b.takeLocked(count, b.forNewSessions())
	b.mu.Unlock()
	if !admitted {
		select {
		case b.overflow <- struct{}{}:
		case <-ctx.Done():
			return nil
		}
	}
	return &Place{budget: b, count: count, inOverflow: !admitted}
}

func (b *Budget) takeLocked(count, most int) bool {
	if b.used+count > most {
		return false
	}
	b.useLocked(count)
	return true
}

// Own counts the place as a principal's, until it is left. Call it once, before Admit.
func (p *Place) Own(principal string) {
	p.budget.mu.Lock()
	defer p.budget.mu.Unlock()
	if p.principal = principal; principal != "" {
		p.budget.principals[principal]++
	}
}

// InOverflow reports whether the client still needs Admit.
func (p *Place) InOverflow() bool {
	p.budget.mu.Lock()
	defer p.budget.mu.Unlock()
	return p.inOverflow
}

// Admit decides on a client that has said Hello. One that asks for the status stays in the overflow.
//
// Send the error only to a new client. A session would end at any refusal, so close its connection instead,
// and it will try again.
func (p *Place) Admit(hello *wire.Hello, admin bool, log *slog.Logger) *wire.Error {
	b := p.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if !p.inOverflow || hello.Status {
		return nil
	}
	most, has := b.forNewSessions(), b.principals[p.principal]-1
	if hello.Session != 0 {
		most = b.forClients
	} else if p.principal != "" && has < min(fewConnections, b.forClients/64) {
		most = (most + b.forClients) / 2
	}
	if b.takeLocked(p.count, most) {
		p.leaveOverflowLocked()
		return nil
	}
	if who := (process{hello.Host, hello.PidNamespace, hello.Pid}); admin && !b.admins[who] && len(b.admins) < adminPlaces {
		b.admins[who], p.admin = true, &who
		p.leaveOverflowLocked()
		return nil
	}
	refusal := wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the member has as many clients as its limit of %d open files allows, and %q has %d of them; "+
		"%s, or raise that limit (ulimit -Hn, LimitNOFILE) and restart the member", b.limit, p.principal, max(0, has), b.adviceLocked())
	if b.refused++; time.Since(b.complained) >= complaintInterval {
		b.complained = time.Now()
		log.Warn("clients are being turned away", "error", refusal)
	}
	return refusal
}

func (b *Budget) adviceLocked() string {
	if len(b.admins) < adminPlaces {
		return "look for a program that leaks sessions with `chubby sessions` as an administrator"
	}
	return "the places that it keeps for administrators are taken too, so find its clients with `ss -xtp` on its host and stop some"
}

func (p *Place) leaveOverflowLocked() {
	p.inOverflow = false
	<-p.budget.overflow
}

// Keep gives back all but count of the place's descriptors.
func (p *Place) Keep(count int) {
	p.budget.mu.Lock()
	defer p.budget.mu.Unlock()
	count = min(count, p.count)
	switch {
	case !p.inOverflow && p.admin == nil:
		p.budget.used -= p.count - count
	case count > 0: // a place out of the reserve is given back only whole
	case p.inOverflow:
		p.leaveOverflowLocked()
	default:
		delete(p.budget.admins, *p.admin)
		p.admin = nil
	}
	if p.count = count; count == 0 && p.principal != "" {
		if p.budget.principals[p.principal]--; p.budget.principals[p.principal] == 0 {
			delete(p.budget.principals, p.principal)
		}
		p.principal = ""
	}
}

// Leave gives the place up. It may be repeated.
func (p *Place) Leave() { p.Keep(0) }

// Bind returns conn with a Close that also leaves the place.
func (p *Place) Bind(conn net.Conn) net.Conn { return boundConn{conn, p} }

type boundConn struct {
	net.Conn
	place *Place
}

func (c boundConn) WriteBuffers(b net.Buffers) error { return quick.WriteBuffers(c.Conn, b) }

func (c boundConn) Close() error {
	defer c.place.Leave()
	return c.Conn.Close()
}
