package consensus

import (
	"bytes"
	"fmt"

	"github.com/hashicorp/raft"
)

// checkLeader quarantines this member if a leader's message contradicts an entry that it knows to be committed.
//
// By Raft's rules every leader of this member's term or later has all such entries. One that does not was
// elected by a member that had lost them. Raft would cut them from the log and leave the Machine as it is, so the
// replicas would differ for good, and the last copy of acknowledged writes might be gone.
func (n *Node) checkLeader(leaderTerm uint64, previous position, entries []*raft.Log) error {
	index := n.firstContradicted(previous, entries)
	// A deposed leader may rightly lack what its successor has committed. The term is read after the log, so
	// that a successor who appears between the two reads is not held against this leader.
	if index == 0 || leaderTerm < n.raft.CurrentTerm() {
		return nil
	}
	n.Quarantine(fmt.Sprintf("the master of term %d contradicts entry %d, which this member knows to be committed. "+
		"Another replica's data folder must have been copied or put back, and this one may hold writes that the cell has lost", leaderTerm, index))
	return ErrStopped
}

// firstContradicted returns the first index at which a message contradicts this member, or zero.
func (n *Node) firstContradicted(previous position, entries []*raft.Log) uint64 {
	if n.contradicts(previous, nil) {
		return previous.index
	}
	for _, e := range entries {
		if n.contradicts(position{e.Term, e.Index}, e) {
			return e.Index
		}
	}
	return 0
}

// contradicts reports whether this member has committed something else at that index. If a member has forgotten
// its vote, two leaders can write under one term. So the data is compared too, where entry is not nil.
func (n *Node) contradicts(at position, entry *raft.Log) bool {
	committed := n.committedIndex()
	if at.index == 0 || at.index > max(committed, n.appliedIndex.Load()) {
		return false
	}
	// While a snapshot is being installed, the applied index has risen and the old log is still there. Only
	// entries up to the commit index can be taken from that log.
	var own raft.Log
	if at.index <= committed && n.config.Store.GetLog(at.index, &own) == nil {
		return own.Term != at.term || entry != nil && !bytes.Equal(own.Data, entry.Data)
	}
	meta, err := newestSnapshot(n.config.Store)
	return err == nil && (at.index == meta.Index && at.term != meta.Term || at.index < meta.Index && at.term > meta.Term)
}
