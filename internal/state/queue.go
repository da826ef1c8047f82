package state

import (
	"time"

	"github.com/tidwall/btree"

	"chubby/internal/wire"
)

// phase is how far a lock request has come. Snapshots store these numbers.
type phase uint8

const (
	waiting phase = iota
	held
	forced  // released by force, but among the holders until its owner knows
	evicted // was forced and has left its lock; kept so that its session can still be told
	delayed // the place of a failed holder during its lock-delay; it has no session
)

// requestRecord is the stored part of a request. Call ownRequest before changing it.
type requestRecord struct {
	epoch       uint64
	number      uint64 // rises in order of arrival
	session     uint64
	seq         uint64
	token       uint64
	sinceUnixMs int64
	path        string
	note        []byte
	limit       uint32
	delayMs     uint32
	shared      bool
	phase       phase
}

type request struct {
	*requestRecord
	owner *session // nil when delayed
	lock  *lock    // nil when evicted
}

// lock exists while it has a request. Since nobody overtakes, its holders are the front of its queue.
type lock struct {
	path    string
	queue   btree.Map[uint64, *request] // by number
	limits  btree.Map[uint32, int]      // how many holders stated each limit
	holders int                         // lock-delay places included
	delays  int

	unsettled bool
	changed   bool // in a way that watches hear of
}

func (r *requestRecord) forced() Forced {
	return Forced{RequestRef: &wire.RequestRef{Session: r.session, Request: r.seq}, Number: r.number}
}

func (r *requestRecord) delay() Delay {
	return Delay{Path: r.path, Token: r.token, Duration: time.Duration(r.delayMs) * time.Millisecond}
}

// stands reports whether the request is a hold that passes checks.
func (r *request) stands() bool { return r.phase == held && !r.owner.expiring }

func (l *lock) waiters() int { return l.queue.Len() - l.holders }

// admits reports whether a request could hold the lock beside its present holders.
func (l *lock) admits(shared bool, limit uint32) bool {
	if l.holders == 0 {
		return true
	}
	if _, first, _ := l.queue.Min(); !shared || !first.shared {
		return false
	}
	if least, _, ok := l.limits.Min(); ok && (limit == 0 || least < limit) {
		limit = least
	}
	return limit == 0 || uint64(l.holders) < uint64(limit)
}

// ownRequest makes the request's record safe to change.
func (m *Machine) ownRequest(r *request) {
	if r.epoch != m.epoch {
		record := *r.requestRecord
		record.epoch = m.epoch
		r.requestRecord = &record
		m.requestLog.Set(r.number, &record)
	}
}

// addRequest enters a request of any phase in the image, its session and its lock.
func (m *Machine) addRequest(record *requestRecord) *request {
	r := &request{requestRecord: record}
	m.requestLog.Set(r.number, record)
	m.usage.countRequest(record, +1)
	if r.phase != delayed {
		r.owner = m.sessions[r.session]
		r.owner.requests.Set(r.seq, r)
	}
	if r.phase != evicted {
		if r.lock, _ = m.locks.Get(r.path); r.lock == nil {
			r.lock = &lock{path: r.path}
			m.locks.Set(r.path, r.lock)
		}
		r.lock.queue.Set(r.number, r)
	}
	m.count(r, +1)
	return r
}

// removeRequest undoes addRequest. The lock stays until it is settled.
func (m *Machine) removeRequest(r *request) {
	m.count(r, -1)
	m.requestLog.Delete(r.number)
	m.usage.countRequest(r.requestRecord, -1)
	switch r.phase {
	case forced:
		m.timers.Delete(r.number)
	case delayed:
		m.timers.Delete(r.token)
	}
	if r.owner != nil {
		r.owner.requests.Delete(r.seq)
	}
	if r.lock != nil {
		r.lock.queue.Delete(r.number)
		m.unsettle(r.lock, r.phase == held || r.phase == forced)
	}
}

// count counts a request in (+1) or out (-1) of all that depends on its phase.
func (m *Machine) count(r *request, sign int) {
	switch r.phase {
	case waiting:
		r.owner.waits += int32(sign)
	case held, forced:
		r.owner.holds += int32(sign)
		m.countHolder(r, sign)
	case delayed:
		r.lock.delays += sign
		m.countHolder(r, sign)
	}
	if r.phase == forced || r.phase == evicted {
		r.owner.noteForced(r.seq, sign > 0)
	}
}

func (m *Machine) countHolder(r *request, sign int) {
	r.lock.holders += sign
	if sign > 0 {
		m.tokens[r.token] = r
	} else {
		delete(m.tokens, r.token)
	}
	if r.limit == 0 {
		return
	}
	if n, _ := r.lock.limits.Get(r.limit); n+sign > 0 {
		r.lock.limits.Set(r.limit, n+sign)
	} else {
		r.lock.limits.Delete(r.limit)
	}
}

func (s *session) noteForced(seq uint64, forced bool) {
	switch {
	case !forced:
		delete(s.forcedSeqs, seq)
	case s.forcedSeqs == nil:
		s.forcedSeqs = map[uint64]bool{seq: true}
	default:
		s.forcedSeqs[seq] = true
	}
}

// unsettle notes that a lock's queue has changed, and whether its holders have.
func (m *Machine) unsettle(l *lock, changed bool) {
	l.changed = l.changed || changed
	if !l.unsettled {
		l.unsettled = true
		m.unsettled = append(m.unsettled, l)
	}
}

// settleLocks ends every command. It alone grants locks, so that none goes to a request that the
// same command takes away.
func (m *Machine) settleLocks() {
	for _, l := range m.unsettled {
		m.admitWaiters(l)
		if l.changed {
			m.effects.Changes = append(m.effects.Changes, Change{Kind: wire.Event_LOCK, Path: l.path, ACL: m.ACLAt(l.path)})
		}
		if l.queue.Len() == 0 {
			m.locks.Delete(l.path)
		}
		l.unsettled, l.changed = false, false
	}
	m.unsettled = emptied(m.unsettled)
}

// admitWaiters serves the front of a queue. The first waiter is served whatever the budget, so a lock
// that passes from one holder to the next never waits for the backlog.
func (m *Machine) admitWaiters(l *lock) {
	for first := true; !m.frozen && l.waiters() > 0; first = false {
		switch _, next, _ := l.queue.GetAt(l.holders); {
		case !next.owner.expiring && !l.admits(next.shared, next.limit):
			return
		case !first && !m.spend(grantWork):
			m.putOff(task{kind: taskSettle, path: l.path})
			return
		case next.owner.expiring: // and the backlog has not got to this request yet
			m.dropWaiter(next)
		default:
			m.grant(next)
			l.changed = true
		}
	}
}

func (m *Machine) grant(r *request) {
	m.ownRequest(r)
	m.count(r, -1)
	arrivedMs := r.sinceUnixMs
	r.phase, r.token, r.sinceUnixMs = held, m.nextNumber(), m.unixMs
	m.recordGrant(r, arrivedMs)
	m.count(r, +1)
	m.answer(r.owner, r.seq, &wire.Result{Token: r.token})
}
