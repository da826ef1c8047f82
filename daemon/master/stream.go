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

// stream is one client's conversation.
type stream struct {
	link    *link
	id      uint32
	closed  bool
	hello   *wire.Hello // until it is answered
	leader  *leader     // that took up its Hello
	session *session    // that it was welcomed to

	newestVersion uint32 // of the cell, that its client knows

	reservedCalls, reservedBytes int
	keepAlives                   int // that wait for their renewals
	watches                      map[uint64]*streamWatch
	laggingWatches               int // whose events wait for the client to read what it has been sent
	backup                       *backup
}

func (st *stream) send(m *wire.ServerMessage) {
	if st.closed {
		return
	}
	if st.link.beforeSend != nil {
		st.link.beforeSend(m)
	}
	st.link.Send(st.id, m)
}

func (st *stream) reply(seq uint64, result *wire.Result) {
	st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Reply{Reply: &wire.Reply{Seq: seq, Result: result}}})
}

func (st *stream) answer(q *wire.Query, answer *wire.Answer) {
	answer.Id = q.Id
	st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Answer{Answer: answer}})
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
		l.Forward(st.id, nil)
	}
	st.backup.stop()
	if s := st.session; s != nil && s.stream == st && !st.leader.ended() {
		st.leader.detach(s)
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

// MayRead implements watch.Subscriber.
func (st *stream) MayRead(acl *state.ACL) bool { return st.leader.machine.MayRead(st.session.id, acl) }

// isAdmin reports whether the stream's session may do what only an administrator may.
func (st *stream) isAdmin() bool { return st.session.Admin && !st.session.expiring }
