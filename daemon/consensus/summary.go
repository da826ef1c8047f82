package consensus

import (
	"errors"

	"github.com/hashicorp/raft"
)

// Summary is how far a stopped member had got.
type Summary struct {
	// The last entry that it has. Of two members, the one with the later term has the better log, and in the same
	// term the one with the higher index: that is the order in which Raft elects.
	LastTerm, LastIndex uint64

	SnapshotIndex  uint64 // 0 if it has never received the cell's data
	CommittedIndex uint64 // as of a second or so before it stopped
	Recovering     bool   // its folder had gone back in time, or is a copy
	Quarantine     string // the reason, if there is one
}

// Summarise reads a store whose log, if it has one, goes on from its snapshot. It leaves the store as it is.
func Summarise(store Store) (*Summary, error) {
	meta, metaErr := newestSnapshot(store)
	last, lastErr := store.LastIndex()
	quarantine, quarantineErr := readKey(store, keyQuarantine)
	book, bookErr := readBook(store)
	if err := errors.Join(metaErr, lastErr, quarantineErr, bookErr); err != nil {
		return nil, err
	}
	s := &Summary{
		LastTerm: meta.Term, LastIndex: meta.Index, SnapshotIndex: meta.Index,
		CommittedIndex: max(book.committed, meta.Index), Recovering: book.recovering, Quarantine: string(quarantine),
	}
	if last > meta.Index {
		var entry raft.Log
		if err := store.GetLog(last, &entry); err != nil {
			return nil, err
		}
		s.LastTerm, s.LastIndex = entry.Term, last
	}
	return s, nil
}
