// Package check decides whether a history keeps the cell's guarantees.
package check

import (
	"errors"
	"fmt"
	"sort"
	"time"

	. "chubby/tests/faults/history" //nolint:staticcheck // its verbs are this package's vocabulary
)

// Each checker has its own error.
var (
	ErrFiles      = errors.New("files are not linearizable")
	ErrTrees      = errors.New("a revision stood for two trees, or fell")
	ErrLocks      = errors.New("locks are not linearizable")
	ErrUndecided  = errors.New("the search for a linearization ran out of time")
	ErrOverlap    = errors.New("conflicting holds overlap")
	ErrLockDelay  = errors.New("a lock-delay was cut short")
	ErrTokens     = errors.New("tokens do not rise")
	ErrOrder      = errors.New("a waiter was overtaken")
	ErrOnce       = errors.New("a call did not apply exactly once")
	ErrMissed     = errors.New("a watch missed a change")
	ErrOrphan     = errors.New("something outlived its owner")
	ErrDiverged   = errors.New("replicas differ")
	ErrRaft       = errors.New("a rule of Raft was broken")
	ErrProgress   = errors.New("no progress without faults")
	ErrMajority   = errors.New("a majority was connected and did not serve")
	ErrDeadHolder = errors.New("a dead holder kept its lock")
	ErrCost       = errors.New("a member took too much memory")
	ErrClient     = errors.New("a Client broke a promise")
	ErrExpiry     = errors.New("a session expired without cause")
)

// All runs every checker, and returns the first finding of each.
func All(h *History) error {
	x := newIndex(h)
	return errors.Join(x.files(), x.trees(), x.locks(), x.overlap(), x.tokens(), x.order(), x.once(), x.missed(),
		x.orphans(), x.replicas(), x.progress(), x.expiry(), x.deadHolders(), first(ErrMajority, h.Outages), first(ErrCost, h.Excesses),
		first(ErrClient, h.Lapses))
}

// first reports what the harness has seen for itself.
func first(kind error, findings []string) error {
	if len(findings) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s", kind, findings[0])
}

func violation(kind error, ops ...*Op) error {
	text := ""
	for _, op := range ops {
		text += "\n\t" + op.String()
	}
	return fmt.Errorf("%w:%s", kind, text)
}

// index is a history with what several checkers derive from it.
type index struct {
	*History
	byVerb   map[Verb][]*Op
	sessions map[int64]*session
	requests map[string]*request // by note
	holds    map[int64]*request  // by token
}

type session struct {
	connect  *Op
	safe     time.Duration // the cell surely had it until then
	ordered  time.Duration // when an administrator first asked for its expiry
	closed   time.Duration
	answered []*Op
}

// request is a Lock call and what became of it.
type request struct {
	*Op
	release *Op
	valid   time.Duration // when its holder last saw it valid
}

func newIndex(h *History) *index {
	x := &index{History: h, byVerb: map[Verb][]*Op{}, sessions: map[int64]*session{}, requests: map[string]*request{}, holds: map[int64]*request{}}
	for _, op := range h.Ops {
		x.byVerb[op.Verb] = append(x.byVerb[op.Verb], op)
		x.noteSession(op)
		x.noteLock(op)
	}
	return x
}

func (x *index) session(id int64) *session {
	if x.sessions[id] == nil {
		x.sessions[id] = &session{ordered: Never, closed: Never}
	}
	return x.sessions[id]
}

func (x *index) noteSession(op *Op) {
	switch s := x.session(op.Session); op.Verb {
	case Connect:
		s.connect, s.safe = op, op.Begin
	case State:
		if op.Text == "safe" {
			s.safe = max(s.safe, op.Begin)
		}
	case Close:
		s.closed = op.Begin
	case Expire:
		if victim := x.session(op.Number); op.OK() || op.Unknown() {
			victim.ordered = min(victim.ordered, op.Begin)
		}
	case Read, Peek, List, Write, Commit, Delete, Create, Check, Lock, Holders, Waiters:
		if op.Answered() {
			s.answered = append(s.answered, op)
		}
	}
}

func (x *index) noteLock(op *Op) {
	switch hold := x.holds[op.Number]; {
	case op.Verb == Lock:
		r := &request{Op: op, valid: op.Begin}
		if x.requests[op.Value] = r; op.OK() {
			x.holds[op.Result] = r
		}
	case op.Verb == Valid && op.OK() && hold != nil:
		hold.valid = max(hold.valid, op.Begin)
	case op.Verb == Release && hold != nil:
		hold.release = op
	}
}

// settled returns when a call that may have gone unanswered has surely applied, or never will:
// at the return of a later call of its session.
func (x *index) settled(op *Op) time.Duration {
	later, settled := x.session(op.Session).answered, Never
	first := sort.Search(len(later), func(i int) bool { return later[i].Begin > op.End })
	for i := first; i < len(later) && later[i].Begin < settled; i++ {
		settled = min(settled, later[i].End)
	}
	return settled
}

// mortal returns the time from which the cell may take away what a session has.
func (x *index) mortal(id int64) time.Duration {
	return min(x.session(id).safe, x.session(id).ordered)
}

// forced reports whether a forced release may have met a request before a given time.
func (x *index) forced(r *request, before time.Duration) bool {
	for _, force := range x.byVerb[Force] {
		if force.Path == r.Path && force.Begin < before && x.settled(force) > r.Begin {
			return true
		}
	}
	return false
}
