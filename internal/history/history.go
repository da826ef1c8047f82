// Package history is the bounded record of what happened in a cell. It is part of the replicated machine, so
// which records it keeps depends only on those that were added, and is part of the cell version's rules.
//
// Were there one list, a lock that changes hands a thousand times a second would leave a minute of history. So
// room is divided twice:
//
//	class  a sort of record, with a budget of its own: no number of writes displaces an administrative act
//	share  within a class, the records of one principal about one part of the tree. A class that is full takes
//	       from its largest share, so a busy client displaces its own records.
//	chunk  about twenty records of one share, as bytes; the unit in which room is counted and taken back
package history

import (
	"cmp"
	"container/heap"
	"slices"
	"strings"
)

// Class is a sort of record. Snapshots store these numbers.
type Class uint8

// The classes.
const (
	CellActs  Class = iota // what administrators do to the cell
	PathActs               // access rules, quotas, forced releases, and deletions of whole trees
	Failures               // sessions and holds that their owners did not end
	Deletions              // of permanent files and empty directories
	Holds
	Writes // and the comings and goings of ephemeral files
	Closes // of sessions, by their owners
	classes
)

var budgetBytes = [classes]int{CellActs: 2 << 20, PathActs: 2 << 20, Failures: 2 << 20, Deletions: 2 << 20, Holds: 4 << 20, Writes: 3 << 20, Closes: 1 << 20}

const (
	chunkBytes         = 1 << 10
	chunkOverheadBytes = 64
	shareOverheadBytes = 192
	// maxAreas bounds the shares of one principal in a class. It could otherwise write all over the tree, and
	// leave every share as small as its own many.
	maxAreas = 16
	// staleMs is the age at which records go first, however small their share. The shares of hosts that are long
	// gone would otherwise never be the largest, and in the end fill the class.
	staleMs = 30 * 24 * 60 * 60 * 1000
)

// Log is a history. Its zero value is empty. It is not safe for concurrent use.
type Log struct {
	newest  uint64 // the number of the latest record
	classes [classes]class
}

type class struct {
	shares  []*share // in the order in which they were made
	dropped Horizon  // of every share that has gone altogether

	// These follow from the shares.
	bytes  int
	byKey  map[shareKey]*share
	areas  map[string]int // how many shares each principal has
	recent *share         // spares a run of records the look-up
}

// shareKey has an empty area for records without a path, and for all those beyond maxAreas.
type shareKey struct{ principal, area string }

type share struct {
	shareKey
	chunks  []chunk // oldest first, and never none
	dropped Horizon // of every chunk that has gone
	bytes   int
}

// Horizon is the highest number and the latest time among some records that have been dropped.
type Horizon struct {
	Number uint64
	UnixMs int64
}

func (h *Horizon) extend(to Horizon) {
	h.Number, h.UnixMs = max(h.Number, to.Number), max(h.UnixMs, to.UnixMs)
}

// Newest returns the number of the latest record, or 0.
func (l *Log) Newest() uint64 { return l.newest }

// Bytes returns about the memory that the history takes.
func (l *Log) Bytes() (bytes int) {
	for i := range l.classes {
		bytes += l.classes[i].bytes
	}
	return bytes
}

// Add gives a record the next number and stores it. It keeps no reference to it.
func (l *Log) Add(to Class, r *Record) {
	l.newest++
	r.Number = l.newest
	r.shorten()
	c := &l.classes[to]
	s := c.shareFor(shareKey{r.Principal, areaOf(r.Path)})
	size := r.mostBytes()
	if n := len(s.chunks); n > 0 && len(s.chunks[n-1].data)+size <= chunkBytes {
		s.chunks[n-1].add(r)
		return
	}
	next := chunk{data: make([]byte, 0, max(size, chunkBytes)), first: r.Number, baseMs: r.UnixMs, latestMs: r.UnixMs}
	next.add(r)
	c.addChunk(s, next)
	if budget := budgetBytes[to]; c.bytes > budget {
		c.trim(budget-budget/32, r.UnixMs) // by more than it must, since it looks at every share
	}
}

// areaOf returns the first two names of a path.
func areaOf(path string) string {
	if len(path) <= 1 {
		return ""
	}
	for i, slashes := 1, 0; i < len(path); i++ {
		if path[i] == '/' {
			if slashes++; slashes == 2 {
				return path[:i]
			}
		}
	}
	return path
}

func (c *class) shareFor(key shareKey) *share {
	if c.recent != nil && c.recent.shareKey == key {
		return c.recent
	}
	if c.recent = c.byKey[key]; c.recent == nil && c.areas[key.principal] >= maxAreas {
		key.area = ""
		c.recent = c.byKey[key]
	}
	if c.recent == nil {
		c.recent = c.addShare(key)
	}
	return c.recent
}

func (c *class) addShare(key shareKey) *share {
	if c.byKey == nil {
		c.byKey, c.areas = map[shareKey]*share{}, map[string]int{}
	}
	s := &share{shareKey: shareKey{strings.Clone(key.principal), strings.Clone(key.area)}}
	c.shares, c.byKey[s.shareKey] = append(c.shares, s), s
	c.areas[s.principal]++
	c.bytes += s.overheadBytes()
	return s
}

func (s *share) overheadBytes() int { return shareOverheadBytes + len(s.principal) + len(s.area) }

func (c *class) addChunk(s *share, next chunk) {
	s.chunks = append(s.chunks, next)
	s.bytes += next.costBytes()
	c.bytes += next.costBytes()
}

// trim drops the oldest chunks of the shares that come first among victims, until the class has no more than a size.
func (c *class) trim(toBytes int, nowMs int64) {
	v := &victims{shares: slices.Clone(c.shares), staleBeforeMs: nowMs - staleMs}
	for heap.Init(v); c.bytes > toBytes; {
		s := v.shares[0]
		oldest := s.chunks[0]
		s.chunks[0], s.chunks = chunk{}, s.chunks[1:]
		s.dropped.extend(Horizon{oldest.last, oldest.latestMs})
		s.bytes -= oldest.costBytes()
		c.bytes -= oldest.costBytes()
		if len(s.chunks) > 0 {
			heap.Fix(v, 0)
		} else {
			heap.Pop(v)
			c.forget(s)
		}
	}
	c.shares = slices.DeleteFunc(c.shares, func(s *share) bool { return len(s.chunks) == 0 })
}

func (c *class) forget(s *share) {
	c.bytes -= s.overheadBytes()
	c.dropped.extend(s.dropped)
	c.recent = nil
	delete(c.byKey, s.shareKey)
	if c.areas[s.principal]--; c.areas[s.principal] == 0 {
		delete(c.areas, s.principal)
	}
}

// victims is a heap of shares: first those with stale records, then the largest, then the one written longest ago.
type victims struct {
	shares        []*share
	staleBeforeMs int64
}

func (v *victims) Less(i, j int) bool {
	a, b := v.shares[i], v.shares[j]
	if stale := a.chunks[0].latestMs < v.staleBeforeMs; stale != (b.chunks[0].latestMs < v.staleBeforeMs) {
		return stale
	}
	return cmp.Or(cmp.Compare(b.bytes, a.bytes), cmp.Compare(a.chunks[0].last, b.chunks[0].last)) < 0
}

func (v *victims) Len() int      { return len(v.shares) }
func (v *victims) Swap(i, j int) { v.shares[i], v.shares[j] = v.shares[j], v.shares[i] }
func (v *victims) Push(any)      { panic("no share is added while a class is trimmed") }

func (v *victims) Pop() any {
	v.shares = v.shares[:len(v.shares)-1]
	return nil
}
