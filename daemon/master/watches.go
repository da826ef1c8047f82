package master

import (
	"chubby/daemon/master/watch"
	"chubby/internal/state"
	"chubby/internal/wire"
)

// streamWatch is a watch or a follower of one client, or a relay's subscription for all its clients.
type streamWatch = watch.Watch[*watcher]

// watcher is where a watch's news goes.
type watcher struct {
	stream  *stream
	follows bool // it is sent the file, in place of events

	// What it was last sent.
	revision uint64     // of a followed file
	acl      *state.ACL // of a subscription's path
}

// MayRead implements watch.Subscriber.
func (w *watcher) MayRead(acl *state.ACL) bool { return w.stream.mayRead(acl) }

// watches sends the events and the files that have been asked for.
type watches struct {
	*tenure
	rounds        *rounds
	gate          *gate
	history       *watch.History
	table         watch.Table[*watcher]
	subscriptions int
}

func isWatch(q *wire.Query) bool { return q.Kind == wire.Query_WATCH || q.Kind == wire.Query_FOLLOW }

// start begins a session's watch. One that is coming back on a new stream first gets the events that it missed.
func (ws *watches) start(st *stream, q *wire.Query) {
	ws.stop(st, q.Id)
	answer := ws.machine.Query(st.session.id, q)
	if answer.Error == nil && len(st.watches) >= wire.MaxWatches {
		answer.Error = wire.TooManyWatches()
	}
	if answer.Error != nil {
		st.answer(q, answer)
		return
	}
	w := ws.add(st, q.Id, q)
	if w.Subscriber.follows {
		w.Merge() // so that it is sent nothing before its first answer
		ws.afterRound(st, q, func() {
			if w.Take(); st.watches[w.ID] == w {
				ws.sendFile(w, q)
			} else { // the query keeps its place in the client's window until it is answered
				st.answer(q, &wire.Answer{Error: wire.Errorf(wire.Code_CLOSED, "the watch on %q is closed", w.Path)})
			}
		})
		return
	}
	answer.Index = ws.machine.Index()
	if q.AfterNumber != 0 {
		w.Replay(ws.history, q.AfterNumber)
		if ws.flush(w); w.Pending() { // the client must not take itself for up to date yet
			answer.Index = q.AfterNumber
		}
	}
	st.answer(q, answer)
}

// afterRound is for a follower's first answer, which is as fresh as a read.
func (ws *watches) afterRound(st *stream, q *wire.Query, answer func()) {
	ws.gate.afterSweeps(st, q, func() { ws.rounds.confirm(st, func() { st.whenCaughtUp(answer) }) })
}

// whenCaughtUp runs work at once if the client has read most of what it was sent, and otherwise in turn.
func (st *stream) whenCaughtUp(work func()) {
	if st.link.behind(st.owner, wire.AnswerWindowBytes) {
		st.inTurn(work)
	} else {
		work()
	}
}

func (ws *watches) add(st *stream, id uint64, q *wire.Query) *streamWatch {
	w := &streamWatch{Subscriber: &watcher{stream: st, follows: q.Kind == wire.Query_FOLLOW}, ID: id, Path: q.Path, Recursive: q.Recursive}
	if st.watches == nil {
		st.watches = map[uint64]*streamWatch{}
	}
	st.watches[id] = w
	ws.table.Add(w)
	ws.countSubscription(st, +1)
	return w
}

func (ws *watches) stop(st *stream, id uint64) {
	if w := st.watches[id]; w != nil {
		delete(st.watches, id)
		ws.table.Remove(w)
		ws.countSubscription(st, -1)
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
		if st := w.Subscriber.stream; st.watches[w.ID] != w {
			continue
		} else if st.session == nil {
			ws.updateReaders(w)
		} else {
			ws.endIfUnreadable(w)
		}
	}
}

// endIfUnreadable ends a watch whose principal has lost the right to read its path. Otherwise the watch
// would just fall silent, and a follower would take its old copy for the current one.
func (ws *watches) endIfUnreadable(w *streamWatch) {
	st := w.Subscriber.stream
	if st.mayRead(ws.machine.ACLAt(w.Path)) {
		return
	}
	q := &wire.Query{Id: w.ID, Kind: wire.Query_WATCH, Path: w.Path}
	ws.stop(st, w.ID)
	st.answer(q, ws.machine.Query(st.session.id, q))
}

// flush sends a watch's news. A client that is not reading would make that pile up here. So when it reads
// again it gets one resync instead, or the latest version of the file.
func (ws *watches) flush(w *streamWatch) {
	st, room := w.Subscriber.stream, wire.LaggingBytes
	if w.Subscriber.follows {
		room = wire.AnswerWindowBytes
	}
	switch {
	case !w.Pending():
	case !st.link.behind(st.owner, room):
		ws.send(w)
	default:
		w.Merge()
		st.countLagging(+1)
		st.link.inTurn(st.owner, func() {
			if st.countLagging(-1); !ws.ended() {
				ws.send(w)
			}
		})
	}
}

func (st *stream) countLagging(step int) {
	if st.laggingWatches += step; st.link.sharing != nil {
		st.link.sharing.lagging += step
	}
}

func (ws *watches) send(w *streamWatch) {
	st, changes := w.Subscriber.stream, w.Take()
	switch {
	case len(changes) == 0 || st.watches[w.ID] != w:
	case w.Subscriber.follows:
		ws.sendFile(w, nil)
	default:
		events := st.eventsOf(changes)
		events.Watch, events.Index = w.ID, ws.machine.Index()
		st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Events{Events: events}})
	}
}

func (st *stream) eventsOf(changes []watch.Change) *wire.Events {
	events := &wire.Events{Events: make([]*wire.Event, len(changes))}
	for i, c := range changes {
		events.Events[i] = &wire.Event{Kind: c.Kind, Path: c.Path, Instance: c.Instance}
	}
	if st.session == nil {
		st.addReaders(events, changes)
	}
	return events
}

// sendFile sends a follower its file in answer to a query, or with nil if the file has changed.
func (ws *watches) sendFile(w *streamWatch, asked *wire.Query) {
	to, st, read := w.Subscriber, w.Subscriber.stream, &wire.Query{Id: w.ID, Path: w.Path}
	var answer *wire.Answer
	acl := to.acl
	if st.session != nil {
		answer = ws.machine.Query(st.session.id, read)
	} else {
		answer, acl = lookForRelay(ws.machine, st, read), ws.machine.ACLAt(w.Path)
	}
	if answer.Error.GetCode() == wire.Code_NOT_FOUND {
		answer.Error = nil
	}
	revision := answer.Stat.Revision()
	if asked == nil && answer.Error == nil && revision == to.revision && acl == to.acl {
		return
	}
	if to.revision, to.acl = revision, acl; asked != nil {
		if read = asked; asked.AfterNumber == revision {
			answer.Data = nil
		}
	}
	if answer.Error != nil && st.session != nil {
		ws.stop(st, w.ID)
	}
	st.answer(read, answer)
}
