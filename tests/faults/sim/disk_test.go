package sim

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

var errPower = errors.New("the power is off")

// referee holds every disk to the rules that Raft's safety rests on.
type referee struct {
	mu                          sync.Mutex
	entries                     map[[2]uint64]string // by index and term
	breaches, outages, excesses []string
}

func (r *referee) require(rule bool, format string, args ...any) {
	if !rule {
		r.note(&r.breaches, format, args...)
	}
}

func (r *referee) note(findings *[]string, format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*findings = append(*findings, fmt.Sprintf(format, args...))
}

func (r *referee) saw(log *raft.Log) {
	key, entry := [2]uint64{log.Index, log.Term}, string(rune(log.Type))+string(log.Data)
	r.mu.Lock()
	other, known := r.entries[key]
	r.entries[key] = entry
	r.mu.Unlock()
	r.require(!known || other == entry, "there are two entries %d of term %d", log.Index, log.Term)
}

// disk is what a member keeps across a crash.
type disk struct {
	*raft.InmemStore
	name    string
	referee *referee
	latency time.Duration

	mu       sync.Mutex
	stalls   int
	resumed  chan struct{}
	snapshot *sink           // the newest
	keys     map[string]bool // that have been set
}

// clone returns the disk as it is at this instant.
func (d *disk) clone() *disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	twin := &disk{InmemStore: raft.NewInmemStore(), name: d.name, referee: d.referee, latency: d.latency, snapshot: d.snapshot, keys: maps.Clone(d.keys)}
	for key := range d.keys {
		value, _ := d.Get([]byte(key))
		number, _ := d.GetUint64([]byte(key))
		_, _ = twin.Set([]byte(key), value), twin.SetUint64([]byte(key), number)
	}
	_ = twin.StoreLogs(d.logs())
	return twin
}

func (d *disk) logs() (logs []*raft.Log) {
	index, _ := d.FirstIndex()
	for log := new(raft.Log); d.GetLog(index, log) == nil; index, log = index+1, new(raft.Log) {
		logs = append(logs, log)
	}
	return logs
}

func (d *disk) stall() (heal func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stalls++; d.stalls == 1 {
		d.resumed = make(chan struct{})
	}
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.stalls--; d.stalls == 0 {
			close(d.resumed)
			d.resumed = nil
		}
	}
}

// store is a disk as one run of its member has it. A write that a crash interrupts is lost.
type store struct {
	*disk
	off       chan struct{}
	started   atomic.Bool // until then it does not stall, since the test's goroutine waits for the start
	appending time.Time   // since when; guarded by disk.mu
}

func (s *store) write(change func() error) error {
	time.Sleep(s.latency)
	s.mu.Lock()
	resumed := s.resumed
	s.mu.Unlock()
	if resumed != nil && s.started.Load() {
		select {
		case <-resumed:
		case <-s.off:
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.off:
		return errPower
	default:
		return change()
	}
}

func (s *store) setAppending(since time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.appending = since
}

func (s *store) StoreLogs(logs []*raft.Log) error {
	s.setAppending(time.Now())
	defer s.setAppending(time.Time{})
	return s.write(func() error {
		last, _ := s.LastIndex()
		s.referee.require(last == 0 || logs[0].Index == last+1, "%s appends entry %d after %d", s.name, logs[0].Index, last)
		for _, log := range logs {
			s.referee.saw(log)
		}
		return s.InmemStore.StoreLogs(logs)
	})
}

func (s *store) SetUint64(key []byte, value uint64) error {
	// Raft reads the term and then appends under it. Nothing may come between the two.
	s.referee.require(s.WriteStalledFor() == 0, "%s changes its %s to %d in the middle of an append", s.name, key, value)
	return s.write(func() error {
		old, _ := s.GetUint64(key)
		s.referee.require(value >= old, "%s lowers its %s from %d to %d", s.name, key, old, value)
		s.keys[string(key)] = true
		return s.InmemStore.SetUint64(key, value)
	})
}

func (s *store) Set(key, value []byte) error {
	return s.write(func() error {
		s.keys[string(key)] = true
		return s.InmemStore.Set(key, value)
	})
}

func (s *store) DeleteRange(first, last uint64) error {
	return s.write(func() error { return s.InmemStore.DeleteRange(first, last) })
}

func (s *store) WriteStalledFor() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.appending.IsZero() {
		return 0
	}
	return time.Since(s.appending)
}

func (s *store) Failed() <-chan struct{}       { return s.off }
func (s *store) Err() error                    { return errPower }
func (s *store) Snapshots() raft.SnapshotStore { return s }

func (s *store) List() ([]*raft.SnapshotMeta, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.snapshot == nil {
		return nil, nil
	}
	return []*raft.SnapshotMeta{&s.snapshot.meta}, nil
}

func (s *store) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.snapshot.ID() != id {
		return nil, nil, fmt.Errorf("snapshot %s has been replaced", id)
	}
	return &s.snapshot.meta, io.NopCloser(bytes.NewReader(s.snapshot.Bytes())), nil
}

func (s *store) Create(version raft.SnapshotVersion, index, term uint64, c raft.Configuration, cIndex uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	meta := raft.SnapshotMeta{Version: version, ID: fmt.Sprint(term, "-", index), Index: index, Term: term, Configuration: c, ConfigurationIndex: cIndex}
	return &sink{store: s, meta: meta}, nil
}

type sink struct {
	bytes.Buffer
	store *store
	meta  raft.SnapshotMeta
	ended bool
}

func (k *sink) ID() string { return k.meta.ID }

func (k *sink) Cancel() error {
	k.ended = true
	return nil
}

func (k *sink) Close() error {
	if k.ended {
		return nil
	}
	k.ended, k.meta.Size = true, int64(k.Len())
	return k.store.write(func() error {
		if old := k.store.snapshot; old == nil || old.meta.Index <= k.meta.Index {
			k.store.snapshot = k
		}
		return nil
	})
}
