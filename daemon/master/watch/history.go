package watch

import (
	"chubby/internal/state"
	"chubby/internal/wire"
)

const (
	// maxExpanded is how many nodes of one deleted subtree get an event each. Past it, or past
	// maxExpandedBytes of paths in the whole entry, one RESYNC stands for a subtree's nodes.
	maxExpanded      = wire.MaxQueuedEvents / 2
	maxExpandedBytes = 1 << 20
	// maxEntryChanges is more than an entry has from cell version 2. An older one may have millions.
	maxEntryChanges = 1 << 16
	// maxHistoryBytes bounds what the history keeps alive: paths, and ACLs that the tree has let go.
	maxHistoryBytes = 32 << 20
	changeBytes     = 96
)

// Change is one event of one log entry. A RESYNC stands for any changes under its path.
type Change struct {
	Index    uint64
	Kind     wire.Event_Kind
	Path     string
	Instance uint64
	// Whoever may read under either list hears of the change. OldACL is nil unless the change replaced it.
	ACL, OldACL *state.ACL

	bytes int // charged to the history
}

// concernsAllBelow reports whether a change is for every watch under its path, whatever those may read. A RESYNC
// with an ACL is not: it says that a rule has uncovered nodes, which a watch further down could see already.
func (c *Change) concernsAllBelow() bool { return c.Kind == wire.Event_RESYNC && c.ACL == nil }

// History is the latest changes. Every replica keeps it, so that a new master can tell a watch
// what it missed.
type History struct {
	changes []Change
	floor   uint64 // it is whole for the entries after this index
	bytes   int
	index   pathIndex
}

// NewHistory returns a history that begins after a log index.
func NewHistory(after uint64) History { return History{floor: after} }

// Record adds an entry's changes, and returns them for use until the next call.
func (h *History) Record(index uint64, changes []state.Change) []Change {
	h.trim()
	if len(changes) > maxEntryChanges {
		changes = []state.Change{{Kind: wire.Event_RESYNC, Path: "/"}}
	}
	start, expandedBytes := len(h.changes), 0
	for _, c := range changes {
		if c.Below != nil {
			h.expand(index, c, &expandedBytes)
		}
		h.add(index, c)
	}
	h.charge(h.changes[start:])
	return h.changes[start:]
}

func (h *History) add(index uint64, c state.Change) {
	h.changes = append(h.changes, Change{Index: index, Kind: c.Kind, Path: c.Path, Instance: c.Instance, ACL: c.ACL, OldACL: c.OldACL})
}

// expand adds an event for each node under a deleted directory, or else one RESYNC.
func (h *History) expand(index uint64, deleted state.Change, spentBytes *int) {
	start := len(h.changes)
	for c := range deleted.Below {
		if *spentBytes += changeBytes + len(c.Path); *spentBytes > maxExpandedBytes || len(h.changes)-start == maxExpanded {
			clear(h.changes[start:])
			h.changes = append(h.changes[:start], Change{Index: index, Kind: wire.Event_RESYNC, Path: deleted.Path})
			return
		}
		h.add(index, c)
	}
}

// charge counts an ACL against the change that may have been its last use in the tree.
func (h *History) charge(changes []Change) {
	var last *state.ACL
	for i := range changes {
		c := &changes[i]
		c.bytes = changeBytes + len(c.Path)
		if c.OldACL != nil {
			c.bytes += int(c.OldACL.CostBytes())
		}
		if c.Kind == wire.Event_DELETED && c.ACL != last {
			c.bytes, last = c.bytes+int(c.ACL.CostBytes()), c.ACL
		}
		h.bytes += c.bytes
	}
}

// trim lets the history grow a quarter past its bounds, so that it is copied seldom.
func (h *History) trim() {
	if len(h.changes) <= wire.MaxRecentChanges*5/4 && h.bytes <= maxHistoryBytes*5/4 {
		return
	}
	kept := h.changes
	for ; len(kept) > wire.MaxRecentChanges || h.bytes > maxHistoryBytes; kept = kept[1:] {
		h.floor, h.bytes = kept[0].Index, h.bytes-kept[0].bytes
	}
	h.changes = append(make([]Change, 0, wire.MaxRecentChanges*3/2), kept...)
	h.index = pathIndex{}
}
