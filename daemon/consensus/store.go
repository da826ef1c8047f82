package consensus

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/hashicorp/raft"

	"chubby/raftstore"
)

// guardedStore is the Store as Raft sees it.
//
// A leader whose disk is broken steps down, is elected again and fails again, for ever. So any error halts the
// node before Raft hears of it. Where Raft would panic at an error, in SetUint64 and GetLog, it is not told at
// all. That is safe because a halted node sends nothing and applies nothing.
type guardedStore struct {
	Store
	node *Node
}

// IsMonotonic makes Raft empty the log when it installs a snapshot, rather than leave a gap.
func (guardedStore) IsMonotonic() bool { return true }

func (s guardedStore) check(err error) error {
	if err != nil {
		s.node.fail(err)
	}
	return err
}

func (s guardedStore) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s guardedStore) StoreLogs(logs []*raft.Log) error {
	n := s.node
	store := func() error {
		defer n.noteSync(time.Now())
		return s.write(func() error { return s.Store.StoreLogs(logs) })
	}
	n.awaitStored(math.MaxUint64)
	if n.ctx.Err() != nil || !n.mayStoreLater(logs) {
		return store()
	}
	n.storeLater(logs, store)
	n.sendAhead(logs)
	return nil
}

func (s guardedStore) DeleteRange(first, last uint64) error {
	return s.write(func() error { return s.Store.DeleteRange(first, last) })
}

func (s guardedStore) Set(key, value []byte) error {
	return s.write(func() error { return s.Store.Set(key, value) })
}

func (s guardedStore) SetUint64(key []byte, value uint64) error {
	_ = s.write(func() error { return s.Store.SetUint64(key, value) })
	return nil
}

// write refuses every change after a halt. Raft runs on for a moment then, perhaps on answers that were made up.
func (s guardedStore) write(change func() error) error {
	if s.node.ctx.Err() != nil {
		return ErrStopped
	}
	return s.check(change())
}

// GetLog answers with a blank entry of term zero after a read has failed, and for one that is discarded.
// Such an entry conflicts with every real one.
func (s guardedStore) GetLog(index uint64, log *raft.Log) error {
	if entry := s.node.unsyncedLog(index); entry != nil {
		*log = *entry
		return nil
	}
	err := s.Store.GetLog(index, log)
	if errors.Is(err, raft.ErrLogNotFound) {
		if !s.discarded(index) {
			return raft.ErrLogNotFound
		}
	} else if s.check(err) == nil {
		return nil
	}
	*log = raft.Log{Index: index, Type: raft.LogNoop}
	return nil
}

// discarded reports whether index lies past an installed snapshot, in a log that is still empty.
//
// A follower with a long, conflicting log is sent a snapshot, and empties its log. Raft goes on believing that the
// log ends where it did. When the next entries come it looks up the old ones at their indexes, and would reject
// the request if they were missing. Given blank ones, it sees a conflict and takes the new entries.
func (s guardedStore) discarded(index uint64) bool {
	if last, err := s.LastIndex(); err != nil || last > 0 {
		return false
	}
	meta, err := newestSnapshot(s.Store)
	return err == nil && meta.Index > 0 && index > meta.Index
}

// newestSnapshot returns one of index zero if there is none.
func newestSnapshot(store Store) (*raft.SnapshotMeta, error) {
	all, err := store.Snapshots().List()
	if err != nil || len(all) == 0 {
		return new(raft.SnapshotMeta), err
	}
	return all[0], nil
}

// restoreNewest restores the newest snapshot. Unlike Raft it never falls back on an older one, which the log may not reach.
// It also reports whether the log is left over from before that snapshot was installed.
func restoreNewest(store Store, m Machine) (meta *raft.SnapshotMeta, staleLog bool, err error) {
	if meta, err = newestSnapshot(store); err != nil {
		return nil, false, err
	}
	if meta.Index > 0 {
		_, r, err := store.Snapshots().Open(meta.ID)
		if err == nil {
			err = errors.Join(restore(m, r), r.Close())
		}
		if err != nil {
			return nil, false, fmt.Errorf("restore snapshot %s: %w", meta.ID, err)
		}
	}
	first, err := store.FirstIndex()
	if err != nil {
		return nil, false, err
	}
	if first > meta.Index+1 {
		return nil, false, fmt.Errorf("entries %d to %d are in neither a snapshot nor the log: "+
			"remove this member from the cell and join it again with an empty data folder", meta.Index+1, first-1)
	}
	staleLog, err = raftstore.LogSuperseded(store, meta)
	return meta, staleLog, err
}

func emptyLog(store Store) error {
	first, firstErr := store.FirstIndex()
	last, lastErr := store.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil {
		return err
	}
	return store.DeleteRange(first, last)
}
