package state

import (
	"maps"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"chubby/internal/wire"
)

var expired = failure(wire.Code_SESSION_EXPIRED, "the session has expired; connect again")

// sessionRecord is the stored part of a session. Call ownSession before changing it.
type sessionRecord struct {
	epoch       uint64
	id          uint64
	info        *wire.OpenSession
	sinceUnixMs int64
	nextSeq     uint64
	calls       map[uint64]*wire.Result // copied on write apart from the record, as it may be large
	callsEpoch  uint64
	caching     bool
	doomed      bool
}

type session struct {
	*sessionRecord
	requests   btree.Map[uint64, *request] // by seq
	marks      map[uint64]bool             // the requests that were forced, reaped or not
	holds      int32
	waits      int32
	files      int32
	replyBytes int64
	ending     bool // its end is in the backlog
}

// request returns the session's lock request with that seq, or nil.
func (s *session) request(seq uint64) *request {
	r, _ := s.requests.Get(seq)
	return r
}

// SessionInfo is what the master needs to know of a session.
type SessionInfo struct {
	*wire.OpenSession
	Caching bool
	Doomed  bool
}

// Session describes a session, if it exists.
func (m *Machine) Session(id uint64) (info SessionInfo, ok bool) {
	s := m.sessions[id]
	if s == nil {
		return SessionInfo{}, false
	}
	return SessionInfo{OpenSession: s.info, Caching: s.caching, Doomed: s.doomed}, true
}

// BrokenRequests returns, in order, the session's forced requests that it has not yet released.
func (m *Machine) BrokenRequests(session uint64) []uint64 {
	s := m.sessions[session]
	if s == nil || len(s.marks) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(s.marks))
}

// ownSession makes the session's record safe to change.
func (m *Machine) ownSession(s *session) {
	if s.epoch != m.epoch {
		record := *s.sessionRecord
		record.epoch = m.epoch
		s.sessionRecord = &record
		m.sessionLog.Set(s.id, &record)
	}
}

func (m *Machine) openSession(info *wire.OpenSession) *wire.Result {
	switch {
	case info == nil:
		return failure(wire.Code_INVALID_ARGUMENT, "a session needs a principal")
	case m.revoked[info.Via]:
		return failure(wire.Code_PERMISSION_DENIED, "the access of %q was revoked; ask an administrator for new credentials", info.Principal)
	case len(m.sessions) >= wire.MaxSessions:
		return failure(wire.Code_LIMIT_EXCEEDED, "the cell has its limit of %d sessions; close some, or share one among a program's threads", wire.MaxSessions)
	}
	id := m.nextNumber()
	m.addSession(&sessionRecord{epoch: m.epoch, id: id, info: info, sinceUnixMs: m.unixMs, nextSeq: 1})
	m.effects.Opened = append(m.effects.Opened, id)
	return &wire.Result{Session: id}
}

func (m *Machine) addSession(record *sessionRecord) {
	m.sessionLog.Load(record.id, record)
	s := &session{sessionRecord: record}
	m.sessions[record.id] = s
	m.usage.countSession(record, +1)
	for _, result := range record.calls {
		m.countReplyBytes(s, callBytes(result))
	}
}

func (m *Machine) setCaching(ids []uint64, caching bool) {
	for _, id := range ids {
		if s := m.sessions[id]; s != nil {
			m.ownSession(s)
			s.caching = caching
		}
	}
}

func (m *Machine) expireSession(id uint64) *wire.Result {
	s := m.sessions[id]
	if s == nil {
		return failure(wire.Code_NOT_FOUND, "there is no session %d; it may have ended already", id)
	}
	m.doom(s)
	return done
}

// doom takes the session out of every queue. Its holds keep their places, since it may still
// believe in them.
func (m *Machine) doom(s *session) {
	if s.doomed {
		return
	}
	m.ownSession(s)
	s.doomed = true
	m.effects.Doomed = append(m.effects.Doomed, s.id)
	m.start(task{kind: taskDoom, session: s.id})
}

func (m *Machine) leaveQueues(t *task) (finished bool) {
	s := m.sessions[t.session]
	if s == nil {
		return true
	}
	for r := firstFrom(&s.requests, t.next); r != nil; r = firstFrom(&s.requests, t.next) {
		if !m.spend(lockWork(r.path)) {
			return false
		}
		t.next = r.seq + 1
		switch r.phase {
		case waiting:
			m.dropWaiter(r)
		case held:
			m.unsettle(r.lock, true)
		}
	}
	return true
}

// dropWaiter takes the request of a doomed session out of its queue.
func (m *Machine) dropWaiter(r *request) {
	m.answer(r.owner, r.seq, expired)
	m.withdraw(r, false)
}

// endSession frees the session's locks, after their lock-delays if it failed.
func (m *Machine) endSession(s *session, failed bool) {
	if !s.ending && m.start(task{kind: taskEndSession, session: s.id, failed: failed}) == parked {
		m.ownSession(s)
		s.ending, s.doomed = true, true // so that it gains nothing while it is taken apart
	}
}

// windUp orphans all of the files before it frees any lock, since whoever is granted a dead session's
// lock must not find that session's files.
func (m *Machine) windUp(t *task) (finished bool) {
	s := m.sessions[t.session]
	if !m.orphanFiles(s.id, 0, math.MaxUint64, func() bool { return m.spend(orphanWork) }) {
		return false
	}
	for r := firstFrom(&s.requests, 0); r != nil; r = firstFrom(&s.requests, 0) {
		if !m.spend(lockWork(r.path)) {
			return false
		}
		m.withdraw(r, t.failed)
	}
	m.countReplyBytes(s, -s.replyBytes)
	m.usage.countSession(s.sessionRecord, -1)
	m.timers.Delete(s.id)
	delete(m.sessions, s.id)
	m.sessionLog.Delete(s.id)
	m.effects.Ended = append(m.effects.Ended, s.id)
	return true
}
