package state

import (
	"iter"
	"time"

	"chubby/internal/wire"
)

// Effects are what the master must tell clients, or act on, after a batch.
type Effects struct {
	Replies []Reply  // every completion: first results, repeats to duplicates and later grants
	Changes []Change // in order
	// Journalised is how many of the journal's latest changes are the batch's.
	Journalised int

	Opened   []uint64 // sessions
	Expiring []uint64
	Ended    []uint64

	Forced  []Forced       // forced holds, to evict unless their owners release them
	Delays  []Delay        // to end when they have run
	Orphans []*wire.Orphan // to sweep

	Notable []Notable // for the master's log
	WaitsMs []uint64  // how long each lock that was granted had been waited for

	Frozen        bool // the master must propose a Thaw; set by Outstanding alone
	Backlog       bool // the master must propose a Continue
	RosterChanged bool
	VersionRaised bool
	Checkpoint    bool         // every replica is to hash its state as it is now
	Verdict       *wire.Digest // the hash that every replica should have had
}

// Reply is the result of one command. Session 0 is the master.
type Reply struct {
	Session uint64
	Seq     uint64
	Result  *wire.Result
}

// Change is what watches hear of. A RESYNC stands for any changes under its path. NONE is for a new rule
// where there is no node: no watch hears of that, but those at or under the path may have lost the right to read.
type Change struct {
	Kind     wire.Event_Kind
	Path     string
	Instance uint64 // 0 for a lock
	ACL      *ACL   // that governs the path; for a RESYNC, nil unless it is only for those who may read the path
	OldACL   *ACL   // what governed it before, if this change replaced it

	// Below yields the descendants of a deleted directory, parents first, and is nil where there
	// were none. It may be used at any later time, from any goroutine.
	Below iter.Seq[Change]

	node *node
	rule *rule // at the path
}

// Forced is a hold that was forced, and that its owner has not yet released.
type Forced struct {
	*wire.RequestRef
	Number uint64 // the ID of its timer
}

// Delay is a place among a lock's holders that a failed holder keeps for its lock-delay.
type Delay struct {
	Path     string
	Token    uint64
	Duration time.Duration
}

// Outstanding returns the work that a new master inherits, as if it had all just come about.
func (m *Machine) Outstanding() *Effects {
	e := &Effects{Orphans: m.orphans.Values(), Frozen: m.frozen, Backlog: m.backlog.Len() > 0}
	for id, s := range m.sessionLog.Scan {
		e.Opened = append(e.Opened, id)
		if s.expiring {
			e.Expiring = append(e.Expiring, id)
		}
	}
	for _, r := range m.requestLog.Scan {
		switch r.phase {
		case forced:
			e.Forced = append(e.Forced, r.forced())
		case delayed:
			e.Delays = append(e.Delays, r.delay())
		}
	}
	return e
}

func (e *Effects) reset() {
	*e = Effects{Replies: emptied(e.Replies), Changes: emptied(e.Changes), WaitsMs: emptied(e.WaitsMs)}
}

// emptied returns a scratch slice for reuse. It pins nothing, and lets an unusually large one go.
func emptied[T any](s []T) []T {
	const keptItems = 1 << 14
	if cap(s) > keptItems {
		return nil
	}
	clear(s)
	return s[:0]
}

func (m *Machine) reply(session, seq uint64, result *wire.Result) {
	m.effects.Replies = append(m.effects.Replies, Reply{Session: session, Seq: seq, Result: result})
}

func (m *Machine) announce(kind wire.Event_Kind, path string, n *node) {
	m.effects.Changes = append(m.effects.Changes, n.change(kind, path, m.scopeAt(path)))
}

func (n *node) change(kind wire.Event_Kind, path string, at scope) Change {
	return Change{Kind: kind, Path: path, Instance: n.instance, ACL: at.aclOf(n), node: n, rule: at.rule}
}

// announceDeletion reports a node that has left the tree, and so will never change again.
func (m *Machine) announceDeletion(path string, n *node) {
	at := m.scopeAt(path)
	c := n.change(wire.Event_DELETED, path, at)
	if n.hasChildren() {
		c.Below = func(yield func(Change) bool) { n.yieldDeleted(path, at, yield) }
	}
	m.effects.Changes = append(m.effects.Changes, c)
}

func (n *node) yieldDeleted(path string, at scope, yield func(Change) bool) bool {
	more := true
	n.dir.children.Scan(func(name string, child *node) bool {
		childPath, at := wire.Join(path, name), at.descend(name)
		more = yield(child.change(wire.Event_DELETED, childPath, at)) &&
			(child.dir == nil || child.yieldDeleted(childPath, at, yield))
		return more
	})
	return more
}
