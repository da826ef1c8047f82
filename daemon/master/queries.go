package master

import (
	"cmp"

	"chubby/internal/wire"
)

// quickAnswerBytes is the most data that is copied into an answer ahead of the slow work.
const quickAnswerBytes = 32 << 10

func (r *reign) onQuery(st *stream, q *wire.Query) {
	r.counters.Queries++
	if len(q.After) > wire.MaxPathBytes || q.SizeVT() > 4*wire.MaxPathBytes {
		st.close()
		return
	}
	if err := cmp.Or(r.checkVersion(q.Needs()), q.Validate()); err != nil {
		st.answer(q, &wire.Answer{Error: err})
		return
	}
	key := cacheKey(q)
	switch {
	case q.Kind == wire.Query_WATCH:
		r.watch(st, q)
	case q.Kind == wire.Query_BACKUP:
		r.onBackup(st, q)
	case q.Kind == wire.Query_VERIFY:
		r.onVerify(st, q)
	case r.sweeps[key] != nil:
		if st.owe(0) {
			swept := newCountdown(st.later(func() { r.read(st, q) }))
			r.awaitSweeps(key, swept)
			swept.done()
		}
	default:
		r.read(st, q)
	}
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

// read answers a leased query at once: while its client has a cache lease, no other master has
// changed a file. Any other query takes a quorum round.
func (r *reign) read(st *stream, q *wire.Query) {
	if q.Leased && cacheKey(q) != "" {
		r.answerWhenClear(st, q)
	} else {
		r.confirm(st, func() { r.answerWhenClear(st, q) })
	}
}

// answerWhenClear answers at once if that is quick. Listings and large files take their turn.
func (r *reign) answerWhenClear(st *stream, q *wire.Query) {
	if quick := q.Kind == wire.Query_READ || q.Kind == wire.Query_STAT || q.Kind == wire.Query_CHECK; quick && !st.link.congested() {
		if answer := r.machine.Query(st.session.id, q); len(answer.Data) <= quickAnswerBytes {
			r.answer(st, q, answer)
			return
		}
	}
	r.answerInTurn(st, q, q)
}

// answerInTurn answers q, of which rest has still to be looked for.
func (r *reign) answerInTurn(st *stream, q, rest *wire.Query) {
	if !st.owe(0) {
		return
	}
	st.link.whenClear(st.later(func() {
		if answer, rest := r.machine.QueryPart(st.session.id, rest); rest != nil {
			r.answerInTurn(st, q, rest)
		} else {
			r.answer(st, q, answer)
		}
	}))
}

// answer sends what the machine has just said. While a change waits at the gate, that is the old
// value, which is still the true one, but it may not be kept.
func (r *reign) answer(st *stream, q *wire.Query, answer *wire.Answer) {
	s := st.session
	code, key := answer.Error.GetCode(), cacheKey(q)
	answer.Cacheable = q.Leased && key != "" && s.cache != nil && q.After == "" && !answer.More &&
		(code == wire.Code_OK || code == wire.Code_NOT_FOUND) &&
		!r.changing(q.Path, key) && r.remember(s.cache, key)
	st.answer(q, answer)
}

func (r *reign) onVerify(st *stream, q *wire.Query) {
	switch {
	case !st.session.Admin || st.session.doomed:
		st.answer(q, &wire.Answer{Error: wire.Errorf(wire.Code_PERMISSION_DENIED, "only an administrator may compare the replicas; run it as root on a replica, or with admin credentials")})
	case r.Verifier == nil:
		st.answer(q, &wire.Answer{Error: wire.Errorf(wire.Code_UNAVAILABLE, "this member does not compare states")})
	case st.owe(0):
		go func() {
			verification, err := r.Verifier.Verify(r.ctx)
			r.mu.Lock()
			defer r.mu.Unlock()
			st.later(func() { st.answer(q, &wire.Answer{Verification: verification, Error: wire.ToError(err)}) })()
		}()
	}
}
