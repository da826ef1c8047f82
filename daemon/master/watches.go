package master

import (
	"chubby/daemon/master/watch"
	"chubby/internal/state"
	"chubby/internal/wire"
)

// streamWatch is a watch of one client, on one stream.
type streamWatch = watch.Watch[*stream]

// MayRead implements watch.Subscriber.
func (st *stream) MayRead(acl *state.ACL) bool { return st.reign.machine.MayRead(st.session.id, acl) }

// watch starts a watch, after the events that it missed if it is coming back.
func (r *reign) watch(st *stream, q *wire.Query) {
	r.unwatch(st, q.Id)
	answer := r.machine.Query(st.session.id, q)
	if answer.Error == nil && len(st.watches) >= wire.MaxWatches {
		answer.Error = wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the session has %d watches, which is the limit; watch a directory instead of its files", wire.MaxWatches)
	}
	if answer.Error == nil {
		w := &streamWatch{Subscriber: st, ID: q.Id, Path: q.Path, Recursive: q.Recursive}
		if st.watches == nil {
			st.watches = map[uint64]*streamWatch{}
		}
		st.watches[w.ID] = w
		r.watchers.Add(w)
		answer.Index = r.machine.Index()
		if q.AfterNumber != 0 {
			w.Replay(&r.history, q.AfterNumber)
			if r.flush(w); w.Pending() {
				answer.Index = q.AfterNumber
			}
		}
	}
	st.answer(q, answer)
}

func (r *reign) unwatch(st *stream, id uint64) {
	if w := st.watches[id]; w != nil {
		delete(st.watches, id)
		r.watchers.Remove(w)
	}
}

func (r *reign) unwatchAll(st *stream) {
	for id := range st.watches {
		r.unwatch(st, id)
	}
}

// publish sends one entry's changes: to each watch, one message.
func (r *reign) publish(changes []watch.Change) {
	told, doubtful := r.watchers.Publish(changes)
	for _, w := range told {
		r.flush(w)
	}
	for _, w := range doubtful {
		r.endIfUnreadable(w)
	}
}

// endIfUnreadable ends a watch whose principal has lost the right to read its path. Otherwise the watch
// would just fall silent, and a follower would take its old copy for the current one.
func (r *reign) endIfUnreadable(w *streamWatch) {
	st := w.Subscriber
	if st.closed || st.MayRead(r.machine.ACLAt(w.Path)) {
		return
	}
	q := &wire.Query{Id: w.ID, Kind: wire.Query_WATCH, Path: w.Path}
	r.unwatch(st, w.ID)
	st.answer(q, r.machine.Query(st.session.id, q))
}

// flush sends a watch's events. For a client that is not reading, all merges into a later resync.
func (r *reign) flush(w *streamWatch) {
	st := w.Subscriber
	if !w.Pending() {
		return
	}
	if st.link.Unsent() <= 2*wire.PauseUnsentBytes {
		r.sendEvents(w)
		return
	}
	w.Merge()
	st.lagging++
	if st.owe(0) {
		st.link.whenClear(st.later(func() {
			st.lagging--
			r.sendEvents(w)
		}))
	}
}

func (r *reign) sendEvents(w *streamWatch) {
	events := &wire.Events{Watch: w.ID, Index: r.machine.Index(), Events: w.Take()}
	w.Subscriber.send(&wire.ServerMessage{Body: &wire.ServerMessage_Events{Events: events}})
}
