package master

import (
	"chubby/daemon/master/watch"
	"chubby/internal/wire"
)

// streamWatch is a watch of one client, on one stream.
type streamWatch = watch.Watch[*stream]

// watches sends clients the events that they have asked for.
type watches struct {
	*tenure
	history *watch.History
	table   watch.Table[*stream]
}

// start begins a watch. One that is coming back on a new stream first gets the events that it missed.
func (ws *watches) start(st *stream, q *wire.Query) {
	ws.stop(st, q.Id)
	answer := ws.machine.Query(st.session.id, q)
	if answer.Error == nil && len(st.watches) >= wire.MaxWatches {
		answer.Error = wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the session has %d watches, which is the limit; watch a directory instead of its files", wire.MaxWatches)
	}
	if answer.Error == nil {
		w := &streamWatch{Subscriber: st, ID: q.Id, Path: q.Path, Recursive: q.Recursive}
		if st.watches == nil {
			st.watches = map[uint64]*streamWatch{}
		}
		st.watches[w.ID] = w
		ws.table.Add(w)
		answer.Index = ws.machine.Index()
		if q.AfterNumber != 0 {
			w.Replay(ws.history, q.AfterNumber)
			if ws.flush(w); w.Pending() { // the client must not take itself for up to date yet
				answer.Index = q.AfterNumber
			}
		}
	}
	st.answer(q, answer)
}

func (ws *watches) stop(st *stream, id uint64) {
	if w := st.watches[id]; w != nil {
		delete(st.watches, id)
		ws.table.Remove(w)
	}
}

func (ws *watches) stopAll(st *stream) {
	for id := range st.watches {
		ws.stop(st, id)
	}
}

// publish sends one entry's changes: to each watch, one message.
func (ws *watches) publish(changes []watch.Change) {
	told, doubtful := ws.table.Publish(changes)
	for _, w := range told {
		ws.flush(w)
	}
	for _, w := range doubtful {
		ws.endIfUnreadable(w)
	}
}

// endIfUnreadable ends a watch whose principal has lost the right to read its path. Otherwise the watch
// would just fall silent, and a follower would take its old copy for the current one.
func (ws *watches) endIfUnreadable(w *streamWatch) {
	st := w.Subscriber
	if st.closed || st.MayRead(ws.machine.ACLAt(w.Path)) {
		return
	}
	q := &wire.Query{Id: w.ID, Kind: wire.Query_WATCH, Path: w.Path}
	ws.stop(st, w.ID)
	st.answer(q, ws.machine.Query(st.session.id, q))
}

// flush sends a watch's events. A client that is not reading would make them pile up here, so it gets one
// resync instead, when it reads again.
func (ws *watches) flush(w *streamWatch) {
	st := w.Subscriber
	if !w.Pending() {
		return
	}
	if st.link.Unsent() <= 2*wire.PauseUnsentBytes {
		ws.send(w)
		return
	}
	w.Merge()
	st.laggingWatches++
	st.await(st.link.inTurn, func() {
		st.laggingWatches--
		ws.send(w)
	})
}

func (ws *watches) send(w *streamWatch) {
	events := &wire.Events{Watch: w.ID, Index: ws.machine.Index(), Events: w.Take()}
	w.Subscriber.send(&wire.ServerMessage{Body: &wire.ServerMessage_Events{Events: events}})
}
