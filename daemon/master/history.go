package master

import (
	"sort"

	"chubby/internal/state"
	"chubby/internal/wire"
)

// maxExpanded is how many nodes of a deleted subtree get an event each, before one resync stands for all.
const maxExpanded = wire.MaxQueuedEvents / 2

// change is one event of one log entry. A RESYNC stands for any changes under its path.
type change struct {
	index    uint64
	kind     wire.Event_Kind
	path     string
	instance uint64
	acl      *wire.Acl
}

// history is the latest changes. Every replica keeps it, so that a new master can tell a watch
// what it missed.
type history struct {
	changes []change
	floor   uint64 // it is whole for the entries after this index
}

// record adds an entry's changes, and returns them for use until the next call.
func (h *history) record(index uint64, changes []state.Change) []change {
	if excess := len(h.changes) - wire.MaxRecentChanges; excess > wire.MaxRecentChanges/4 {
		h.floor = h.changes[excess-1].index
		h.changes = append(make([]change, 0, wire.MaxRecentChanges*3/2), h.changes[excess:]...)
	}
	start := len(h.changes)
	for _, c := range changes {
		if c.Below != nil {
			h.expand(index, c)
		}
		h.add(index, c)
	}
	return h.changes[start:]
}

func (h *history) add(index uint64, c state.Change) {
	h.changes = append(h.changes, change{index, c.Kind, c.Path, c.Instance, c.ACL})
}

func (h *history) expand(index uint64, deleted state.Change) {
	start := len(h.changes)
	for c := range deleted.Below {
		if len(h.changes)-start == maxExpanded {
			h.changes = append(h.changes[:start], change{index: index, kind: wire.Event_RESYNC, path: deleted.Path})
			return
		}
		h.add(index, c)
	}
}

// since returns the changes after a log index, or false if some are forgotten.
func (h *history) since(index uint64) ([]change, bool) {
	first := sort.Search(len(h.changes), func(i int) bool { return h.changes[i].index > index })
	return h.changes[first:], index >= h.floor
}
