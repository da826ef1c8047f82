package consensus

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

var errDisk = errors.New("the disk is broken")

// memStore is a Store whose disk can be made slow, hung or broken.
type memStore struct {
	*raft.InmemStore
	ctx     context.Context
	failed  chan struct{}
	resumed signal

	mu     sync.Mutex
	faults faults
	since  time.Time
	metas  []*raft.SnapshotMeta
	data   map[string][]byte
}

type faults struct {
	delay                time.Duration
	write, read, closing error
}

func newMemStore(ctx context.Context) *memStore {
	return &memStore{InmemStore: raft.NewInmemStore(), ctx: ctx, failed: make(chan struct{}), data: map[string][]byte{}}
}

// clone copies a disk, as a snapshot of its volume does. Its member must not be writing entries.
func (s *memStore) clone() *memStore {
	twin := newMemStore(s.ctx)
	for _, key := range []string{"CurrentTerm", "LastVoteTerm"} {
		number, _ := s.GetUint64([]byte(key))
		_ = twin.SetUint64([]byte(key), number)
	}
	for _, key := range []string{"LastVoteCand", keyRuns} {
		value, _ := s.Get([]byte(key))
		_ = twin.Set([]byte(key), value)
	}
	first, _ := s.FirstIndex()
	for log := new(raft.Log); s.GetLog(first, log) == nil; first, log = first+1, new(raft.Log) {
		_ = twin.StoreLog(log)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	twin.metas, twin.data = slices.Clone(s.metas), maps.Clone(s.data)
	return twin
}

func (s *memStore) inject(f faults) {
	s.mu.Lock()
	s.faults = f
	s.mu.Unlock()
	s.resumed.fire()
}

func (s *memStore) injected() faults {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.faults
}

func (s *memStore) setSince(t time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.since = t
}

func (s *memStore) StoreLogs(logs []*raft.Log) error {
	resumed, f := s.resumed.next(), s.injected()
	if f.delay > 0 {
		s.setSince(time.Now())
		sleep(s.ctx, f.delay, resumed)
		s.setSince(time.Time{})
	}
	if last, _ := s.LastIndex(); last > 0 && logs[0].Index != last+1 {
		return fmt.Errorf("entry %d does not follow %d", logs[0].Index, last)
	}
	if f.write != nil {
		return f.write
	}
	return s.InmemStore.StoreLogs(logs)
}

func (s *memStore) SetUint64(key []byte, value uint64) error {
	if err := s.injected().write; err != nil {
		return err
	}
	return s.InmemStore.SetUint64(key, value)
}

func (s *memStore) GetLog(index uint64, log *raft.Log) error {
	if err := s.injected().read; err != nil {
		return err
	}
	return s.InmemStore.GetLog(index, log)
}

func (s *memStore) WriteStalledFor() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.since.IsZero() {
		return 0
	}
	return time.Since(s.since)
}

func (s *memStore) Failed() <-chan struct{}       { return s.failed }
func (s *memStore) Err() error                    { return errDisk }
func (s *memStore) Snapshots() raft.SnapshotStore { return s }

func (s *memStore) logLength() uint64 {
	first, _ := s.FirstIndex()
	last, _ := s.LastIndex()
	return last - first + 1
}

func (s *memStore) snapshotCount() int {
	all, _ := s.List()
	return len(all)
}

func (s *memStore) List() ([]*raft.SnapshotMeta, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.metas), nil
}

func (s *memStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.metas, func(m *raft.SnapshotMeta) bool { return m.ID == id })
	return s.metas[i], io.NopCloser(bytes.NewReader(s.data[id])), nil
}

func (s *memStore) Create(version raft.SnapshotVersion, index, term uint64, c raft.Configuration, cIndex uint64,
	_ raft.Transport) (raft.SnapshotSink, error) {
	return &memSink{store: s, meta: raft.SnapshotMeta{Version: version, ID: fmt.Sprintf("%09d-%09d", term, index),
		Index: index, Term: term, Configuration: c, ConfigurationIndex: cIndex}}, nil
}

// memSink, like Raft's own file sink, reports a failure only from the first Close.
type memSink struct {
	bytes.Buffer
	store  *memStore
	meta   raft.SnapshotMeta
	closed bool
}

func (k *memSink) ID() string { return k.meta.ID }

func (k *memSink) Cancel() error {
	k.closed = true
	return nil
}

func (k *memSink) Close() error {
	if k.closed {
		return nil
	}
	k.closed = true
	s := k.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.faults.closing != nil {
		return s.faults.closing
	}
	k.meta.Size = int64(k.Len())
	s.data[k.meta.ID], s.metas = k.Bytes(), append(s.metas, &k.meta)
	slices.SortFunc(s.metas, func(a, b *raft.SnapshotMeta) int { return strings.Compare(b.ID, a.ID) })
	return nil
}
