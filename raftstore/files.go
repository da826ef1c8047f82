package raftstore

import (
	"io"
	"os"
	"time"
)

// A file is all that the journal and snapshots need while they are written. Nothing written is
// durable until Sync has returned.
type file interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Sync() error
}

// config holds the sizes and the points of contact with the disk, for tests to vary.
type config struct {
	halfBytes      int           // of each half of a new journal
	cacheBytes     int           // of entries kept in memory although the database has them
	trimEntries    int           // deleted in one transaction
	checkEvery     time.Duration // how often the files are checked for loss, beside each sync
	openJournal    func(path string) (file, error)
	createSnapshot func(path string) (file, error)
	beforeCommit   func() error // runs before each transaction of an open database
}

func defaultConfig() config {
	return config{
		halfBytes:   MaxEntryBytes + blockBytes,
		cacheBytes:  8 << 20,
		trimEntries: 16384,
		checkEvery:  time.Second,
		openJournal: openDirect,
		createSnapshot: func(path string) (file, error) {
			return createFile(path)
		},
		beforeCommit: func() error { return nil },
	}
}

func createFile(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}
