package memstore

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/hashicorp/raft"
)

type snapshot struct {
	meta raft.SnapshotMeta
	bytes.Buffer
}

// Snapshots implements consensus.Store.
func (s *Store) Snapshots() raft.SnapshotStore { return snapshotStore{s} }

// SnapshotMetas describes every snapshot that was ever completed, newest first.
func (d *Disk) SnapshotMetas() (metas []*raft.SnapshotMeta) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, snapshot := range d.snapshots {
		metas = append(metas, &snapshot.meta)
	}
	return metas
}

type snapshotStore struct{ store *Store }

func (s snapshotStore) List() ([]*raft.SnapshotMeta, error) { return s.store.SnapshotMetas(), nil }

func (s snapshotStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	for _, snapshot := range s.store.snapshots {
		if snapshot.meta.ID == id {
			return &snapshot.meta, io.NopCloser(bytes.NewReader(snapshot.Bytes())), nil
		}
	}
	return nil, nil, fmt.Errorf("there is no snapshot %s", id)
}

func (s snapshotStore) Create(version raft.SnapshotVersion, index, term uint64, c raft.Configuration, cIndex uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	meta := raft.SnapshotMeta{Version: version, ID: fmt.Sprintf("%09d-%09d", term, index), Index: index, Term: term, Configuration: c, ConfigurationIndex: cIndex}
	return &sink{snapshot: &snapshot{meta: meta}, store: s.store}, nil
}

// sink, like Raft's own file sink, reports a failure only from the first Close.
type sink struct {
	*snapshot
	store *Store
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
	d := k.store.Disk
	return k.store.write(func() error {
		if d.faults.Snapshot != nil {
			return d.faults.Snapshot
		}
		d.snapshots = append([]*snapshot{k.snapshot}, d.snapshots...)
		slices.SortStableFunc(d.snapshots, func(a, b *snapshot) int { return strings.Compare(b.meta.ID, a.meta.ID) })
		return nil
	})
}
