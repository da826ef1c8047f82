package subtree

import "chubby/internal/wire"

const (
	// MaxJournalBytes keeps the search of a journal to about a millisecond.
	MaxJournalBytes = 4 << 20
	changeBytes     = 64
	listBytes       = 64 << 10 // at most, of a read list that a change may be the last to refer to
)

// Kind says what a Change did.
type Kind uint8

// The kinds of Change.
const (
	Marked   Kind = iota // nothing to any node
	Put                  // made or wrote the node
	Hidden               // took away the one node
	Deleted              // took away the node and all below it
	Relisted             // changed who may read at and below the path
)

// Change is what one revision did to one path.
type Change struct {
	Revision uint64
	Path     string
	Version  uint64           // Put: the node's
	Readers  *wire.Principals // Hidden and Deleted: the node's
	Kind     Kind
	Mixed    bool // Deleted: nodes below may have had other readers
}

func (c *Change) bytes() int {
	if c.Kind == Relisted {
		return changeBytes + len(c.Path) + listBytes
	}
	return changeBytes + len(c.Path)
}

// Journal is the latest changes, oldest first. The zero value is empty. What it returns never changes.
type Journal struct {
	changes []Change
	bytes   int
}

// Add appends a change.
func (j *Journal) Add(c Change) { j.changes, j.bytes = append(j.changes, c), j.bytes+c.bytes() }

// Len returns the number of changes.
func (j *Journal) Len() int { return len(j.changes) }

// Last returns the latest changes.
func (j *Journal) Last(count int) []Change { return j.changes[max(0, len(j.changes)-count):] }

// Trim forgets the oldest changes beyond a size.
func (j *Journal) Trim(bytes int) {
	for ; j.bytes > bytes; j.changes = j.changes[1:] {
		j.bytes -= j.changes[0].bytes()
	}
}

// Settle follows the changes that have led to a subtree's present state. It forgets those which would take
// longer to send than the whole subtree.
func (j *Journal) Settle(now Source) {
	const leastBytes = 16 << 10
	j.Trim(min(now.Bytes()+leastBytes, MaxJournalBytes))
	if last := j.Last(1); len(last) == 0 || last[0].Revision != now.Revision() {
		j.Add(Change{Revision: now.Revision()})
	}
}

// Near reports whether only a few changes have followed a revision, so that sending them takes no time.
func (j *Journal) Near(revision uint64) bool {
	const few = 64
	_, found := since(j.Last(few), revision)
	return found
}

// since returns the changes after a revision, if that is among them. To lie between two of them is not enough: a
// relay may have skipped the revision, and so never have heard of a file that was there only then.
func since(changes []Change, revision uint64) (later []Change, found bool) {
	for i := len(changes) - 1; i >= 0 && revision != 0; i-- {
		if changes[i].Revision == revision {
			return changes[i+1:], true
		}
	}
	return nil, false
}
