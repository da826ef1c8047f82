package state

import (
	"maps"

	"chubby/internal/wire"
)

// maxOpenCalls leaves a client at its own limit room to release or abandon each of its calls.
const maxOpenCalls = 2 * wire.MaxCallsInFlight

// A session numbers its commands, and they may arrive in any order and many times. Say that 1 and 3
// arrive. Then nextSeq is 4, and calls has the results of 1 and 3, and unseen for 2: those three numbers
// are open. A second 3 gets the kept result. Once the client acknowledges 3, it leaves calls and is
// finished, and a third 3 is dropped. An open number has its result, or one of these.
var (
	unseen  *wire.Result     // a later number came first
	pending = &wire.Result{} // a lock request that waits, or a call whose task is unfinished
)

// tooManyCalls is the one result that is not kept, as there is no room for it.
var tooManyCalls = failure(wire.Code_LIMIT_EXCEEDED,
	"the session has too many calls in flight; the limit is %d, so let some finish first", wire.MaxCallsInFlight)

// ownCalls makes the session's record and its calls safe to change.
func (m *Machine) ownCalls(s *session) {
	if m.ownSession(s); s.callsEpoch != m.epoch {
		s.callsEpoch, s.calls = m.epoch, maps.Clone(s.calls)
	}
	if s.calls == nil {
		s.calls = map[uint64]*wire.Result{}
	}
}

func (m *Machine) setCall(s *session, seq uint64, result *wire.Result) {
	m.ownCalls(s)
	if old, open := s.calls[seq]; open {
		m.countReplyBytes(s, -callBytes(old))
	}
	s.calls[seq] = result
	m.countReplyBytes(s, callBytes(result))
}

func (m *Machine) dropCall(s *session, seq uint64) {
	if old, open := s.calls[seq]; open {
		m.ownCalls(s)
		delete(s.calls, seq)
		m.countReplyBytes(s, -callBytes(old))
	}
}

func (m *Machine) countReplyBytes(s *session, bytes int64) {
	s.replyBytes += bytes
	m.usage.replyBytes += bytes
}

// reach opens every number up to seq, unless that would be too many.
func (m *Machine) reach(s *session, seq uint64) bool {
	if seq < s.nextSeq {
		return true
	}
	if seq-s.nextSeq >= uint64(maxOpenCalls-len(s.calls)) {
		return false
	}
	if m.isReckless(s, seq) {
		m.noteEnding(s, endedAsReckless)
		m.startExpiry(s)
		return false
	}
	for m.ownSession(s); s.nextSeq <= seq; s.nextSeq++ {
		m.setCall(s, s.nextSeq, unseen)
	}
	return true
}

// finish forgets a number's result, and sees to it that its command applies no more.
func (m *Machine) finish(s *session, seq uint64) bool {
	ok := m.reach(s, seq)
	m.dropCall(s, seq)
	return ok
}

func (s *sessionRecord) finished(seq uint64) bool {
	_, open := s.calls[seq]
	return !open && 0 < seq && seq < s.nextSeq
}

func (m *Machine) acknowledge(s *session, seqs []uint64) {
	for _, seq := range seqs {
		m.dropCall(s, seq) // first, since it makes room to reach the unseen ones
	}
	for _, seq := range seqs {
		m.finish(s, seq)
	}
}

// answer keeps and sends the result of a number, unless that is finished.
func (m *Machine) answer(s *session, seq uint64, result *wire.Result) {
	if _, open := s.calls[seq]; !open {
		return
	}
	m.setCall(s, seq, result)
	if result != pending {
		m.reply(s.id, seq, result)
	}
}

func (m *Machine) abandon(s *session, seq uint64) *wire.Result {
	if !m.finish(s, seq) {
		return tooManyCalls
	}
	if r := s.request(seq); r != nil {
		m.withdraw(r, s.expiring)
	}
	m.orphanFiles(s.id, seq, seq, func() bool { return true }) // no more than one transaction made
	return done
}
