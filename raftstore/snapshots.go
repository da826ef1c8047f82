package raftstore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"chubby/internal/fsutil"
)

const (
	// A snapshot's ID is its file's name: term, index and serial number. The newest sorts last.
	snapshotNameFormat = "%016x-%016x-%016x.snap"
	unfinishedSuffix   = ".tmp"

	// newestSnapshotKey names, beside the votes, the snapshot that the log relies on, so that
	// its loss is noticed.
	newestSnapshotKey = "raftstore.NewestSnapshot"
)

// snapshotStore offers only the newest snapshot. The log no longer reaches back to the
// older ones, so falling back on one would lose writes.
type snapshotStore struct {
	store      *Store
	dir        string
	newestFile atomic.Pointer[neededFile] // changes before the one that it named is removed

	mu     sync.Mutex // guards the rest
	newest *raft.SnapshotMeta
	serial uint64 // orders snapshots of the same entry, which can differ in configuration
}

func parseSnapshotName(name string) (serial uint64, ok bool) {
	var term, index uint64
	_, err := fmt.Sscanf(name, snapshotNameFormat, &term, &index, &serial)
	return serial, err == nil && name == fmt.Sprintf(snapshotNameFormat, term, index, serial)
}

func openSnapshots(store *Store, dir string) (*snapshotStore, error) {
	if err := fsutil.MkdirAll(dir); err != nil {
		return nil, err
	}
	removeLeftovers(dir, func(name string) bool { return strings.HasSuffix(name, unfinishedSuffix) })
	s := &snapshotStore{store: store, dir: dir}
	if err := s.findNewest(); err != nil || s.newest == nil {
		return s, err
	}
	return s, s.adopt(s.newest.ID)
}

// findNewest verifies the newest snapshot in the folder, if there should be one. It writes nothing.
func (s *snapshotStore) findNewest() error {
	entries, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	id := string(s.store.value(newestSnapshotKey))
	for _, e := range entries {
		if serial, ok := parseSnapshotName(e.Name()); ok {
			id, s.serial = max(id, e.Name()), max(s.serial, serial)
		}
	}
	if id == "" {
		return nil
	}
	meta, contents, err := openSnapshot(s.dir, id)
	if errors.Is(err, fs.ErrNotExist) {
		return damaged("snapshot %s is missing", id)
	} else if err != nil {
		return err
	}
	s.newest = meta
	return contents.Close()
}

// adopt finishes the publication of the snapshot that was found on opening. A crash may have interrupted that.
func (s *snapshotStore) adopt(id string) error {
	if err := errors.Join(fsutil.SyncDir(s.dir), s.monitorAsNewest(id)); err != nil {
		return err
	}
	s.store.memory.values[newestSnapshotKey] = []byte(id)
	s.removeOlder(id)
	return nil
}

func (s *snapshotStore) monitorAsNewest(id string) error {
	file, err := neededFileAt(filepath.Join(s.dir, id))
	if file.sizeOnly = true; err == nil {
		s.newestFile.Store(&file)
	}
	return err
}

// removeOlder removes the snapshots before id. Windows keeps one that is being read until a later call.
func (s *snapshotStore) removeOlder(id string) {
	removeLeftovers(s.dir, func(name string) bool {
		_, ok := parseSnapshotName(name)
		return ok && name < id
	})
}

// List returns the newest snapshot, if there is one.
func (s *snapshotStore) List() ([]*raft.SnapshotMeta, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.newest == nil {
		return nil, nil
	}
	meta := *s.newest
	meta.Configuration = meta.Configuration.Clone()
	return []*raft.SnapshotMeta{&meta}, nil
}

// Open verifies a whole snapshot before it returns any of it.
func (s *snapshotStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	if _, ok := parseSnapshotName(id); !ok {
		return nil, nil, fmt.Errorf("snapshot %q: %w", id, fs.ErrNotExist)
	}
	meta, contents, err := openSnapshot(s.dir, id)
	if errors.Is(err, fs.ErrNotExist) && id == string(s.store.value(newestSnapshotKey)) {
		err = damaged("snapshot %s is missing", id)
	}
	if errors.Is(err, ErrDamaged) {
		_ = s.store.fail(err)
	}
	if err != nil {
		return nil, nil, err
	}
	contents.onDamage = s.store.fail
	return meta, contents, nil
}

// Create starts a snapshot, which exists once its sink's Close has returned nil.
func (s *snapshotStore) Create(version raft.SnapshotVersion, index, term uint64,
	configuration raft.Configuration, configurationIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	if version != 1 {
		return nil, fmt.Errorf("unsupported Raft snapshot version %d", version)
	}
	if err := s.store.writable(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.serial++
	id := fmt.Sprintf(snapshotNameFormat, term, index, s.serial)
	s.mu.Unlock()
	return newSink(s, raft.SnapshotMeta{
		Version: version, ID: id, Index: index, Term: term,
		Configuration: configuration.Clone(), ConfigurationIndex: configurationIndex,
	})
}

func (s *snapshotStore) unfinishedPath(id string) string {
	return filepath.Join(s.dir, id+unfinishedSuffix)
}

// publish gives a synced snapshot its name, and removes those that it replaces.
//
// A follower may be writing a snapshot of its own when the master sends a newer one. If its own then finished
// last, Raft would take that for the one that the log follows. So it is refused.
func (s *snapshotStore) publish(meta raft.SnapshotMeta) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.store.writable(); err != nil {
		return err
	}
	if s.newest != nil && meta.ID < s.newest.ID {
		return fmt.Errorf("the newer snapshot %s was finished first", s.newest.ID)
	}
	if err := fsutil.Rename(s.unfinishedPath(meta.ID), filepath.Join(s.dir, meta.ID)); err != nil {
		return err
	}
	if err := s.monitorAsNewest(meta.ID); err != nil {
		return err
	}
	if err := s.store.Set([]byte(newestSnapshotKey), []byte(meta.ID)); err != nil {
		return err
	}
	s.newest = &meta
	s.removeOlder(meta.ID)
	return nil
}
