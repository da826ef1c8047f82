// Package watch works out which watch hears of which change. It has no I/O, clock or lock: it is given
// each log entry's changes, and returns the watches that have events to send.
//
// The work for one entry is bounded by its changes plus the watches, never by their product. Where
// the product is too large, watches get one RESYNC in place of their events.
package watch

import (
	"chubby/internal/state"
	"chubby/internal/wire"
)

// Subscriber is whoever a watch belongs to.
type Subscriber interface {
	MayRead(*state.ACL) bool
}

// Watch is one subscriber's interest in a path and its children, or in its whole subtree.
type Watch[S Subscriber] struct {
	Subscriber S
	ID         uint64
	Path       string
	Recursive  bool

	events []*wire.Event // not yet taken
	bytes  int
	merged bool // into one RESYNC, which also stands for all that happens until it is taken
}

// Pending reports whether the watch has events to take.
func (w *Watch[S]) Pending() bool { return len(w.events) > 0 }

// Take returns the watch's events and forgets them.
func (w *Watch[S]) Take() []*wire.Event {
	events := w.events
	w.events, w.bytes, w.merged = nil, 0, false
	return events
}

// Merge replaces the watch's events, and all that it would get before the next Take, with one RESYNC.
func (w *Watch[S]) Merge() {
	if !w.merged {
		w.events, w.bytes, w.merged = []*wire.Event{{Kind: wire.Event_RESYNC, Path: w.Path}}, 0, true
	}
}

// Replay gives the watch the events of the entries after a log index.
func (w *Watch[S]) Replay(h *History, after uint64) {
	changes, whole := h.since(after)
	if !whole {
		w.Merge()
	}
	for i := 0; i < len(changes) && !w.merged; i++ {
		w.offer(&changes[i])
	}
}

func (w *Watch[S]) covers(c *Change) bool {
	if c.Kind == wire.Event_RESYNC && wire.Within(w.Path, c.Path) {
		return true
	}
	if w.Recursive {
		return wire.Within(c.Path, w.Path)
	}
	return c.Path == w.Path || c.Kind != wire.Event_RESYNC && wire.Parent(c.Path) == w.Path
}

// offer queues a change if the watch covers it and may read it.
func (w *Watch[S]) offer(c *Change) {
	switch {
	case w.merged || !w.covers(c):
	case c.Kind != wire.Event_RESYNC && !w.Subscriber.MayRead(c.ACL) && (c.OldACL == nil || !w.Subscriber.MayRead(c.OldACL)):
	case len(w.events) >= wire.MaxQueuedEvents || w.bytes > wire.MaxPageBytes:
		w.Merge()
	case c.Kind == wire.Event_RESYNC:
		w.events = append(w.events, &wire.Event{Kind: wire.Event_RESYNC, Path: w.Path})
		w.bytes += len(w.Path)
	default:
		w.events = append(w.events, &wire.Event{Kind: c.Kind, Path: c.Path, Instance: c.Instance})
		w.bytes += len(c.Path)
	}
}
