package consensus

import (
	"slices"

	"github.com/hashicorp/raft"
)

// unsynced is entries that a leader replicates while its own disk is still writing them, so that a
// commit takes one sync's time and not two.
//
// Raft believes that they are stored, and may count them as committed too early. So until they are:
// the Machine does not get them, no follower is told that they are committed, the log takes no
// other entries, and a leader that steps down does nothing as a follower.
type unsynced struct {
	logs   []*raft.Log
	stored chan struct{} // never closed if the write fails, which halts the node
}

// mayStoreLater is false for a change of voters. Raft acts on that by itself, and not through the Machine, so
// nothing here could make it wait for the disk.
func (n *Node) mayStoreLater(logs []*raft.Log) bool {
	return n.term.Load() != nil && len(n.configuration()) > 1 &&
		!slices.ContainsFunc(logs, func(log *raft.Log) bool { return log.Type != raft.LogCommand })
}

func (n *Node) storeLater(logs []*raft.Log, store func() error) {
	t := n.term.Load()
	u := &unsynced{logs: logs, stored: make(chan struct{})}
	n.unsynced.Store(u)
	n.tasks.Go(func() {
		if store() == nil {
			n.unsynced.Store(nil)
			close(u.stored)
			t.stored(logs)
		}
	})
}

// awaitStored waits until the entries up to index are on this member's disk, or the node has halted.
func (n *Node) awaitStored(index uint64) {
	if u := n.unsynced.Load(); u != nil && u.logs[0].Index <= index {
		select {
		case <-u.stored:
		case <-n.ctx.Done():
		}
	}
}

// storedUpTo lowers an index of the log to the last that is on this member's disk.
func (n *Node) storedUpTo(index uint64) uint64 {
	if u := n.unsynced.Load(); u != nil {
		return min(index, u.logs[0].Index-1)
	}
	return index
}

// unsyncedLog returns the entry at index if the store may not have it yet.
func (n *Node) unsyncedLog(index uint64) *raft.Log {
	if u := n.unsynced.Load(); u != nil && index-u.logs[0].Index < uint64(len(u.logs)) {
		return u.logs[index-u.logs[0].Index]
	}
	return nil
}
