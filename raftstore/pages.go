package raftstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"

	"go.etcd.io/bbolt"
)

// The parts of bbolt's file format that checkPages and checkCommits read.
const (
	metaPages         = 2
	metaCommitOffset  = 64 // of the transaction's ID in a meta page
	pageHeaderBytes   = 16 // id 8, flags 2, count 2, overflow 4
	elementBytes      = 16 // branch: position 4, key size 4, child 8; leaf: flags 4, position 4, key size 4, value size 4
	bucketHeaderBytes = 16 // root page 8, sequence 8
	branchPageFlag    = 1
	leafPageFlag      = 2
	bucketElementFlag = 1
)

var native = binary.NativeEndian

// checkPages verifies the tree of a database before bbolt opens it for writing. bbolt then
// walks the tree to find the free pages, where a cycle or a wild size would end the process
// in ways that cannot be recovered from.
func checkPages(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil {
		return err
	} else if info.Size() < metaPages*blockBytes { // bbolt would take an empty file for a new database
		return damaged("%s is cut short", databaseName)
	}
	db, err := openBolt(path, true)
	if err != nil {
		return err
	}
	err = catchDamage(func() error {
		return db.View(func(tx *bbolt.Tx) error { return checkTree(f, tx) })
	})
	return errors.Join(err, db.Close())
}

func checkTree(f *os.File, tx *bbolt.Tx) error {
	if info, err := f.Stat(); err != nil {
		return err
	} else if info.Size() < tx.Size() {
		return damaged("%s is cut short", databaseName)
	}
	w := pageWalk{file: f, seen: make([]bool, tx.Size()/blockBytes)}
	return w.visit(uint64(tx.Cursor().Bucket().Root()), keyRange{})
}

type pageWalk struct {
	file *os.File
	seen []bool // by page, up to the last one in use
}

// keyRange includes low and excludes high. Nil is no limit.
type keyRange struct{ low, high []byte }

type element struct {
	key, value []byte
	child      uint64
	isBucket   bool
}

func brokenPage(id uint64) error { return damaged("page %d of %s is broken", id, databaseName) }

func (w *pageWalk) visit(id uint64, keys keyRange) error {
	page, err := w.read(id)
	if err != nil {
		return err
	}
	elements, ok := parsePage(page, keys)
	if !ok {
		return brokenPage(id)
	}
	for i, e := range elements {
		switch {
		case native.Uint16(page[8:]) == branchPageFlag:
			below := keyRange{e.key, keys.high}
			if i+1 < len(elements) {
				below.high = elements[i+1].key
			}
			err = w.visit(e.child, below)
		case e.isBucket:
			err = w.visitBucket(id, e.value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// visitBucket follows a bucket to its root page, or checks the leaf that it holds inline.
func (w *pageWalk) visitBucket(parent uint64, value []byte) error {
	if len(value) < bucketHeaderBytes {
		return brokenPage(parent)
	}
	if root := native.Uint64(value); root != 0 {
		return w.visit(root, keyRange{})
	}
	inline := value[bucketHeaderBytes:]
	if _, ok := parsePage(inline, keyRange{}); !ok || native.Uint16(inline[8:]) != leafPageFlag {
		return brokenPage(parent)
	}
	return nil
}

// read returns a page with its overflow, none of which may have been reached before.
func (w *pageWalk) read(id uint64) ([]byte, error) {
	if !w.claim(id) {
		return nil, brokenPage(id)
	}
	page := make([]byte, blockBytes)
	if _, err := w.file.ReadAt(page, int64(id)*blockBytes); err != nil {
		return nil, err
	}
	if native.Uint64(page) != id {
		return nil, brokenPage(id)
	}
	overflow := uint64(native.Uint32(page[12:]))
	for i := range overflow {
		if !w.claim(id + 1 + i) {
			return nil, brokenPage(id)
		}
	}
	page = append(page, make([]byte, overflow*blockBytes)...)
	_, err := w.file.ReadAt(page[blockBytes:], int64(id+1)*blockBytes)
	return page, err
}

func (w *pageWalk) claim(id uint64) bool {
	if id < metaPages || id >= uint64(len(w.seen)) || w.seen[id] {
		return false
	}
	w.seen[id] = true
	return true
}

// parsePage returns a page's elements if they lie inside it and their keys ascend within keys.
// A page below a branch must start with the very key that the branch has for it.
func parsePage(page []byte, keys keyRange) ([]element, bool) {
	if len(page) < pageHeaderBytes {
		return nil, false
	}
	flags, count := native.Uint16(page[8:]), int(native.Uint16(page[10:]))
	mayBeEmpty := flags == leafPageFlag && keys.low == nil
	if flags != branchPageFlag && flags != leafPageFlag || count == 0 && !mayBeEmpty ||
		pageHeaderBytes+count*elementBytes > len(page) {
		return nil, false
	}
	elements := make([]element, count)
	for i := range elements {
		e, ok := parseElement(page[pageHeaderBytes+i*elementBytes:], flags)
		if i > 0 {
			ok = ok && bytes.Compare(elements[i-1].key, e.key) < 0
		} else if keys.low != nil {
			ok = ok && bytes.Equal(e.key, keys.low)
		}
		if !ok || keys.high != nil && bytes.Compare(e.key, keys.high) >= 0 {
			return nil, false
		}
		elements[i] = e
	}
	return elements, true
}

func parseElement(b []byte, pageFlags uint16) (e element, ok bool) {
	word := func(i int) uint64 { return uint64(native.Uint32(b[4*i:])) }
	d := decoder{rest: b}
	if pageFlags == branchPageFlag {
		d.take(word(0))
		e = element{key: d.take(word(1)), child: native.Uint64(b[8:])}
	} else {
		d.take(word(1))
		e = element{key: d.take(word(2)), value: d.take(word(3)), isBucket: word(0)&bucketElementFlag != 0}
	}
	return e, !d.bad && len(e.key) > 0
}
