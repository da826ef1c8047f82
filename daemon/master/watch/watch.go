// Package watch works out which watch hears of which change. It has no I/O, clock or lock: it is given
// each log entry's changes, and returns the watches that have events to send.
//
// The work for one entry is bounded by its changes plus the watches, never by their product. Where
// the product is too large, watches get one RESYNC in place of their events.
package watch

import (
	"slices"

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

	events []Change // not yet taken; a RESYNC has the watch's own path
	bytes  int
	merged bool // into one RESYNC, which also stands for all that happens until it is taken
}

// Pending reports whether the watch has events to take.
func (w *Watch[S]) Pending() bool { return len(w.events) > 0 }

// Take returns the watch's events and forgets them.
func (w *Watch[S]) Take() []Change {
	events := w.events
	w.events, w.bytes, w.merged = nil, 0, false
	return events
}

// Merge replaces the watch's events, and all that it would get before the next Take, with one RESYNC.
func (w *Watch[S]) Merge() {
	if !w.merged {
		w.events, w.bytes, w.merged = []Change{{Kind: wire.Event_RESYNC, Path: w.Path}}, 0, true
	}
}

// Replay gives the watch the events of the entries after a log index.
func (w *Watch[S]) Replay(h *History, after uint64) {
	if after < h.floor {
		w.Merge()
		return
	}
	changes := h.about(w.Path, after)
	for i := 0; i < len(changes) && !w.merged; i++ {
		w.offer(&changes[i])
	}
}

func (w *Watch[S]) covers(c *Change) bool {
	if c.concernsAllBelow() && wire.Within(w.Path, c.Path) {
		return true
	}
	if w.Recursive {
		return wire.Within(c.Path, w.Path)
	}
	return c.Path == w.Path || c.Kind != wire.Event_RESYNC && wire.Parent(c.Path) == w.Path
}

// Missed is Replay for a watch that stands for many, each of which has missed more or less. It returns as many of
// the latest events as fit in a message. They are whole for the entries after wholeAfter.
func (w *Watch[S]) Missed(h *History, after uint64) (events []Change, wholeAfter uint64) {
	changes := h.about(w.Path, after)
	wholeAfter, bytes := max(after, h.floor), 0
	for i := len(changes) - 1; i >= 0; i-- {
		if c := &changes[i]; w.hears(c) {
			if isFull(len(events), bytes) {
				wholeAfter = c.Index
				break
			}
			events, bytes = append(events, w.eventOf(c)), bytes+len(c.Path)
		}
	}
	slices.Reverse(events)
	return events, wholeAfter
}

// hears reports whether the watch covers a change and may read it.
func (w *Watch[S]) hears(c *Change) bool {
	return c.Kind != wire.Event_NONE && w.covers(c) && (c.concernsAllBelow() || w.Subscriber.MayRead(c.ACL) || c.OldACL != nil && w.Subscriber.MayRead(c.OldACL))
}

func (w *Watch[S]) eventOf(c *Change) Change {
	if c.Kind == wire.Event_RESYNC {
		return Change{Index: c.Index, Kind: wire.Event_RESYNC, Path: w.Path, ACL: c.ACL}
	}
	return *c
}

func isFull(events, bytes int) bool {
	return events >= wire.MaxQueuedEvents || bytes > wire.MaxPageBytes
}

func (w *Watch[S]) offer(c *Change) {
	switch {
	case w.merged || !w.hears(c):
	case isFull(len(w.events), w.bytes):
		w.Merge()
	default:
		event := w.eventOf(c)
		w.events, w.bytes = append(w.events, event), w.bytes+len(event.Path)
	}
}
