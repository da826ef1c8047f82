// Package state is the replicated machine of a cell: its tree, locks, sessions and roster.
//
// Commands go in, and results and effects come out. The machine has no clock, goroutine or disk,
// and the same batches always give the same state, effects and snapshot bytes.
//
// A Machine is not safe for concurrent use. The data and messages that it returns never change
// and may be kept; callers must not change them either.
//
// The fields of a Machine are of two sorts. The image is what a snapshot holds. It is copied on
// write: each mutable part notes the epoch that it was made in, a snapshot starts a new epoch, and
// a part from an earlier epoch is cloned before it changes. All else is an index of the image,
// which is changed in place and which Restore rebuilds.
//
// The machine has a version, the cell's. A replica replays old entries beside replicas that applied
// them with an older build, so whatever a released version did to the image stays exactly as it was,
// down to the words of the errors that are kept as replies. New rules go behind a test of the version.
package state

import (
	"cmp"

	"github.com/tidwall/btree"

	"chubby/internal/subtree"
	"chubby/internal/wire"
)

// image is the state that is stored.
type image struct {
	version    uint32
	index      uint64
	counter    uint64 // the last token, instance, generation, session ID or request number
	frozen     bool
	root       *node
	roster     *wire.Roster
	admissions []admission                       // replaced whole, like the roster
	sessionLog btree.Map[uint64, *sessionRecord] // by ID
	requestLog btree.Map[uint64, *requestRecord] // by number
	orphans    btree.Map[uint64, *wire.Orphan]   // by instance, until swept

	// From version 2.
	rules    *rule                     // the root's
	servedMs uint64                    // the clock of the timers
	timers   btree.Map[uint64, uint64] // when each runs out, by ID
	backlog  btree.Map[uint64, task]   // in order of their turns
	caching  btree.Set[uint64]         // the relays that may hold a cache lease
	past     past
}

// Machine is one replica's copy of the cell's state.
type Machine struct {
	image
	epoch     uint64
	treeEpoch uint64 // the epoch of directories

	sessions    map[uint64]*session
	locks       btree.Map[string, *lock]
	tokens      map[uint64]*request // all that have a place among a lock's holders
	acls        map[string]*ACL
	ephemerals  *btree.BTreeG[*ephemeral]
	revoked     map[string]bool
	nodes       int64
	storedBytes int64 // of the tree
	usage       usage

	// For those who read and follow subtrees. These are in no snapshot, and decide no result.
	journal   subtree.Journal
	discarded uint64

	// These last for one batch or one command.
	unixMs     int64
	quotaBytes uint64
	budget     budget
	effects    Effects
	undo       []replacement
	trail      []*directory // above the last path that was relinked
	touched    []*directory // above any path that the edit has changed
	unsettled  []*lock
	marks      []int // for recordEdit
	prepared   *ruleSet
}

// Stats are the sizes of a machine.
type Stats struct {
	Sessions     uint64
	Nodes        uint64 // the root included
	Locks        uint64
	StoredBytes  uint64 // what counts against the quota
	SessionBytes uint64 // all the rest: sessions, lock requests, kept replies and the roster
	Frozen       bool
	Version      uint32
	Counter      uint64 // the last number that was handed out
}

// New returns a machine of the newest version, with an empty tree and an empty roster.
func New() *Machine {
	m := blank(wire.CellVersion1)
	everyone := []string{"*"}
	m.root = m.newNode(m.share(&wire.Acl{Read: everyone, Write: everyone}))
	m.root.dir = &directory{}
	m.account("", m.root, +1)
	m.setVersion(wire.NewestCellVersion)
	return m
}

// Found returns the machine of a new cell, whose only member is first.
func Found(first *wire.Member) *Machine {
	m := New()
	m.setRoster(&wire.Roster{Members: []*wire.Member{first}})
	return m
}

func blank(version uint32) *Machine {
	return &Machine{
		image:      image{version: version, roster: &wire.Roster{}},
		sessions:   map[uint64]*session{},
		revoked:    map[string]bool{},
		tokens:     map[uint64]*request{},
		acls:       map[string]*ACL{},
		ephemerals: btree.NewBTreeGOptions((*ephemeral).less, btree.Options{NoLocks: true}),
	}
}

// Apply applies the log entry at index, unless it was logged in another term than the batch names.
// The effects are valid until the next Apply. The machine may keep any part of the batch.
func (m *Machine) Apply(index, term uint64, b *wire.Batch) *Effects {
	defer func() { m.prepared = nil }()
	m.index = index
	m.effects.reset()
	m.journal.Trim(subtree.MaxJournalBytes / 2)
	if b == nil || b.Term != term {
		return &m.effects
	}
	m.unixMs, m.quotaBytes = b.UnixMs, cmp.Or(b.QuotaBytes, wire.DefaultQuotaBytes)
	m.budget.shared = entryWork
	for _, c := range b.Commands {
		if c != nil {
			m.budget.own = commandWork
			m.apply(c)
			m.settleLocks()
		}
	}
	m.effects.Backlog = m.backlog.Len() > 0
	return &m.effects
}

// Index returns the index of the last entry applied.
func (m *Machine) Index() uint64 { return m.index }

// Counter returns the last number that was handed out, as a token or otherwise.
func (m *Machine) Counter() uint64 { return m.counter }

// Stats returns the machine's sizes.
func (m *Machine) Stats() Stats {
	return Stats{
		Sessions:     uint64(len(m.sessions)),
		Nodes:        uint64(m.nodes),
		Locks:        uint64(m.locks.Len()),
		StoredBytes:  m.quotaUsed(),
		SessionBytes: m.sessionBytes(),
		Frozen:       m.frozen,
		Version:      m.version,
		Counter:      m.counter,
	}
}

// Reincarnate turns the machine into that of a new cell with the same permanent files, whose only
// member is first and whose numbers all lie above counterFloor. It grants no lock until a Thaw.
// Its one replica runs this build, so it has the newest version.
func (m *Machine) Reincarnate(first *wire.Member, counterFloor uint64) {
	for _, t := range m.backlog.Scan {
		m.account(nameOf(t.path), t.trash, -1)
	}
	m.backlog.Clear()
	m.timers.Clear()
	m.caching.Clear()
	m.past.endings.Clear()
	m.setVersion(wire.NewestCellVersion)
	m.usage = usage{}
	for _, file := range m.ephemerals.Items() {
		m.replace(file.path, nil)
	}
	m.sessions, m.tokens = map[uint64]*session{}, map[uint64]*request{}
	m.sessionLog.Clear()
	m.requestLog.Clear()
	m.orphans.Clear()
	m.locks.Clear()
	m.restartRoster(first)
	m.index, m.counter, m.frozen = 0, max(m.counter, counterFloor), true
	m.reviseAll()
}

func (m *Machine) nextNumber() uint64 {
	m.counter++
	return m.counter
}
