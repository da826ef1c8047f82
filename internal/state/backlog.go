package state

import (
	"github.com/tidwall/btree"

	"chubby/internal/wire"
)

// Some commands of a few bytes call for a great deal of work: the end of a session that holds 100,000
// locks, a release that lets in 100,000 readers, the deletion of a million files. Done at once, that
// would stop every replica for seconds. So from version 2 such work is a task, which does as much as
// the entry's budget allows. What is left goes into the backlog, and the master sends Continue until
// that is empty. Other entries go in between.

// Work is counted in units of about 50 ns. These figures decide which entry does what, so they are
// part of the version's rules.
const (
	entryWork   = 1 << 19 // shared by an entry's commands
	commandWork = 256     // for each command besides, so that a small task never waits behind a large one

	nodeWork      = 2
	ephemeralWork = 16
	sessionWork   = 64
	orphanWork    = 96
	grantWork     = 48
)

// lockWork is for taking a request out of a lock, or for looking at the lock again.
func lockWork(path string) int { return 64 + len(path)/2 }

// budget is the work that the present command may still do.
type budget struct{ own, shared int }

// spend reports whether a piece of work may be done now, and counts it.
func (m *Machine) spend(work int) bool {
	switch b := &m.budget; {
	case !m.since(wire.CellVersion2):
	case b.own >= work:
		b.own -= work
	case b.shared > 0:
		b.shared -= work
	default:
		return false
	}
	return true
}

// taskKind says what a task does. Snapshots store these numbers.
type taskKind uint8

const (
	taskEndSession    taskKind = iota // orphan the session's files, free its locks, and forget it
	taskLeaveQueues                   // take an expiring session out of its queues
	taskExpireRevoked                 // expire the sessions that came through what is revoked
	taskSettle                        // grant the lock at path to those who may have it
	taskThaw                          // settle the locks after path
	taskForce                         // force the holds of the lock at path
	taskCollect                       // take a deleted subtree out of the totals
)

// task is some work, and how far it has come.
type task struct {
	kind    taskKind
	session uint64 // that it is about, or else that waits for its result
	seq     uint64 // of the call that waits, or 0
	path    string
	next    uint64 // the request to go on from
	until   uint64 // taskForce: the last token that it is meant for
	count   uint64 // taskForce: the holds forced so far
	failed  bool   // taskEndSession: lock-delays apply
	trash   *node  // taskCollect: what is left of the subtree
}

// start begins a task. It returns the task's result, or pending if that comes later.
func (m *Machine) start(t task) *wire.Result {
	if !m.advance(&t) {
		m.putOff(t)
		return pending
	}
	return t.result()
}

func (t *task) result() *wire.Result {
	if t.count == 0 {
		return done
	}
	return &wire.Result{Count: t.count}
}

func (m *Machine) putOff(t task) {
	last, _, _ := m.backlog.Max()
	m.backlog.Set(last+1, t)
}

// continueBacklog gives the tasks their turns until the budget is spent.
func (m *Machine) continueBacklog() {
	for m.backlog.Len() > 0 && m.spend(sessionWork) {
		_, t, _ := m.backlog.PopMin()
		if !m.advance(&t) {
			m.putOff(t)
			return
		}
		if s := m.sessions[t.session]; s != nil && t.seq != 0 {
			m.answer(s, t.seq, t.result())
		}
	}
}

// advance does as much of a task as the budget allows, and reports whether that finished it.
func (m *Machine) advance(t *task) (finished bool) {
	switch t.kind {
	case taskEndSession:
		return m.takeApart(t)
	case taskLeaveQueues:
		return m.leaveQueues(t)
	case taskExpireRevoked:
		return m.expireRevoked()
	case taskSettle:
		if l, ok := m.locks.Get(t.path); ok {
			m.unsettle(l, false)
		}
		return true
	case taskThaw:
		return m.unsettleAll(t)
	case taskForce:
		return m.forceHolders(t)
	}
	return m.collect(t)
}

// firstFrom returns the value with the least key that is not below from, or nil. A loop over it may
// change the map, which a loop over the map itself may not.
func firstFrom[K uint64 | string, V any](m *btree.Map[K, *V], from K) (first *V) {
	m.Ascend(from, func(_ K, value *V) bool {
		first = value
		return false
	})
	return first
}
