package raftstore

import (
	"errors"
	"fmt"
	"path/filepath"
)

var errReadOnly = errors.New("the store is open only for reading")

// OpenReadOnly is Open that changes nothing in dir. What a crash left in the journal is recovered in memory alone.
// Until Close, Open fails with ErrInUse.
func OpenReadOnly(dir string) (*Store, error) {
	s, err := openReadOnly(dir)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", dir, err)
	}
	return s, nil
}

func openReadOnly(dir string) (*Store, error) {
	if err := checkExists(dir); err != nil {
		return nil, err
	}
	header, err := readJournalHeader(filepath.Join(dir, journalName))
	if err != nil {
		return nil, err
	}
	db, err := openDatabase(filepath.Join(dir, databaseName), true, nil)
	if err != nil {
		return nil, err
	}
	s := &Store{readOnly: true, db: db, journal: journal{journalHeader: header}, failed: make(chan struct{})}
	s.snapshots = &snapshotStore{store: s, dir: filepath.Join(dir, snapshotsDirName)}
	err = s.replay(filepath.Join(dir, journalName))
	if err == nil {
		err = s.snapshots.findNewest()
	}
	if err == nil {
		err = s.dropSupersededLog()
	}
	if err != nil {
		return nil, errors.Join(err, db.bolt.Close())
	}
	return s, nil
}
