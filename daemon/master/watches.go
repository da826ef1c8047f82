package master

import "chubby/internal/wire"

// watchers finds the watches on a path.
type watchers map[string]map[*watch]struct{}

// watch is one client's interest in a path, on one stream.
type watch struct {
	stream    *stream
	id        uint64
	path      string
	recursive bool
	lagging   bool // it gets nothing more until its resync has gone out

	events []*wire.Event // not yet sent
	bytes  int
}

func (w *watch) covers(c *change) bool {
	if c.kind == wire.Event_RESYNC && wire.Within(w.path, c.path) {
		return true
	}
	if w.recursive {
		return wire.Within(c.path, w.path)
	}
	return c.path == w.path || c.kind != wire.Event_RESYNC && wire.Parent(c.path) == w.path
}

// watch starts a watch, after the events that it missed if it is coming back.
func (r *reign) watch(st *stream, q *wire.Query) {
	r.unwatch(st, q.Id)
	answer := r.machine.Query(st.session.id, q)
	if answer.Error == nil && len(st.watches) >= wire.MaxWatches {
		answer.Error = wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the session has %d watches, which is the limit; watch a directory instead of its files", wire.MaxWatches)
	}
	if answer.Error == nil {
		w := &watch{stream: st, id: q.Id, path: q.Path, recursive: q.Recursive}
		r.addWatch(w)
		answer.Index = r.machine.Index()
		if q.AfterNumber != 0 {
			if r.replay(w, q.AfterNumber); w.lagging {
				answer.Index = q.AfterNumber
			}
		}
	}
	st.answer(q, answer)
}

func (r *reign) addWatch(w *watch) {
	if w.stream.watches == nil {
		w.stream.watches = map[uint64]*watch{}
	}
	if r.watchers[w.path] == nil {
		r.watchers[w.path] = map[*watch]struct{}{}
	}
	w.stream.watches[w.id], r.watchers[w.path][w] = w, struct{}{}
}

func (r *reign) replay(w *watch, after uint64) {
	changes, whole := r.history.since(after)
	if !whole {
		w.resync()
	}
	for i := 0; whole && i < len(changes); i++ {
		r.offer(w, &changes[i])
	}
	r.flush(w)
}

func (r *reign) unwatch(st *stream, id uint64) {
	if w := st.watches[id]; w != nil {
		delete(st.watches, id)
		if delete(r.watchers[w.path], w); len(r.watchers[w.path]) == 0 {
			delete(r.watchers, w.path)
		}
	}
}

func (r *reign) unwatchAll(st *stream) {
	for id := range st.watches {
		r.unwatch(st, id)
	}
}

// publish sends one entry's changes: to each watch, one message.
func (r *reign) publish(changes []change) {
	if len(r.watchers) == 0 {
		return
	}
	var told []*watch
	tell := func(watches map[*watch]struct{}, c *change) {
		for w := range watches {
			if first := len(w.events) == 0; r.offer(w, c) && first {
				told = append(told, w)
			}
		}
	}
	for i := range changes {
		c := &changes[i]
		if c.kind == wire.Event_RESYNC {
			for _, watches := range r.watchers {
				tell(watches, c)
			}
			continue
		}
		tell(r.watchers[c.path], c)
		for path := c.path; path != "/"; {
			path = wire.Parent(path)
			tell(r.watchers[path], c)
		}
	}
	for _, w := range told {
		r.flush(w)
	}
}

// offer queues a change for a watch that covers it and may read it.
func (r *reign) offer(w *watch, c *change) bool {
	switch {
	case w.lagging || !w.covers(c):
		return false
	case c.kind == wire.Event_RESYNC:
		w.events = append(w.events, &wire.Event{Kind: wire.Event_RESYNC, Path: w.path})
	case !r.machine.MayRead(w.stream.session.id, c.acl):
		return false
	case len(w.events) >= wire.MaxQueuedEvents || w.bytes > wire.MaxPageBytes:
		w.resync()
	default:
		w.events = append(w.events, &wire.Event{Kind: c.kind, Path: c.path, Instance: c.instance})
		w.bytes += len(c.path)
	}
	return true
}

// resync replaces what is queued with the one event that says so.
func (w *watch) resync() {
	w.events, w.bytes = []*wire.Event{{Kind: wire.Event_RESYNC, Path: w.path}}, 0
}

// flush sends what is queued. For a client that is not reading, all merges into a later resync.
func (r *reign) flush(w *watch) {
	st := w.stream
	if len(w.events) == 0 {
		return
	}
	if st.link.Unsent() <= 2*wire.PauseUnsentBytes {
		r.sendEvents(w)
		return
	}
	w.resync()
	w.lagging = true
	st.lagging++
	if st.owe(0) {
		st.link.whenClear(st.later(func() {
			w.lagging = false
			st.lagging--
			r.sendEvents(w)
		}))
	}
}

func (r *reign) sendEvents(w *watch) {
	events := &wire.Events{Watch: w.id, Index: r.machine.Index(), Events: w.events}
	w.events, w.bytes = nil, 0
	w.stream.send(&wire.ServerMessage{Body: &wire.ServerMessage_Events{Events: events}})
}
