package memstore

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// The errors that a store gives by itself.
var (
	ErrPower = errors.New("the power is off")
	ErrGap   = errors.New("the log would have a gap")
)

// Store is a disk as one run of its member has it: a consensus.Store.
type Store struct {
	*Disk
	power     context.Context
	cut       context.CancelCauseFunc
	appending time.Time // since when; the disk's mutex guards it

	// Booting keeps the disk's stalls from this store, for a test that must wait for its member to start.
	Booting atomic.Bool
}

// Open returns a store whose power lasts as long as the context, or until Fail.
func (d *Disk) Open(power context.Context) *Store {
	s := &Store{Disk: d}
	s.power, s.cut = context.WithCancelCause(power)
	return s
}

// Fail stops the store for good, and loses any write that is under way.
func (s *Store) Fail(cause error) { s.cut(cause) }

// Failed implements consensus.Store.
func (s *Store) Failed() <-chan struct{} { return s.power.Done() }

// Err implements consensus.Store.
func (s *Store) Err() error { return context.Cause(s.power) }

// WriteStalledFor implements consensus.Store.
func (s *Store) WriteStalledFor() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.appending.IsZero() {
		return 0
	}
	return time.Since(s.appending)
}

func (s *Store) setAppending(since time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.appending = since
}

// write waits for the disk, and then makes a change under its mutex, unless the power has gone.
func (s *Store) write(change func() error) error {
	time.Sleep(s.latency)
	if _, stalled, _ := s.condition(); stalled && !s.Booting.Load() {
		s.awaitResumption()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.Err(); err != nil {
		return err
	}
	return change()
}

func (s *Store) awaitResumption() {
	for _, stalled, changed := s.condition(); stalled && s.Err() == nil; _, stalled, changed = s.condition() {
		select {
		case <-changed:
		case <-s.Failed():
		}
	}
}

// StoreLogs implements raft.LogStore.
func (s *Store) StoreLogs(logs []*raft.Log) error {
	s.setAppending(time.Now())
	defer s.setAppending(time.Time{})
	faults, _, changed := s.condition()
	if faults.Delay > 0 {
		select {
		case <-time.After(faults.Delay):
		case <-changed:
		case <-s.Failed():
		}
	}
	return s.write(func() error {
		if last, _ := s.LastIndex(); last > 0 && logs[0].Index != last+1 {
			return fmt.Errorf("%w: entry %d does not follow %d", ErrGap, logs[0].Index, last)
		}
		if faults.Write != nil {
			return faults.Write
		}
		return s.InmemStore.StoreLogs(logs)
	})
}

// GetLog implements raft.LogStore.
func (s *Store) GetLog(index uint64, log *raft.Log) error {
	if faults, _, _ := s.condition(); faults.Read != nil {
		return faults.Read
	}
	return s.InmemStore.GetLog(index, log)
}

// DeleteRange implements raft.LogStore.
func (s *Store) DeleteRange(first, last uint64) error {
	return s.write(func() error { return s.InmemStore.DeleteRange(first, last) })
}

// SetUint64 implements raft.StableStore.
func (s *Store) SetUint64(key []byte, value uint64) error {
	return s.write(func() error {
		if s.faults.Write != nil {
			return s.faults.Write
		}
		s.keys[string(key)] = true
		return s.InmemStore.SetUint64(key, value)
	})
}

// Set implements raft.StableStore.
func (s *Store) Set(key, value []byte) error {
	return s.write(func() error {
		s.keys[string(key)] = true
		return s.InmemStore.Set(key, value)
	})
}
