package raftstore

import (
	"maps"
	"slices"

	"github.com/hashicorp/raft"
)

// A frame's payload is one change: its kind, then what is listed here.
const (
	changeAppend = 1 // records, each with its length
	changeBounds = 2 // the first and last index that remain
	changeValues = 3 // keys and values
)

// sliceBytes is what memory spends on a record beyond its bytes.
const sliceBytes = 24

// bounds are the indexes that a log holds. Both are zero when it is empty.
type bounds struct{ first, last uint64 }

func (b bounds) empty() bool { return b.last == 0 }

func (b bounds) has(index uint64) bool {
	return !b.empty() && b.first <= index && index <= b.last
}

func (b bounds) canAppend(index uint64) bool {
	return index > 0 && (b.empty() || index == b.last+1)
}

// memory is the store's current state: all but the older entries, which only the database has.
// Store.mu guards it, and all its methods need that.
type memory struct {
	bounds
	values values

	recent      []record // ends at last, and has every entry above moved
	recentBytes int
	moved       uint64 // the database has the entries up to here
	moving      uint64 // what moved becomes when the checkpoint under way is done
	deletions   uint64 // counts changes of bounds, so that GetLog can tell a deleted entry from a damaged one
}

func appendChange(logs []*raft.Log, sizeBytes int) []byte {
	b := append(make([]byte, 0, sizeBytes), changeAppend)
	for _, l := range logs {
		b = appendRecord(order.AppendUint32(b, uint32(recordBytes(l))), l)
	}
	return b
}

func boundsChange(b bounds) []byte {
	return order.AppendUint64(order.AppendUint64([]byte{changeBounds}, b.first), b.last)
}

func valuesChange(v values) []byte { return v.appendTo([]byte{changeValues}) }

// apply makes a change, when it is first written or in recovery, and keeps its memory.
func (m *memory) apply(change []byte) error {
	d := decoder{rest: change}
	ok := false
	switch d.number(1) {
	case changeAppend:
		for ok = true; ok && len(d.rest) > 0; {
			ok = m.append(d.field())
		}
	case changeBounds:
		ok = m.shrink(bounds{first: d.number(8), last: d.number(8)})
	case changeValues:
		maps.Copy(m.values, d.values())
		ok = true
	}
	if !ok || d.bad {
		return damaged("%s holds a change that does not fit the log", journalName)
	}
	return nil
}

func (m *memory) append(r record) bool {
	if !r.wellFormed() || !m.canAppend(r.index()) {
		return false
	}
	if m.empty() {
		m.first = r.index()
		m.moved, m.moving = m.first-1, m.first-1
	}
	m.last = r.index()
	m.recent = append(m.recent, r)
	m.recentBytes += len(r) + sliceBytes
	return true
}

func (m *memory) shrink(to bounds) bool {
	if to != (bounds{}) && (!m.has(to.first) || !m.has(to.last) || to.first > to.last) {
		return false
	}
	for n := len(m.recent) - 1; n >= 0 && m.recent[n].index() > to.last; n-- {
		m.forget(n)
		m.recent = m.recent[:n]
	}
	for len(m.recent) > 0 && m.recent[0].index() < to.first {
		m.dropOldest()
	}
	m.bounds = to
	m.moved, m.moving = min(m.moved, to.last), min(m.moving, to.last)
	m.deletions++
	return true
}

func (m *memory) forget(position int) {
	m.recentBytes -= len(m.recent[position]) + sliceBytes
	m.recent[position] = nil
}

func (m *memory) dropOldest() {
	m.forget(0)
	m.recent = m.recent[1:]
}

// evict drops entries that the database has, until no more than limitBytes remain.
func (m *memory) evict(limitBytes int) {
	for m.recentBytes > limitBytes && m.recent[0].index() <= m.moved {
		m.dropOldest()
	}
}

// cached returns nil for an entry that is not in memory.
func (m *memory) cached(index uint64) record {
	if !m.has(index) || m.last-index >= uint64(len(m.recent)) {
		return nil
	}
	return m.recent[len(m.recent)-1-int(m.last-index)]
}

// beginCheckpoint returns what the database lacks as of frame seq. No other checkpoint
// may be under way.
func (m *memory) beginCheckpoint(seq uint64) checkpoint {
	m.moving = m.last
	unmoved := int(min(m.last-m.moved, uint64(len(m.recent))))
	return checkpoint{
		seq:     seq,
		bounds:  m.bounds,
		values:  maps.Clone(m.values),
		records: slices.Clone(m.recent[len(m.recent)-unmoved:]),
	}
}

func (m *memory) endCheckpoint() { m.moved = m.moving }
