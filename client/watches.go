package client

import "chubby/internal/wire"

// watchTable is a session's watches.
type watchTable struct {
	conn    *connection
	byID    map[uint64]*Watch
	outages uint64 // how often the session has come back from being out of reach
}

// onAnswer looks for the answer that starts a watch on a link, or that ends it.
func (t *watchTable) onAnswer(answer *wire.Answer) {
	switch w := t.byID[answer.GetId()]; {
	case w == nil:
	case answer.Error != nil:
		w.fail(answer.Error)
	case w.follower != nil:
		w.started = true
		w.follower.caughtUpLocked(w, t.outages, w.follower.take(answer))
	case w.tree != nil:
		w.started = true
		w.tree.take(w, answer)
	default:
		w.started, w.active, w.index = true, true, max(w.index, answer.Index)
	}
}

func (t *watchTable) onEvents(m *wire.Events) {
	w := t.byID[m.GetWatch()]
	if w == nil {
		return
	}
	w.index = max(w.index, m.Index)
	for _, e := range m.Events {
		w.push(Event{EventKind(e.Kind), e.Path, e.Instance})
	}
}

// tell gives every watch that has started an event about the session.
func (t *watchTable) tell(kind EventKind) {
	for _, w := range t.byID {
		if w.started && w.follower == nil && w.tree == nil {
			w.push(Event{Kind: kind, Path: w.path})
		}
	}
}

// advance notes that the master has sent every event up to a log index. Otherwise a watch on a quiet path
// would come back from a fail-over with an index so old that it needed a resync.
func (t *watchTable) advance(index uint64) {
	for _, w := range t.byID {
		if w.active {
			w.index = max(w.index, index)
		}
	}
}

// endOutage keeps each follower stale until it has what it missed, which comes a round trip after the link at best.
// Nothing says that a watch has had the last of its missed events, so a follower that depends on events reads again.
func (t *watchTable) endOutage() {
	t.outages++
	for _, w := range t.byID {
		if w.rereads {
			w.push(Event{Kind: Resync, Path: w.path})
		}
	}
}

// resume asks a new link's master for what the watches have missed.
func (t *watchTable) resume() {
	for _, w := range t.byID {
		if w.active = false; w.started {
			t.conn.send(queryMessage(w.query()))
		}
	}
}

func (t *watchTable) failAll(cause error) {
	for _, w := range t.byID {
		w.fail(cause)
	}
}
