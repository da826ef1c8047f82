// Package workload drives clients and faults against a cell, and records what happens. It serves
// both the simulation and real processes.
package workload

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"chubby/client"
	"chubby/internal/wire"
	. "chubby/tests/faults/history" //nolint:staticcheck // its verbs are this package's vocabulary
)

const (
	dirs  = 2
	locks = 2
)

// Client is one user of the cell.
type Client struct {
	Name string
	Caller
	Lease, Grace time.Duration
	Cached       bool
	Threads      int  // that make random calls. Two more sample the session and follow its watch.
	Admin        bool // it also forces releases and expires sessions
	NoPeek       bool // its language cannot read from the cache alone
	Trees        bool // it reads and follows the round's tree, which the first release cannot
}

// Round is a spell of faults, then calm until every client has got its work done, then an audit.
type Round struct {
	*History
	Users      []Client
	Auditor    Caller
	Mortal     *Mortal          // or nil
	Heavy      *Heavy           // or nil
	Candidates []client.Options // of administrators, one for each program on a client.Client
	Now        func() time.Duration
	Pace       time.Duration // the mean pause between a thread's calls
	Patience   time.Duration // how long progress may take once it is calm

	calm      atomic.Bool
	deadline  atomic.Int64
	values    atomic.Int64
	anybody   atomic.Int64           // a recent session
	sequencer atomic.Pointer[string] // a recent hold's

	mu      sync.Mutex
	samples map[sample]int // places in Ops
}

// sample names a repeated observation, of which only the latest is kept.
type sample struct {
	session, token int64
	text           string
	code           wire.Code
}

// Run fills in the History. The cell must be whole again when disturb returns.
func (r *Round) Run(disturb func() []Fault) {
	r.samples = map[sample]int{}
	r.deadline.Store(int64(Never))
	var users sync.WaitGroup
	for i, c := range r.Users {
		users.Go(func() { r.use(c, rand.New(rand.NewPCG(r.Seed, uint64(i)+1))) })
	}
	if r.Mortal != nil {
		users.Go(func() { r.dieRepeatedly(rand.New(rand.NewPCG(r.Seed, 100))) })
	}
	if r.Heavy != nil {
		users.Go(func() { r.strain(rand.New(rand.NewPCG(r.Seed, 101))) })
	}
	users.Go(r.runCandidates)
	r.Faults = disturb()
	r.Calm = r.Now()
	r.deadline.Store(int64(r.Calm + r.Patience))
	r.calm.Store(true)
	users.Wait()
	r.audit()
	slices.SortStableFunc(r.Ops, func(a, b *Op) int { return cmp.Compare(a.Begin, b.Begin) })
}

func (r *Round) overdue() bool { return r.Now() > time.Duration(r.deadline.Load()) }

// giveUp reports whether it is too late, and if so, notes that the client is stuck.
func (r *Round) giveUp(client string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	overdue := r.overdue()
	if overdue {
		r.Stuck = append(r.Stuck, client)
	}
	return overdue
}

func (r *Round) root() string          { return "/" + r.Name }
func (r *Round) dir(i int) string      { return fmt.Sprintf("/%s/d%d", r.Name, i) }
func (r *Round) lockPath(i int) string { return fmt.Sprintf("/%s/lock%d", r.Name, i) }
func (r *Round) newValue() string      { return fmt.Sprint("v", r.values.Add(1)) }

func (r *Round) record(op *Op) {
	if op.Verb == Peek && op.Code == wire.Code_TIMEOUT || op.Verb == Poll && len(op.Items) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if op.Verb == State || op.Verb == Valid {
		key := sample{op.Session, op.Number, op.Text, op.Code}
		if i, ok := r.samples[key]; ok {
			if r.Ops[i].Begin < op.Begin {
				r.Ops[i] = op
			}
			return
		}
		r.samples[key] = len(r.Ops)
	}
	r.Ops = append(r.Ops, op)
}

// use lives one session after another, until one has got its work done in the calm.
func (r *Round) use(c Client, random *rand.Rand) {
	for done := false; !done; {
		if r.giveUp(c.Name) {
			return
		}
		if s := r.connect(c); s != nil {
			done = s.live(random)
			s.call(Request{Verb: Close})
		} else {
			time.Sleep(r.Pace)
		}
	}
}

// audit reads every file, and waits for the locks and ephemeral files of those who left to go.
func (r *Round) audit() {
	r.deadline.Store(int64(r.Now() + r.Patience))
	var s *session
	for s == nil && !r.giveUp(Auditor) {
		s = r.connect(Client{Name: Auditor, Caller: r.Auditor, Lease: wire.MaxLease})
	}
	if s == nil {
		return
	}
	until := func(verb Verb, path string, wanted func(Reply) bool) {
		for !wanted(s.call(Request{Verb: verb, Path: path, TimeoutMs: calmTimeoutMs})) && !r.giveUp(Auditor) {
			time.Sleep(4 * r.Pace)
		}
	}
	for i := range locks {
		for _, verb := range []Verb{Waiters, Holders} {
			until(verb, r.lockPath(i), func(r Reply) bool { return r.OK() && len(r.Items) == 0 })
		}
	}
	for i := range dirs {
		for _, name := range FileNames {
			until(Read, r.dir(i)+"/"+string(name), func(r Reply) bool {
				return r.Code == wire.Code_NOT_FOUND || r.OK() && string(name) != EphemeralName
			})
		}
	}
	until(List, r.root()+"/"+OnceDir, func(r Reply) bool { return r.Answered() })
	s.call(Request{Verb: Close})
}
