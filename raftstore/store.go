// Package raftstore keeps a member's Raft log, votes, identity and snapshots on disk.
//
// A change is durable once it is in the journal, which takes one write and one sync. Whenever
// half of the journal is full, its changes move into a bbolt database in the background.
// docs/storage.md has the formats and the rules of recovery.
//
//	change      what one call writes: entries, new bounds of the log, or keys and values
//	frame       one change in the journal, with a sequence number and a checksum
//	record      one log entry as bytes, which are the same in the journal, in memory and in the database
//	checkpoint  the store's state as of one frame, as the database holds it
//	mover       the goroutine that writes checkpoints
//	garbage     entries in the database that are outside the log's bounds, and await deletion
//
// The order of the mutexes is snapshotStore.mu, Store.writeMu, Store.mu. A method of Store that ends in Locked needs writeMu.
package raftstore

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"chubby/internal/wait"
)

// A Store is safe for concurrent use. A change is durable when its call returns nil. After
// an error from the disk it may or may not be, and the store takes no more changes.
type Store struct {
	cfg         config
	readOnly    bool // it then has no journal file, mover or monitor
	identity    []byte
	journalFile neededFile
	db          *database
	snapshots   *snapshotStore

	writeMu      sync.Mutex // guards journal and heldVoteTerm, and is held across a whole change
	journal      journal
	heldVoteTerm []byte

	mu     sync.RWMutex // guards memory and trail, and is never held while waiting for the disk
	memory memory       // its bounds and values change only under both mutexes, so either will do to read them
	trail  frameTrail

	checkpoints chan checkpoint // to the mover
	moverIdle   chan struct{}   // holds a token while the journal's other half is free
	moverDone   chan struct{}
	closing     chan struct{} // to monitorFiles
	monitorDone chan struct{}

	opened       time.Time
	writeStarted atomic.Int64 // nanoseconds after opened, or 0 between writes
	closed       atomic.Bool

	failOnce sync.Once
	failure  error
	failed   chan struct{}
}

var (
	_ raft.LogStore          = (*Store)(nil)
	_ raft.MonotonicLogStore = (*Store)(nil)
	_ raft.StableStore       = (*Store)(nil)
)

// Identity returns the bytes that were given to Create.
func (s *Store) Identity() []byte { return bytes.Clone(s.identity) }

// Snapshots returns the member's snapshots. A snapshot that cannot be written fails alone;
// one that is found damaged fails the store.
func (s *Store) Snapshots() raft.SnapshotStore { return s.snapshots }

// Failed is closed when a write has failed, in the background too, a read has met damage, or a
// file is lost. The member must then stop.
func (s *Store) Failed() <-chan struct{} { return s.failed }

// Err returns the error that closed Failed, or nil.
func (s *Store) Err() error {
	if wait.IsClosed(s.failed) {
		return s.failure
	}
	return nil
}

// fail records err unless there was an earlier failure, and returns the first.
func (s *Store) fail(err error) error {
	s.failOnce.Do(func() {
		s.failure = err
		close(s.failed)
	})
	return s.failure
}

func (s *Store) writable() error {
	if s.closed.Load() {
		return errClosed
	}
	if s.readOnly {
		return errReadOnly
	}
	return s.Err()
}

// WriteStalledFor returns how long the current change has been waiting for the disk, or 0
// if there is none. It never blocks.
func (s *Store) WriteStalledFor() time.Duration {
	started := s.writeStarted.Load()
	if started == 0 {
		return 0
	}
	return time.Since(s.opened) - time.Duration(started)
}

// commitLocked makes a change durable and then visible.
func (s *Store) commitLocked(change []byte) error {
	if err := s.writable(); err != nil {
		return err
	}
	if limit := s.journal.maxPayloadBytes(); len(change) > limit {
		return fmt.Errorf("a change of %d bytes is over the store's limit of %d", len(change), limit)
	}
	s.writeStarted.Store(max(1, int64(time.Since(s.opened))))
	defer s.writeStarted.Store(0)
	if !s.journal.hasRoom(change) {
		if err := s.switchHalvesLocked(); err != nil {
			return err
		}
	}
	place := s.journal.next()
	if err := s.journal.append(change); err != nil {
		return s.fail(fmt.Errorf("write %s: %w", journalName, err))
	}
	if openFilesCanVanish {
		if err := s.checkPaths(); err != nil {
			return s.fail(err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trail.add(place)
	if err := s.memory.apply(change); err != nil {
		return s.fail(err)
	}
	s.memory.evict(s.cfg.cacheBytes)
	return nil
}

// Close releases the folder, and also returns Err. Later calls do nothing.
//
// It first moves the journal's changes into the database. If the journal's last frame were damaged later, that
// would pass for a write torn by a crash, and be dropped silently. In the database, damage is noticed.
func (s *Store) Close() error {
	s.snapshots.mu.Lock() // no snapshot is half published when the folder is released
	defer s.snapshots.mu.Unlock()
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if s.closed.Swap(true) {
		return nil
	}
	if s.readOnly {
		return errors.Join(s.Err(), s.db.bolt.Close())
	}
	close(s.closing)
	<-s.monitorDone
	if err := s.checkFiles(); err != nil {
		_ = s.fail(err)
	}
	if s.Err() == nil && s.journal.usedBytes > 0 {
		_ = s.switchHalvesLocked() // its error is Err
	}
	close(s.checkpoints)
	<-s.moverDone
	return errors.Join(s.Err(), s.journal.file.Close(), s.db.bolt.Close())
}
