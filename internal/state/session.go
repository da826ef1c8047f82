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
	expiring    bool
}

type session struct {
	*sessionRecord
	requests   btree.Map[uint64, *request] // by seq
	forcedSeqs map[uint64]bool             // the requests that were forced, evicted or not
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
	Caching  bool
	Expiring bool
}

// Session describes a session, if it exists.
func (m *Machine) Session(id uint64) (info SessionInfo, ok bool) {
	s := m.sessions[id]
	if s == nil {
		return SessionInfo{}, false
	}
	return SessionInfo{OpenSession: s.info, Caching: s.caching, Expiring: s.expiring}, true
}

// ForcedRequests returns, in order, the session's forced requests that it has not yet released.
func (m *Machine) ForcedRequests(session uint64) []uint64 {
	s := m.sessions[session]
	if s == nil || len(s.forcedSeqs) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(s.forcedSeqs))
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

// CachingRelays returns those that may hold a cache lease.
func (m *Machine) CachingRelays() []uint64 { return m.caching.Keys() }

func (m *Machine) setCaching(op *wire.SetCaching) {
	caching := op.GetCaching()
	for _, relay := range op.GetRelays() {
		if caching && m.since(wire.CellVersion2) {
			m.caching.Insert(relay)
		} else {
			m.caching.Delete(relay)
		}
	}
	for _, id := range op.GetSessions() {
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
	m.startExpiry(s)
	return done
}

// startExpiry is for an administrator's order or a revocation. The session leaves every queue at once. Its
// holds keep their places, since its client has not heard yet and still takes them for valid.
func (m *Machine) startExpiry(s *session) {
	if s.expiring {
		return
	}
	m.noteExpiry(s)
	m.ownSession(s)
	s.expiring = true
	m.effects.Expiring = append(m.effects.Expiring, s.id)
	m.start(task{kind: taskLeaveQueues, session: s.id})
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

// dropWaiter takes the request of an expiring session out of its queue.
func (m *Machine) dropWaiter(r *request) {
	m.answer(r.owner, r.seq, expired)
	m.withdraw(r, false)
}

// endSession frees the session's locks, after their lock-delays if it failed.
func (m *Machine) endSession(s *session, failed bool) {
	if !s.ending && m.start(task{kind: taskEndSession, session: s.id, failed: failed}) == pending {
		m.ownSession(s)
		s.ending, s.expiring = true, true // so that it gains nothing while it is taken apart
	}
}

// takeApart orphans all of the files before it frees any lock, since whoever is granted a dead session's
// lock must not find that session's files.
func (m *Machine) takeApart(t *task) (finished bool) {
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
	m.past.endings.Delete(s.id)
	delete(m.sessions, s.id)
	m.sessionLog.Delete(s.id)
	m.effects.Ended = append(m.effects.Ended, s.id)
	return true
}
