package master

import (
	"chubby/internal/state"
	"chubby/internal/wire"
)

// What a stream may have waiting here. A client that keeps to its windows stays well below.
const (
	maxReservedCalls = 4 * wire.MaxCallsInFlight
	maxReservedBytes = 4*wire.CommandWindowBytes + wire.MaxCallsInFlight*(wire.MaxPathBytes+wire.MaxNoteBytes)
)

// stream is one client's conversation. On a shared link it may instead be the relay's own: its control stream,
// a fetch or a subscription. Those have no session.
type stream struct {
	link    *link
	id      uint32
	closed  bool
	hello   *wire.Hello // until it is answered
	leader  *leader     // that took up its Hello
	session *session    // that it was welcomed to

	owner         string // the principal in whose turn its messages go; empty for those that never wait
	newestVersion uint32 // of the cell, that its client knows

	reservedCalls, reservedBytes int
	keepAlives                   int // that wait for their renewals
	watches                      map[uint64]*streamWatch
	laggingWatches               int // whose events wait for the client to read what it has been sent
	backup                       *backup

	// A relay reads its link at once, whether or not its clients read theirs. So it says how far each has got.
	unread  int      // bytes of large answers, less the relay's credit
	blocked []func() // further answers, which wait for more credit
}

func (st *stream) send(m *wire.ServerMessage) { st.sendAs(st.owner, m) }

// sendAs lets the message pass all that wait their turn if the owner is empty.
func (st *stream) sendAs(owner string, m *wire.ServerMessage) {
	if st.closed {
		return
	}
	if st.link.beforeSend != nil {
		st.link.beforeSend(m)
	}
	st.link.SendAs(owner, st.id, m)
}

func (st *stream) reply(seq uint64, result *wire.Result) {
	st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Reply{Reply: &wire.Reply{Seq: seq, Result: result}}})
}

func (st *stream) answer(q *wire.Query, answer *wire.Answer) {
	answer.Id = q.Id
	st.countAnswer(q, answer)
	m := &wire.ServerMessage{Body: &wire.ServerMessage_Answer{Answer: answer}}
	if st.link.sharing != nil && st.session != nil {
		if size := m.SizeVT(); size >= wire.SmallBytes {
			st.unread += size
		}
	}
	st.send(m)
}

// inTurn runs work that makes a large message, once the client has read most of what it was sent.
func (st *stream) inTurn(work func()) {
	st.await(func(turn func()) { st.link.inTurn(st.owner, turn) }, func() {
		if st.unread <= wire.AnswerWindowBytes {
			work()
		} else {
			st.await(func(credited func()) { st.blocked = append(st.blocked, credited) }, func() { st.inTurn(work) })
		}
	})
}

func (st *stream) onCredit(bytes uint64) {
	if st.unread -= int(min(bytes, uint64(st.unread))); st.unread <= wire.AnswerWindowBytes {
		for _, credited := range takeFront(&st.blocked, len(st.blocked)) {
			credited()
		}
	}
}

func (st *stream) sendRefusal(err *wire.Error) {
	st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Refusal{Refusal: err}})
}

func (st *stream) refuse(err *wire.Error) {
	st.sendRefusal(err)
	st.close()
}

// close ends the stream. Its session lives on, and so does its cache lease.
func (st *stream) close() {
	if st.closed {
		return
	}
	st.closed = true
	l := st.link
	delete(l.streams, st.id)
	delete(l.server.lobby.streams, st)
	if l.single {
		l.Finish()
	} else {
		l.ForwardAs(st.owner, st.id, nil)
	}
	st.backup.stop()
	if st.leader != nil && !st.leader.ended() {
		st.leader.onClosed(st)
	}
}

// reserve counts a call that will wait here, with its size. It closes a stream that has too many
// waiting, and then returns false.
func (st *stream) reserve(bytes int) bool {
	st.reservedCalls++
	st.reservedBytes += bytes
	if st.reservedCalls > maxReservedCalls || st.reservedBytes > maxReservedBytes {
		st.close()
	}
	return !st.closed
}

func (st *stream) unreserve(bytes int) {
	st.reservedCalls--
	st.reservedBytes -= bytes
}

// await has work wait in a queue on the stream's behalf: enqueue is given what to call when the wait is
// over. The work is dropped if the stream or its leader has ended by then.
func (st *stream) await(enqueue func(func()), work func()) {
	if !st.reserve(0) {
		return
	}
	enqueue(func() {
		st.unreserve(0)
		if !st.closed && !st.leader.ended() {
			work()
		}
	})
}

// mayRead reports whether the stream's session may read under an ACL. A relay's own stream may if any of
// its clients could.
func (st *stream) mayRead(acl *state.ACL) bool {
	if st.session != nil {
		return st.leader.machine.MayRead(st.session.id, acl)
	}
	return st.relaysFor(acl.Read)
}

// relaysFor reports whether any of a relay's clients could be on an access list.
func (st *stream) relaysFor(list []string) bool {
	origin := st.link.origin
	return origin.Replica || wire.AdmitsSomeUserOf(list, origin.Name)
}

// isAdmin reports whether the stream's session may do what only an administrator may.
func (st *stream) isAdmin() bool { return st.session.Admin && !st.session.expiring }
