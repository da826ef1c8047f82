package consensus

// Raft assumes that a member is one process on a disk that forgets nothing. A cloned host breaks the first half,
// and a restored volume the second; either lets one member vote twice, or deny an entry that it acknowledged.
// So members remember each other:
//
//   - runs.go: each start of a member is a run, and its store keeps its own runs and the latest of every other.
//   - greeting.go: every connection begins with what each end remembers of the other. A member judges its own
//     folder by that, and talks to only one run of each other member.
//   - ping.go: greetings are repeated, which keeps the records fresh and shows whether a run still answers.
//   - recovery.go: a folder that has gone back is in no quorum until the others have brought it up to date.
//   - contradiction.go: where all this came too late, a member that holds the lost entries stops.

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"chubby/internal/wait"
)

const (
	// keyRuns holds the runBook in the stable store. Version 1 of the daemon leaves the key as it finds it.
	keyRuns = "Runs"
	// maxAncestry is how many of its own runs a member remembers.
	maxAncestry = 64
)

// run is one start of a member. Two copies of a folder give the same number to their next runs, but not
// the same nonce. The zero run stands for a member that does not tell its runs.
type run struct{ number, nonce uint64 }

// record is what is known of a member: a run, and two numbers that never go down while its disk keeps what it synced.
type record struct {
	run       run
	term      uint64
	committed uint64 // its disk has the committed entries up to here
}

// runBook is what the store keeps. One that has been published is never changed.
type runBook struct {
	number     uint64   // of the latest run
	nonces     []uint64 // of the runs that led up to it, oldest first, and its own
	recovering bool     // the folder has gone back or is a copy, and has not yet been brought up to date
	committed  uint64   // as in this member's record, from a second or so ago
	others     map[string]record
}

func (b *runBook) run() run { return run{b.number, b.nonces[len(b.nonces)-1]} }

// lacks reports whether its member has had a run that did not use this folder. It cannot tell that of a run
// older than the maxAncestry that it remembers.
func (b *runBook) lacks(r run) bool {
	return r.number > b.number-uint64(len(b.nonces)) && !slices.Contains(b.nonces, r.nonce)
}

// supersede renumbers the present run to follow one whose data was lost, and forgets the earlier ones.
//
// A member that was down during the recovery still remembers the lost run. To lacks, that run is now too old to
// judge, so it causes no second recovery.
func (b *runBook) supersede(lost run) {
	b.number, b.nonces = max(b.number, lost.number)+1, []uint64{b.run().nonce}
}

func readBook(store Store) (*runBook, error) {
	book := &runBook{others: map[string]record{}}
	stored, err := readKey(store, keyRuns)
	if err == nil && len(stored) > 0 {
		err = decode(stored, book)
	}
	if err != nil {
		return nil, fmt.Errorf("read this member's earlier runs: %w", err)
	}
	return book, nil
}

// beginRun makes a new run durable. It comes before the member talks to anyone.
func (n *Node) beginRun(snapshotIndex uint64) error {
	book, err := readBook(n.config.Store)
	if err != nil {
		return err
	}
	n.book.Store(book)
	if book.recovering {
		n.config.Logger.Warn("this data folder is known to be a copy or to have gone back in time; " + untilRecovered)
		n.recovering.Store(true)
		wait.Wake(n.recoveryDue)
	}
	return n.editBook(func(b *runBook) {
		b.number, b.committed = b.number+1, max(b.committed, snapshotIndex)
		b.nonces = append(b.nonces[max(0, len(b.nonces)+1-maxAncestry):], rand.Uint64()|1)
	})
}

// editBook changes the book on disk, and then in memory. An error has failed the node.
func (n *Node) editBook(edit func(*runBook)) error {
	if n.editing.Acquire(n.ctx, 1) != nil {
		return ErrStopped
	}
	defer n.editing.Release(1)
	old := n.book.Load()
	book := *old
	book.nonces, book.others = slices.Clone(old.nonces), maps.Clone(old.others)
	edit(&book)
	encoded := encode(nil, &book)
	if slices.Equal(encoded, encode(nil, old)) {
		return nil
	}
	if err := (guardedStore{n.config.Store, n}).Set([]byte(keyRuns), encoded); err != nil {
		return err
	}
	n.book.Store(&book)
	return nil
}

// committedIndex is how far this member knows its disk to hold committed entries. Raft forgets that at a restart.
func (n *Node) committedIndex() uint64 {
	return max(n.storedUpTo(n.raft.CommitIndex()), n.book.Load().committed)
}

// saveRecords writes the records once in a while, if they have changed. Nothing waits for it.
func (n *Node) saveRecords() {
	for wait.Sleep(n.ctx, pingInterval) {
		_ = n.editBook(func(b *runBook) { // an error ends the loop
			b.committed = n.committedIndex()
			peers := n.allPeers()
			for id, saved := range b.others {
				if p := peers[id]; p == nil && !n.isServer(id) {
					delete(b.others, id)
				} else if p != nil {
					b.others[id] = saved.raised(p.record())
				}
			}
		})
	}
}

// raised returns r with any higher numbers that the same run has shown.
func (r record) raised(by record) record {
	if by.run == r.run {
		r.term, r.committed = max(r.term, by.term), max(r.committed, by.committed)
	}
	return r
}
