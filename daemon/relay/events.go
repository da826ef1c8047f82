package relay

import (
	"slices"

	"chubby/internal/wire"
)

const (
	// fanOutBytes is what one batch of events may cost, over all of a subscription's watchers. Past it they
	// get one resync instead, unless there are only freeEvents.
	fanOutBytes = 16 << 20
	freeEvents  = 4
	eventBytes  = 32
)

// event is one from the master, with who may hear of it.
type event struct {
	plain   *wire.Event
	index   uint64
	readers []*wire.Principals // whoever is on one of them; everybody if there is none
}

func resyncOf(path string) event {
	return event{plain: &wire.Event{Kind: wire.Event_RESYNC, Path: path}}
}

func (sub *subscription) eventsOf(m *wire.Events) []event {
	events := make([]event, len(m.GetEvents()))
	for i, e := range m.GetEvents() {
		events[i] = event{plain: e, index: e.Index}
		for _, place := range e.Readers {
			events[i].readers = append(events[i].readers, m.Lists[place])
		}
		if e.Index, e.Readers = 0, nil; e.Kind == wire.Event_RESYNC {
			e.Path = sub.path
		}
	}
	return events
}

// eventBatch is the events of whole entries.
type eventBatch struct {
	events []event
	index  uint64 // of the last entry
	bytes  int
	merged bool // into one resync, which also stands for any that are added
	// visible has the events that each principal may hear of, once that has been worked out.
	visible map[viewer][]*wire.Event
}

type viewer struct {
	principal string
	admin     bool
}

func (sub *subscription) addEvents(events []event) {
	if len(events) == 0 {
		return
	}
	b := &sub.pending().events
	if b.index = sub.index; b.merged {
		return
	}
	for _, e := range events {
		b.events, b.bytes = append(b.events, e), b.bytes+eventBytes+len(e.plain.Path)
	}
	if len(b.events) > wire.MaxQueuedEvents || b.bytes > 2*wire.MaxPageBytes {
		b.merge(sub.path)
	}
}

func (b *eventBatch) merge(path string) { b.events, b.merged = []event{resyncOf(path)}, true }

func (b *eventBatch) limitFor(watchers int, path string) {
	if len(b.events) > freeEvents && watchers*b.bytes > fanOutBytes {
		b.merge(path)
	}
}

func (b *eventBatch) forClient(c *client) []*wire.Event {
	who := viewer{c.principal, c.admin}
	events, known := b.visible[who]
	if !known {
		if events = visibleTo(c, b.events); b.visible == nil {
			b.visible = map[viewer][]*wire.Event{}
		}
		b.visible[who] = events
	}
	return events
}

func visibleTo(c *client, events []event) (visible []*wire.Event) {
	var allowed *wire.Principals // most events have the same list as the one before
	mayRead := func(readers *wire.Principals) bool {
		if readers != allowed && c.mayRead(readers) {
			allowed = readers
		}
		return readers == allowed
	}
	for _, e := range events {
		if len(e.readers) == 0 || slices.ContainsFunc(e.readers, mayRead) {
			visible = append(visible, e.plain)
		}
	}
	return visible
}

func (w *watcher) sendEvents(events []*wire.Event, index uint64) {
	if len(events) > 0 && !w.lags(wire.LaggingBytes) {
		w.client.send(&wire.ServerMessage{Body: &wire.ServerMessage_Events{Events: &wire.Events{Watch: w.id, Index: index, Events: events}}})
	}
}

// missed is the master's answer to a subscription that watches.
type missed struct {
	readers    *wire.Principals
	index      uint64
	events     []event
	wholeAfter uint64
}

// count accepts nil.
func (m *missed) count() int {
	if m == nil {
		return 0
	}
	return len(m.events)
}

// since returns the events after a log index.
func (m *missed) since(index uint64, path string) []event {
	switch first := slices.IndexFunc(m.events, func(e event) bool { return e.index > index }); {
	case index < m.wholeAfter:
		return []event{resyncOf(path)}
	case first >= 0:
		return m.events[first:]
	}
	return nil
}

// takeWatchAnswer tells the watchers that have joined what they missed while there was no uplink, and of new readers.
func (sub *subscription) takeWatchAnswer(answer *wire.Answer) *missed {
	m := &missed{readers: answer.GetReaders(), index: answer.GetIndex(), events: sub.eventsOf(answer.GetMissed()), wholeAfter: answer.GetWholeAfter()}
	before := sub.index
	if sub.index = max(before, m.index); !sub.live && before != 0 {
		sub.addEvents(m.since(before, sub.path))
	}
	if sub.readers != nil && !slices.Equal(sub.readers.Names, m.readers.GetNames()) {
		n := sub.pending()
		if n.readers != nil { // whoever was left out only for a moment has missed that moment's events
			n.events.merge(sub.path)
		}
		n.readers = m.readers
	}
	sub.setReaders(m.readers)
	return m
}

// join answers a watch. One that is coming back on a new connection first gets the events that it missed.
func (w *watcher) join(m *missed) {
	c, index := w.client, m.index
	if !w.checkReaders(m.readers) {
		return
	}
	if w.after != 0 {
		if w.sendEvents(visibleTo(c, m.since(w.after, w.subscription.path)), index); w.lagging {
			index = w.after // the client must not take itself for up to date yet
		}
	}
	w.answered = true
	c.send(&wire.ServerMessage{Body: &wire.ServerMessage_Answer{Answer: &wire.Answer{Id: w.id, Index: index}}})
}
