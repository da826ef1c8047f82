package master

import "chubby/internal/wire"

func (r *reign) onQuery(st *stream, q *wire.Query) {
	r.counters.Queries++
	if len(q.After) > wire.MaxPathBytes || q.SizeVT() > 4*wire.MaxPathBytes {
		st.close()
		return
	}
	if err := q.Validate(); err != nil {
		st.answer(q, &wire.Answer{Error: err})
		return
	}
	key := cacheKey(q)
	switch {
	case q.Kind == wire.Query_WATCH:
		r.watch(st, q)
	case q.Kind == wire.Query_BACKUP:
		r.onBackup(st, q)
	case key != "" && len(r.sweeps[key]) > 0:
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

func (r *reign) answerWhenClear(st *stream, q *wire.Query) {
	if !st.link.congested() {
		r.answer(st, q)
	} else if st.owe(0) {
		st.link.whenClear(st.later(func() { r.answer(st, q) }))
	}
}

// answer reads the machine. While a change waits at the gate, the answer is the old value, which
// is still the true one, but it may not be kept.
func (r *reign) answer(st *stream, q *wire.Query) {
	s := st.session
	answer := r.machine.Query(s.id, q)
	code, key := answer.Error.GetCode(), cacheKey(q)
	answer.Cacheable = q.Leased && key != "" && s.cache != nil && q.After == "" && !answer.More &&
		(code == wire.Code_OK || code == wire.Code_NOT_FOUND) &&
		!r.changing(q.Path, key) && r.remember(s.cache, key)
	st.answer(q, answer)
}
