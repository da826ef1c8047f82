package master

import "chubby/internal/wire"

// quickAnswerBytes is the most data that is copied into an answer without waiting its turn.
const quickAnswerBytes = 32 << 10

// reads answers the queries that the machine can.
type reads struct {
	*tenure
	rounds      *rounds
	gate        *gate
	cacheLeases *cacheLeases
}

// cacheKey is empty for a query that is never cached.
func cacheKey(q *wire.Query) string {
	switch q.Kind {
	case wire.Query_READ, wire.Query_STAT:
		return wire.NodeKey(q.Path)
	case wire.Query_LIST:
		return wire.ListKey(q.Path)
	}
	return ""
}

// start first waits for any sweep of what is asked for, so that whoever has been granted a dead
// session's lock does not find that session's files.
func (r *reads) start(st *stream, q *wire.Query) {
	key := cacheKey(q)
	if r.gate.sweeps[key] == nil {
		r.confirm(st, q)
		return
	}
	st.await(func(goOn func()) {
		swept := newCountdown(goOn)
		r.gate.sweeps.await(key, swept)
		swept.done()
	}, func() { r.confirm(st, q) })
}

// confirm makes sure that no other master has a newer answer. That takes a quorum round, except under a
// cache lease: no other master changes a file while that runs, and the client uses the answer only if it does.
func (r *reads) confirm(st *stream, q *wire.Query) {
	if q.Leased && cacheKey(q) != "" {
		r.answer(st, q)
	} else {
		r.rounds.confirm(st, func() { r.answer(st, q) })
	}
}

// answer does so at once if that is quick. Listings and large files take their turn.
func (r *reads) answer(st *stream, q *wire.Query) {
	if quick := q.Kind == wire.Query_READ || q.Kind == wire.Query_STAT || q.Kind == wire.Query_CHECK; quick && !st.link.congested() {
		if answer := r.machine.Query(st.session.id, q); len(answer.Data) <= quickAnswerBytes {
			r.send(st, q, answer)
			return
		}
	}
	r.answerInTurn(st, q, q)
}

// answerInTurn answers q, of which rest has still to be looked for.
func (r *reads) answerInTurn(st *stream, q, rest *wire.Query) {
	st.await(st.link.inTurn, func() {
		if answer, rest := r.machine.QueryPart(st.session.id, rest); rest != nil {
			r.answerInTurn(st, q, rest)
		} else {
			r.send(st, q, answer)
		}
	})
}

// send passes on what the machine has just said. While a change is pending, that is the old value. It is
// still the true one, but the client may not keep it.
func (r *reads) send(st *stream, q *wire.Query, answer *wire.Answer) {
	s := st.session
	code, key := answer.Error.GetCode(), cacheKey(q)
	answer.Cacheable = q.Leased && key != "" && s.cache != nil && q.After == "" && !answer.More &&
		(code == wire.Code_OK || code == wire.Code_NOT_FOUND) &&
		!r.gate.mayAlter(q.Path, key) && r.cacheLeases.table.Remember(s.cache, key)
	st.answer(q, answer)
}
