package master

import "chubby/internal/wire"

// What a stream may have waiting here. A client that keeps to its windows stays well below.
const (
	maxOwedCalls = 4 * wire.MaxCallsInFlight
	maxOwedBytes = 4*wire.CommandWindowBytes + wire.MaxCallsInFlight*(wire.MaxPathBytes+wire.MaxNoteBytes)
)

// stream is one client's conversation. Server.mu guards it.
type stream struct {
	link          *link
	id            uint32
	closed        bool
	hello         *wire.Hello // until it is answered
	reign         *reign      // that took it up
	session       *session    // that it was welcomed to
	newestVersion uint32      // of the cell, that its client knows

	owedCalls, owedBytes int
	keepAlives           int // that wait for their renewals
	watches              map[uint64]*streamWatch
	lagging              int // watches that are owed a resync
	backup               *backup
}

func (st *stream) send(m *wire.ServerMessage) {
	if !st.closed {
		st.link.Send(st.id, m)
	}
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
	delete(l.server.parked, st)
	if l.single {
		l.Finish()
	} else {
		l.Forward(st.id, nil)
	}
	st.backup.stop()
	if s := st.session; s != nil && s.stream == st && !st.reign.ended() {
		s.stream = nil
		st.reign.unwatchAll(st)
		st.reign.retireCache(s)
	}
}

// owe counts work that waits on the stream's behalf, and closes a stream that asks for too much.
func (st *stream) owe(bytes int) bool {
	st.owedCalls++
	st.owedBytes += bytes
	if st.owedCalls > maxOwedCalls || st.owedBytes > maxOwedBytes {
		st.close()
	}
	return !st.closed
}

func (st *stream) repay(bytes int) {
	st.owedCalls--
	st.owedBytes -= bytes
}

func (st *stream) live() bool { return !st.closed && !st.reign.ended() }

// later wraps work that was counted by owe(0), to run only if it is still wanted.
func (st *stream) later(work func()) func() {
	return func() {
		st.repay(0)
		if st.live() {
			work()
		}
	}
}

// handle takes any message after the Hello. One that is out of place closes the stream.
func (st *stream) handle(message *wire.ClientMessage) {
	r, s := st.reign, st.session
	switch {
	case message == nil || s == nil || r.ended():
		st.close()
	case message.GetAttach() != nil:
		r.attach(st, message.GetAttach().Epoch)
	case s.stream != st:
		st.close()
	default:
		r.onMessage(st, message)
	}
}

func (r *reign) onMessage(st *stream, message *wire.ClientMessage) {
	switch m := message.Body.(type) {
	case *wire.ClientMessage_Command:
		r.onCommand(st, m.Command)
	case *wire.ClientMessage_Query:
		r.onQuery(st, m.Query)
	case *wire.ClientMessage_KeepAlive:
		r.onKeepAlive(st, m.KeepAlive.Stamp)
	case *wire.ClientMessage_RenewCache:
		r.onRenewCache(st, m.RenewCache.Stamp)
	case *wire.ClientMessage_Invalidated:
		r.onInvalidated(st.session.cache, m.Invalidated)
	case *wire.ClientMessage_CacheEmptied:
		r.forgetEntries(st.session.cache)
	case *wire.ClientMessage_Unwatch:
		r.unwatch(st, m.Unwatch)
	case *wire.ClientMessage_Ping:
		st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Pong{Pong: true}})
	default:
		st.close()
	}
}
