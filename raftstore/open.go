package raftstore

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"chubby/internal/fsutil"
)

// Paths within a store's folder.
const (
	logDirName       = "log"
	newLogDirPrefix  = "log.new-"
	journalName      = "log/journal"
	databaseName     = "log/raft.db"
	snapshotsDirName = "snapshots"
)

// Create makes an empty store in dir, and dir itself if need be. It either does so
// completely or not at all, and fails with fs.ErrExist if there is a store already.
func Create(dir string, identity []byte) error {
	if err := create(dir, identity, defaultConfig()); err != nil {
		return fmt.Errorf("create a store in %s: %w", dir, err)
	}
	return nil
}

func create(dir string, identity []byte, cfg config) error {
	if err := checkExists(dir); err == nil || errors.Is(err, ErrDamaged) {
		return fmt.Errorf("it holds a member's data: %w", fs.ErrExist)
	} else if !errors.Is(err, ErrNoStore) {
		return err
	}
	if err := fsutil.MkdirAll(filepath.Join(dir, snapshotsDirName)); err != nil {
		return err
	}
	aside, err := os.MkdirTemp(dir, newLogDirPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(aside)
	var random [8]byte
	rand.Read(random[:])
	header := journalHeader{salt: order.Uint64(random[:]), halfBytes: cfg.halfBytes}
	if err := createJournal(filepath.Join(aside, filepath.Base(journalName)), header); err != nil {
		return err
	}
	if err := createDatabase(filepath.Join(aside, filepath.Base(databaseName)), header.salt, identity); err != nil {
		return err
	}
	if err := fsutil.SyncDir(aside); err != nil {
		return err
	}
	return fsutil.Rename(aside, filepath.Join(dir, logDirName)) // fails if another Create came first
}

func checkExists(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, logDirName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if snapshots, _ := os.ReadDir(filepath.Join(dir, snapshotsDirName)); len(snapshots) > 0 {
		return damaged("there are snapshots, but the folder %q is missing", logDirName)
	}
	return ErrNoStore
}

// Open verifies the store in dir and recovers what a crash left in its journal. Besides the
// system's errors it returns ErrNoStore, ErrInUse, ErrDamaged and ErrVersion.
func Open(dir string) (*Store, error) {
	s, err := open(dir, defaultConfig())
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	return s, nil
}

func open(dir string, cfg config) (*Store, error) {
	if err := checkExists(dir); err != nil {
		return nil, err
	}
	header, err := readJournalHeader(filepath.Join(dir, journalName))
	if err != nil {
		return nil, err
	}
	db, err := openDatabase(filepath.Join(dir, databaseName), false, cfg.beforeCommit)
	if err != nil {
		return nil, err
	}
	s := &Store{
		cfg:         cfg,
		db:          db,
		journal:     journal{journalHeader: header, buffer: alignedBuffer(frameBufferBytes)},
		opened:      time.Now(),
		failed:      make(chan struct{}),
		checkpoints: make(chan checkpoint, 1),
		moverIdle:   make(chan struct{}, 1),
		moverDone:   make(chan struct{}),
		closing:     make(chan struct{}),
		monitorDone: make(chan struct{}),
	}
	if err := s.recover(dir); err != nil {
		return nil, errors.Join(err, db.bolt.Close())
	}
	s.moverIdle <- struct{}{}
	go s.runMover()
	go s.monitorFiles()
	return s, nil
}

// recover leaves everything in the database, under both meta pages, and the journal free.
func (s *Store) recover(dir string) (err error) {
	if err := s.replay(filepath.Join(dir, journalName)); err != nil {
		return err
	}
	removeLeftovers(dir, func(name string) bool { return strings.HasPrefix(name, newLogDirPrefix) })
	if s.snapshots, err = openSnapshots(s, filepath.Join(dir, snapshotsDirName)); err != nil {
		return err
	}
	if err := s.dropSupersededLog(); err != nil {
		return err
	}
	// A frame that was torn by the crash may still be on the disk, and might read as whole another time.
	// Skipping its number puts it behind the checkpoint, where it is ignored.
	s.journal.seq++
	if _, err := s.move(s.beginCheckpoint()); err != nil {
		return err
	}
	if s.journalFile, err = neededFileAt(filepath.Join(dir, journalName)); err != nil {
		return err
	}
	s.journal.file, err = s.cfg.openJournal(s.journalFile.path)
	return err
}

func (s *Store) replay(journalPath string) error {
	saved, err := s.db.load()
	if err != nil {
		return err
	}
	if saved.salt != s.journal.salt {
		return damaged("%s and %s belong to different members", journalName, databaseName)
	}
	image, err := os.ReadFile(journalPath)
	if err != nil {
		return err
	}
	frames, err := s.journal.framesAfter(saved.seq, image)
	if err != nil {
		return err
	}
	s.identity = saved.identity
	s.memory = memory{bounds: saved.bounds, values: saved.values, moved: saved.last}
	s.journal.seq = saved.seq + uint64(len(frames))
	for _, f := range frames {
		if err := s.memory.apply(bytes.Clone(f.payload)); err != nil {
			return err
		}
	}
	return nil
}

// dropSupersededLog finishes an installation of a snapshot that a crash has interrupted.
func (s *Store) dropSupersededLog() error {
	if s.snapshots.newest == nil {
		return nil
	}
	if superseded, err := LogSuperseded(s, s.snapshots.newest); err != nil || !superseded {
		return err
	}
	return s.memory.apply(boundsChange(bounds{}))
}

// LogSuperseded reports whether a log is left over from before a snapshot was installed.
//
// A follower that is sent a snapshot stores it, and then empties its log. After a crash between the two,
// the log ends before the snapshot or contradicts it. Such a log must not be appended to or served.
func LogSuperseded(log raft.LogStore, snapshot *raft.SnapshotMeta) (bool, error) {
	first, err := log.FirstIndex()
	if err != nil || first == 0 || first > snapshot.Index {
		return false, err
	}
	var entry raft.Log
	if err = log.GetLog(snapshot.Index, &entry); errors.Is(err, raft.ErrLogNotFound) {
		return true, nil
	}
	return err == nil && entry.Term != snapshot.Term, err
}

// removeLeftovers removes leftovers from dir. What it cannot remove only wastes space until the next time.
func removeLeftovers(dir string, isLeftover func(name string) bool) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if isLeftover(e.Name()) {
			_ = os.RemoveAll(filepath.Join(dir, e.Name()))
		}
	}
}
