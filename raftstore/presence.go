package raftstore

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// A file that is deleted or replaced while it is open still takes writes and syncs, and all of them
// are gone at the next start. So after each sync the store checks that its files are still at their
// paths. At intervals it does so while idle, and also looks for an older copy that was written over
// a file in place, as cp does.

// fileID is what is compared of a file. Windows has only the size.
type fileID struct {
	device, inode uint64
	sizeBytes     int64
}

// A neededFile is one that the store could not be opened again without. None of them ever shrinks.
type neededFile struct {
	path string
	id   fileID
	// sizeOnly is for the snapshot. It is not kept open, and some file systems then change its inode number.
	sizeOnly bool
}

func neededFileAt(path string) (neededFile, error) {
	id, err := identify(path)
	if err != nil {
		return neededFile{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return neededFile{path: path, id: id}, nil
}

// check returns ErrLost if the file is gone or is another. Any other error of the system passes: a disk that
// is failing fails the writes too.
func (f neededFile) check() error {
	id, err := identify(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("%w: %s was deleted or moved", ErrLost, f.path)
	case err == nil && (id.sizeBytes < f.id.sizeBytes || !f.sizeOnly && (id.device != f.id.device || id.inode != f.id.inode)):
		return f.replaced()
	}
	return nil
}

func (f neededFile) replaced() error { return fmt.Errorf("%w: %s was replaced", ErrLost, f.path) }

// checkPaths returns ErrLost unless the journal, the database and the newest snapshot are where they were.
func (s *Store) checkPaths() error {
	if err := s.journalFile.check(); err != nil {
		return err
	}
	if err := s.db.file.check(); err != nil {
		return err
	}
	if snapshot := s.snapshots.newestFile.Load(); snapshot != nil {
		if err := snapshot.check(); err != nil && snapshot == s.snapshots.newestFile.Load() { // or else a newer one has taken its place
			return err
		}
	}
	return nil
}

// monitorFiles runs until the store is closed or has failed.
func (s *Store) monitorFiles() {
	defer close(s.monitorDone)
	for {
		select {
		case <-time.After(s.cfg.checkEvery):
		case <-s.closing:
			return
		}
		if err := s.checkFiles(); err != nil {
			_ = s.fail(err)
			return
		}
	}
}

func (s *Store) checkFiles() error {
	return cmp.Or(s.checkPaths(), s.checkFrames(), s.db.checkCommits())
}

// framePlace is where a frame was written. The zero value is no frame.
type framePlace struct {
	seq    uint64
	offset int64
}

// frameTrail picks two frames in the current half of the journal for checkFrames to read back.
//
// Say an older copy of the journal is written over it. The frames since that copy was taken are then missing,
// up to the last one before it was put back. If it was taken before the previous check, they include the last
// frame as of that check, or else the first frame since. Only a copy that was both taken and put back between two
// checks can go unnoticed.
type frameTrail struct {
	half                      uint64 // counts the switches of halves
	checked, firstSince, last framePlace
}

func (t *frameTrail) add(p framePlace) {
	if t.last = p; t.firstSince.seq == 0 {
		t.firstSince = p
	}
}

func (s *Store) checkFrames() error {
	s.mu.Lock()
	trail := s.trail
	s.trail.checked, s.trail.firstSince = trail.last, framePlace{}
	s.mu.Unlock()
	for _, place := range []framePlace{trail.checked, trail.firstSince} {
		if place.seq == 0 || !s.lacksFrame(place) {
			continue
		}
		s.mu.RLock()
		reused := s.trail.half != trail.half
		s.mu.RUnlock()
		if !reused {
			return s.journalFile.replaced()
		}
	}
	return nil
}

// lacksFrame is false when the disk cannot tell.
func (s *Store) lacksFrame(place framePlace) bool {
	d := decoder{rest: alignedBuffer(blockBytes)}
	_, err := s.journal.file.ReadAt(d.rest, place.offset)
	return err == nil && (d.number(8) != s.journal.salt || d.number(8) != place.seq)
}

// checkCommits notices an older copy of the database by the numbers in its meta pages. It reads the file and does
// not ask bbolt, which would fault, with its locks held, on the mapping of a file that was cut short.
func (db *database) checkCommits() error {
	committed := db.committed.Load()
	f, err := os.Open(db.file.path)
	if err != nil {
		return nil
	}
	defer f.Close()
	for page := range int64(metaPages) {
		var id [8]byte
		_, err := f.ReadAt(id[:], page*blockBytes+metaCommitOffset)
		if err != nil && !errors.Is(err, io.EOF) || native.Uint64(id[:]) >= committed {
			return nil
		}
	}
	return db.file.replaced()
}
