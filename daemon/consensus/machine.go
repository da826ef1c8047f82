package consensus

import (
	"fmt"
	"io"
	"runtime/debug"
	"slices"

	"github.com/hashicorp/raft"

	"chubby/internal/wait"
)

// fsm presents the Machine to Raft. Once the node has halted it leaves the Machine alone:
// what Raft passes it then may have gaps, and the Machine may be half changed.
type fsm struct{ node *Node }

var _ raft.BatchingFSM = fsm{}

func (f fsm) Apply(log *raft.Log) any { return f.ApplyBatch([]*raft.Log{log})[0] }

func (f fsm) ApplyBatch(logs []*raft.Log) []any {
	n := f.node
	n.awaitStored(logs[len(logs)-1].Index)
	if n.useMachine(func() error { apply(n.config.Machine, logs); return nil }) == nil {
		n.appliedIndex.Store(logs[len(logs)-1].Index)
		n.applied.Fire()
		if t := n.term.Load(); t != nil {
			t.applied(logs)
		}
		n.snapshots.count(logs)
		if slices.ContainsFunc(logs, func(log *raft.Log) bool { return log.Type == raft.LogConfiguration }) {
			wait.Wake(n.pingDue)
		}
	}
	return make([]any, len(logs))
}

func (f fsm) Snapshot() (raft.FSMSnapshot, error) {
	s := &snapshot{node: f.node}
	return s, f.node.useMachine(func() error { s.state = f.node.config.Machine.Snapshot(); return nil })
}

// Restore takes a snapshot from the leader. A failure halts the node, since the Machine may be half replaced.
// Raft would only log it, and go on.
func (f fsm) Restore(r io.ReadCloser) error {
	n := f.node
	return n.useMachine(func() error {
		meta, err := newestSnapshot(n.config.Store)
		if err == nil {
			err = restore(n.config.Machine, r)
		}
		if err != nil {
			return fmt.Errorf("restore the master's snapshot: %w", err)
		}
		n.restored(meta)
		return nil
	})
}

func (n *Node) restored(meta *raft.SnapshotMeta) {
	n.appliedIndex.Store(meta.Index)
	n.snapshots.restart(uint64(meta.Size))
}

// useMachine runs use unless the node has halted. An error or a panic fails the node.
func (n *Node) useMachine(use func() error) (err error) {
	if n.ctx.Err() != nil {
		return ErrStopped
	}
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the state machine panicked: %v\n%s", p, debug.Stack())
		}
		if err != nil {
			n.fail(err)
		}
	}()
	return use()
}

// apply passes on the proposals among logs.
func apply(m Machine, logs []*raft.Log) {
	entries := make([]Entry, 0, len(logs))
	for _, log := range logs {
		if log.Type == raft.LogCommand && len(log.Data) > 0 {
			entries = append(entries, Entry{log.Index, log.Term, log.Data})
		}
	}
	if len(entries) > 0 {
		m.Apply(entries)
	}
}

// restore reads to the end even if the Machine does not, since a store may report damage only there.
func restore(m Machine, r io.Reader) error {
	if err := m.Restore(r); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, r)
	return err
}
