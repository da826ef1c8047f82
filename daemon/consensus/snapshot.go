package consensus

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"chubby/internal/wait"
)

const (
	snapshotVersion = 1
	// entryCostBytes is what keeping and replaying an entry costs beyond its data, in bytes of snapshot.
	entryCostBytes = 256
	// A snapshot pauses for restPerWork times as long as it has worked, up to longestRest at a time.
	restPerWork = 9
	longestRest = 20 * time.Millisecond
	// It pauses no more once hurryAfterBytes of entries have applied since it began.
	hurryAfterBytes = 32 << 20
)

// snapshotSchedule decides, as entries are applied, when a snapshot is due.
type snapshotSchedule struct {
	config         *Config
	due            chan struct{}
	afterBytes     atomic.Uint64 // Config.SnapshotBytes, as it is now
	entries, bytes atomic.Uint64 // applied since the last snapshot
	stateBytes     atomic.Uint64 // the size of that snapshot
}

func (s *snapshotSchedule) restart(stateBytes uint64) {
	s.entries.Store(0)
	s.bytes.Store(0)
	s.stateBytes.Store(stateBytes)
}

func (s *snapshotSchedule) count(logs []*raft.Log) {
	s.entries.Add(uint64(len(logs)))
	for _, log := range logs {
		s.bytes.Add(uint64(len(log.Data)))
	}
	if s.isDue() {
		wait.Wake(s.due)
	}
}

// isDue also waits until the log is half the size of the state. A large state would otherwise be written out
// whole again and again, for a few changes each time.
func (s *snapshotSchedule) isDue() bool {
	entries, bytes := s.entries.Load(), s.bytes.Load()
	return (entries >= s.config.SnapshotEntries || bytes >= s.afterBytes.Load()) &&
		bytes+entries*entryCostBytes >= s.stateBytes.Load()/2
}

// SetSnapshotBytes changes Config.SnapshotBytes.
func (n *Node) SetSnapshotBytes(bytes uint64) {
	n.snapshots.afterBytes.Store(cmp.Or(bytes, DefaultSnapshotBytes))
}

func (n *Node) takeSnapshots() {
	for {
		select {
		case <-n.snapshots.due:
		case <-n.ctx.Done():
			return
		}
		if !n.snapshots.isDue() {
			continue
		}
		if err := n.takeSnapshot(); err != nil && !n.stopping.Load() && n.ctx.Err() == nil {
			n.config.Logger.Warn("could not take a snapshot; the log grows until one succeeds", "error", err)
			wait.Sleep(n.ctx, 40*n.config.FailoverTimeout)
			wait.Wake(n.snapshots.due)
		}
	}
}

// takeSnapshot keeps the log back to the previous snapshot, for followers that lag.
// So the log holds between one and two intervals, whatever the size of its entries.
func (n *Node) takeSnapshot() error {
	s := &n.snapshots
	entries, bytes := s.entries.Swap(0), s.bytes.Swap(0)
	err := n.reconfigure(func(c *raft.ReloadableConfig) { c.TrailingLogs = max(entries, minTrailingEntries) })
	err = errors.Join(err, n.raft.Snapshot().Error())
	if err != nil {
		s.entries.Add(entries)
		s.bytes.Add(bytes)
	}
	return err
}

// snapshot is the Machine's state on its way to the store.
type snapshot struct {
	node  *Node
	state io.WriterTo
}

func (s *snapshot) Release() {}

// Persist gives up when the node halts, so that a large state does not delay Stop.
// An error costs only this snapshot; a panic fails the node.
func (s *snapshot) Persist(sink raft.SnapshotSink) error {
	var writeErr error
	err := s.node.useMachine(func() error {
		var size uint64
		if size, writeErr = writeSnapshot(s.state, sink, s.node.pacer()); writeErr == nil {
			s.node.snapshots.stateBytes.Store(size)
		}
		return nil
	})
	return errors.Join(err, writeErr)
}

// pacer returns a pause between two parts of a snapshot. It leaves the disk and the processors
// to commits for most of the time.
//
// But until a snapshot is written, the log cannot be cut, and memory holds both the old and the new contents
// of every file that changes. Under a stream of large writes, a leisurely one would double both.
func (n *Node) pacer() func() bool {
	resumed := time.Now()
	return func() bool {
		if n.snapshots.bytes.Load() >= hurryAfterBytes {
			return n.ctx.Err() == nil
		}
		goOn := wait.Sleep(n.ctx, min(restPerWork*time.Since(resumed), longestRest))
		resumed = time.Now()
		return goOn
	}
}

// writeSnapshot closes the sink itself. A sink may report a failure only from its first Close, and if Raft took
// the snapshot for written, it would delete the log behind it.
func writeSnapshot(state io.WriterTo, sink raft.SnapshotSink, rest func() (goOn bool)) (size uint64, err error) {
	w := bufio.NewWriterSize(writerFunc(func(p []byte) (int, error) {
		if size > 0 && !rest() {
			return 0, ErrStopped
		}
		size += uint64(len(p))
		return sink.Write(p)
	}), chunkBytes)
	if _, err = state.WriteTo(w); err == nil {
		err = w.Flush()
	}
	if err != nil {
		return 0, errors.Join(err, sink.Cancel())
	}
	return size, sink.Close()
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
