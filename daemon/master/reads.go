package master

import (
	"chubby/internal/state"
	"chubby/internal/wire"
)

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

func (r *reads) start(st *stream, q *wire.Query) {
	r.gate.afterSweeps(st, q, func() { r.confirm(st, q) })
}

// confirm makes sure that no other master has a newer answer. That takes a quorum round, except under a
// cache lease: no other master changes a file while that runs, and the client uses the answer only if it does.
// On a shared link the cache lease is the relay's, and only its fetches come under it.
func (r *reads) confirm(st *stream, q *wire.Query) {
	if q.Leased = st.session == nil || q.Leased && st.link.sharing == nil && cacheKey(q) != ""; q.Leased {
		r.answer(st, q)
	} else {
		r.rounds.confirm(st, func() { r.answer(st, q) })
	}
}

// answer does so at once if that is quick. Listings and large files take their turn.
func (r *reads) answer(st *stream, q *wire.Query) {
	if quick := q.Kind == wire.Query_READ || q.Kind == wire.Query_STAT || q.Kind == wire.Query_CHECK; quick && !st.link.behind(st.owner, wire.LaggingBytes) {
		hasRoom := !st.link.behind(st.owner, wire.AnswerWindowBytes) && st.unread <= wire.AnswerWindowBytes
		if answer, _ := r.ask(st, q); hasRoom || len(answer.Data) < wire.SmallBytes {
			r.send(st, q, answer)
			return
		}
	}
	r.answerInTurn(st, q, q)
}

// answerInTurn answers q, of which rest has still to be looked for.
func (r *reads) answerInTurn(st *stream, q, rest *wire.Query) {
	st.inTurn(func() {
		if answer, rest := r.ask(st, rest); rest != nil {
			r.answerInTurn(st, q, rest)
		} else {
			r.send(st, q, answer)
		}
	})
}

// ask is Machine.QueryPart for the stream's session, or for a relay's fetch.
func (r *reads) ask(st *stream, q *wire.Query) (answer *wire.Answer, rest *wire.Query) {
	if st.session != nil {
		return r.machine.QueryPart(st.session.id, q)
	}
	return lookForRelay(r.machine, st, q), nil
}

// lookForRelay answers a READ, STAT or LIST and says who may read the answer. If none of the relay's clients
// could, it says just that.
func lookForRelay(machine *state.Machine, st *stream, q *wire.Query) *wire.Answer {
	answer, acl := machine.Look(q)
	if !st.mayRead(acl) {
		answer = &wire.Answer{}
	}
	answer.Readers = st.readersOf(acl)
	return answer
}

// readersOf returns an ACL's read list as far as a relay may know it.
func (st *stream) readersOf(acl *state.ACL) *wire.Principals {
	if !st.mayRead(acl) {
		return &wire.Principals{}
	}
	return &wire.Principals{Names: acl.Read}
}

// send passes on what the machine has just said. While a change is pending, that is the old value. It is
// still the true one, but the client may not keep it.
func (r *reads) send(st *stream, q *wire.Query, answer *wire.Answer) {
	var client *clientCache
	if st.session != nil {
		client = st.session.cache
	} else {
		defer st.close()
		if st.link.origin.Replica || len(answer.Readers.GetNames()) > 0 { // or invalidations would tell an agent of changes that it may not read
			client = st.link.sharing.cache
		}
	}
	code, key := answer.Error.GetCode(), cacheKey(q)
	answer.Cacheable = q.Leased && client != nil && q.After == "" && !answer.More &&
		(code == wire.Code_OK || code == wire.Code_NOT_FOUND) &&
		!r.gate.mayAlter(q.Path, key) && r.cacheLeases.table.Remember(client, key)
	st.answer(q, answer)
}
