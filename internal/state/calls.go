package state

import "chubby/internal/wire"

// maxOpenCalls leaves a client at its own limit room to release or abandon each of its calls.
const maxOpenCalls = 2 * wire.MaxCallsInFlight

// A session's numbers from nextSeq on have not been seen. An earlier one is open while it is in
// calls, and finished after that. An open number has its result, or one of these.
var (
	unseen *wire.Result     // a later number came first
	parked = &wire.Result{} // a lock request that waits
)

// tooManyCalls is the one result that is not kept, as there is no room for it.
var tooManyCalls = failure(wire.Code_LIMIT_EXCEEDED,
	"the session has too many calls in flight; the limit is %d, so let some finish first", wire.MaxCallsInFlight)

// reach opens every number up to seq, unless that would be too many.
func (s *sessionRecord) reach(seq uint64) bool {
	if seq < s.nextSeq {
		return true
	}
	if seq-s.nextSeq >= uint64(maxOpenCalls-len(s.calls)) {
		return false
	}
	if s.calls == nil {
		s.calls = map[uint64]*wire.Result{}
	}
	for ; s.nextSeq <= seq; s.nextSeq++ {
		s.calls[s.nextSeq] = unseen
	}
	return true
}

// finish forgets a number's result, and sees to it that its command applies no more.
func (s *sessionRecord) finish(seq uint64) bool {
	ok := s.reach(seq)
	delete(s.calls, seq)
	return ok
}

func (s *sessionRecord) finished(seq uint64) bool {
	_, open := s.calls[seq]
	return !open && 0 < seq && seq < s.nextSeq
}

func (s *sessionRecord) acknowledge(seqs []uint64) {
	for _, seq := range seqs {
		delete(s.calls, seq) // first, since it makes room to reach the unseen ones
	}
	for _, seq := range seqs {
		s.finish(seq)
	}
}

// answer keeps and sends the result of a number, unless that is finished.
func (m *Machine) answer(s *session, seq uint64, result *wire.Result) {
	if _, open := s.calls[seq]; !open {
		return
	}
	m.ownSession(s)
	s.calls[seq] = result
	if result != parked {
		m.reply(s.id, seq, result)
	}
}

func (m *Machine) abandon(s *session, seq uint64) *wire.Result {
	if !s.finish(seq) {
		return tooManyCalls
	}
	if r := s.requests[seq]; r != nil {
		m.withdraw(r, s.doomed)
	}
	m.orphanFiles(s.id, seq, seq)
	return done
}
