package raftstore

import (
	"fmt"

	"github.com/hashicorp/raft"
)

// MaxEntryBytes bounds the data and extensions of one log entry. The journal is sized by it.
const MaxEntryBytes = 8 << 20

// IsMonotonic tells Raft that the log can have no gaps.
func (s *Store) IsMonotonic() bool { return true }

// FirstIndex returns the index of the oldest entry, or 0 if there is none.
func (s *Store) FirstIndex() (uint64, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.memory.first, nil
}

// LastIndex returns the index of the newest entry, or 0 if there is none.
func (s *Store) LastIndex() (uint64, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.memory.last, nil
}

// GetLog fills l or returns raft.ErrLogNotFound. The caller must not modify l's bytes.
func (s *Store) GetLog(index uint64, l *raft.Log) error {
	for {
		s.mu.RLock()
		exists, r, deletions := s.memory.has(index), s.memory.cached(index), s.memory.deletions
		s.mu.RUnlock()
		if !exists {
			return raft.ErrLogNotFound
		}
		var err error
		if r == nil {
			r, err = s.db.entry(index)
		}
		switch {
		case err == nil:
			r.decode(l)
			return nil
		case s.closed.Load():
			return errClosed
		case !s.deletedSince(deletions): // otherwise it may have been deleted during the read, so look again
			_ = s.fail(err)
			return err
		}
	}
}

func (s *Store) deletedSince(deletions uint64) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.memory.deletions != deletions
}

// StoreLog appends one entry.
func (s *Store) StoreLog(l *raft.Log) error { return s.StoreLogs([]*raft.Log{l}) }

// StoreLogs appends copies of entries, which must follow the last one without a gap; an
// empty log may start anywhere. A batch larger than MaxEntryBytes may take several frames,
// so a crash can keep only its beginning.
func (s *Store) StoreLogs(logs []*raft.Log) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if err := checkAppend(s.memory.bounds, logs); err != nil {
		return err
	}
	for len(logs) > 0 {
		count, sizeBytes := fitFrame(logs, s.journal.maxPayloadBytes())
		if err := s.commitLocked(appendChange(logs[:count], sizeBytes)); err != nil {
			return err
		}
		logs = logs[count:]
	}
	return nil
}

func checkAppend(b bounds, logs []*raft.Log) error {
	for _, l := range logs {
		if !b.canAppend(l.Index) {
			return fmt.Errorf("log entry %d cannot follow entry %d", l.Index, b.last)
		}
		if size := len(l.Data) + len(l.Extensions); size > MaxEntryBytes {
			return fmt.Errorf("log entry %d has %d bytes, over the limit of %d", l.Index, size, MaxEntryBytes)
		}
		b.last = l.Index
	}
	return nil
}

// fitFrame returns how many entries, at least one, go into the next change, and its size.
func fitFrame(logs []*raft.Log, limitBytes int) (count, sizeBytes int) {
	sizeBytes = 1
	for _, l := range logs {
		grown := sizeBytes + lengthBytes + recordBytes(l)
		if count > 0 && grown > limitBytes {
			break
		}
		count, sizeBytes = count+1, grown
	}
	return count, sizeBytes
}

// DeleteRange deletes the entries from low to high inclusive, which must leave no gap. It
// takes one frame however many there are; their space is reclaimed in the background.
func (s *Store) DeleteRange(low, high uint64) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	b := s.memory.bounds
	switch {
	case b.empty() || low > high || high < b.first || low > b.last:
		return s.writable()
	case low <= b.first && high >= b.last:
		b = bounds{}
	case low <= b.first:
		b.first = high + 1
	case high >= b.last:
		b.last = low - 1
	default:
		return fmt.Errorf("deleting entries %d to %d would leave a gap in the log", low, high)
	}
	return s.commitLocked(boundsChange(b))
}
