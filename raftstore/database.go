package raftstore

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const lockWait = 200 * time.Millisecond

var (
	logBucket     = []byte("log")
	memberBucket  = []byte("member")
	identityKey   = []byte("identity")
	checkpointKey = []byte("checkpoint")
)

// A checkpoint is the store's state as of one journal frame.
type checkpoint struct {
	seq uint64
	bounds
	values  values
	records []record // those that the database did not have yet
}

// contents is what a database holds beside the entries.
type contents struct {
	salt     uint64 // of the journal that belongs to it
	identity []byte
	checkpoint
}

// A database holds the latest checkpoint. Entries outside its bounds are garbage.
type database struct {
	bolt         *bbolt.DB
	file         neededFile
	committed    atomic.Uint64 // bbolt's number for the last transaction since opening
	beforeCommit func() error
}

func openBolt(path string, readOnly bool) (db *bbolt.DB, err error) {
	err = catchDamage(func() error {
		db, err = bbolt.Open(path, 0o600, &bbolt.Options{
			Timeout:        lockWait,
			ReadOnly:       readOnly,
			PageSize:       blockBytes,
			NoFreelistSync: true,
			FreelistType:   bbolt.FreelistMapType,
			NoStatistics:   true,
		})
		return err
	})
	err = restoreErrno(err)
	var errno syscall.Errno
	switch {
	case err == nil, errors.Is(err, ErrDamaged), errors.As(err, &errno):
		return db, err
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, ErrInUse
	default: // an error that is not the system's is about the file's contents
		return nil, damaged("%s: %v", databaseName, err)
	}
}

// catchDamage reports as damage the panics and memory faults with which bbolt meets a broken page.
func catchDamage(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged("%s: %v", databaseName, cause)
		}
	}()
	return use()
}

func createDatabase(path string, salt uint64, identity []byte) error {
	db, err := openBolt(path, false)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		if _, err := tx.CreateBucket(logBucket); err != nil {
			return err
		}
		member, err := tx.CreateBucket(memberBucket)
		if err != nil {
			return err
		}
		return errors.Join(
			member.Put(identityKey, appendChecksum(append(order.AppendUint64(nil, salt), identity...), 0)),
			member.Put(checkpointKey, checkpoint{}.encode()))
	})
	if err == nil {
		err = db.Update(func(*bbolt.Tx) error { return nil }) // so that both meta pages cover the identity: see move
	}
	return errors.Join(restoreErrno(err), db.Close())
}

func openDatabase(path string, readOnly bool, beforeCommit func() error) (*database, error) {
	if err := checkPages(path); errors.Is(err, fs.ErrNotExist) {
		return nil, damaged("%s is missing", databaseName)
	} else if err != nil {
		return nil, err
	}
	file, err := neededFileAt(path)
	if err != nil {
		return nil, err
	}
	db, err := openBolt(path, readOnly)
	return &database{bolt: db, file: file, beforeCommit: beforeCommit}, err
}

func (c checkpoint) encode() []byte {
	b := order.AppendUint64(nil, c.seq)
	b = order.AppendUint64(order.AppendUint64(b, c.first), c.last)
	return appendChecksum(c.values.appendTo(b), 0)
}

func entryKey(index uint64) []byte { return order.AppendUint64(make([]byte, 0, 8), index) }

func (db *database) view(read func(*bbolt.Tx) error) error {
	return catchDamage(func() error { return db.bolt.View(read) })
}

func (db *database) update(write func(*bbolt.Tx) error) error {
	err := db.beforeCommit()
	if err == nil {
		err = catchDamage(func() error { return db.transact(write) })
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", databaseName, err)
	}
	return nil
}

// transact is bbolt's Update, but survives a panic. Update would then walk the broken tree again, and panic a
// second time with the write lock held.
func (db *database) transact(write func(*bbolt.Tx) error) error {
	tx, err := db.bolt.Begin(true)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after Commit
	id := uint64(tx.ID())
	if id <= db.committed.Load() { // an older copy was written over the file
		return db.file.replaced()
	}
	if err := write(tx); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return restoreErrno(err)
	}
	db.committed.Store(id)
	return nil
}

// load verifies every live record and returns all but the entries.
func (db *database) load() (c contents, err error) {
	err = db.view(func(tx *bbolt.Tx) error {
		member, log := tx.Bucket(memberBucket), tx.Bucket(logBucket)
		if member == nil || log == nil {
			return damaged("%s lacks a bucket", databaseName)
		}
		identity, identityOK := verifyChecksum(member.Get(identityKey))
		state, stateOK := verifyChecksum(member.Get(checkpointKey))
		i, s := decoder{rest: identity}, decoder{rest: state}
		c.salt = i.number(8)
		c.identity = bytes.Clone(i.rest)
		c.seq, c.first, c.last, c.values = s.number(8), s.number(8), s.number(8), s.values()
		if !identityOK || !stateOK || i.bad || s.bad {
			return damaged("the identity or the votes in %s are missing or fail their checksum", databaseName)
		}
		return checkEntries(log, c.bounds)
	})
	return c, err
}

func checkEntries(log *bbolt.Bucket, live bounds) error {
	for index := live.first; live.has(index); index++ {
		if err := record(log.Get(entryKey(index))).check(index); err != nil {
			return err
		}
	}
	return nil
}

// entry returns a verified copy of an entry. One that is absent counts as damage.
func (db *database) entry(index uint64) (r record, err error) {
	err = db.view(func(tx *bbolt.Tx) error {
		r = bytes.Clone(tx.Bucket(logBucket).Get(entryKey(index)))
		return r.check(index)
	})
	return r, err
}

// save commits c. Only one meta page covers it until the next commit.
func (db *database) save(c checkpoint) error {
	return db.update(func(tx *bbolt.Tx) error {
		log := tx.Bucket(logBucket)
		log.FillPercent = 1
		for _, r := range c.records {
			if err := log.Put(r[:8], r); err != nil { // a record starts with its key
				return err
			}
		}
		return tx.Bucket(memberBucket).Put(checkpointKey, c.encode())
	})
}

// trim deletes up to limit entries outside the saved bounds, and says whether more may
// be left. It commits even if it deletes nothing.
func (db *database) trim(live bounds, limit int) (more bool, err error) {
	err = db.update(func(tx *bbolt.Tx) error {
		log := tx.Bucket(logBucket)
		log.FillPercent = 1
		keys := garbage(log, live, limit)
		more = len(keys) == limit
		for i := len(keys) - 1; i >= 0; i-- { // backwards, so that bbolt need not move the rest of a page each time
			if err := log.Delete(keys[i]); err != nil {
				return err
			}
		}
		return nil
	})
	return more, err
}

// garbage lists the keys first, because a cursor that deletes as it goes rescans the pages
// that it has emptied.
func garbage(log *bbolt.Bucket, live bounds, limit int) (keys [][]byte) {
	first, last := entryKey(live.first), entryKey(live.last)
	cursor := log.Cursor()
	for key, _ := cursor.First(); key != nil && len(keys) < limit; key, _ = cursor.Next() {
		if !live.empty() && bytes.Equal(key, first) {
			cursor.Seek(last)
		} else {
			keys = append(keys, key)
		}
	}
	return keys
}
