package raftstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const sectorBytes = 512

// A cut is the disk at one moment at which the power may fail.
type cut struct {
	database   []byte
	committing bool   // the next cut has the database after the commit that starts here
	durable    []byte // the journal as last synced
	written    []byte // the journal with its unsynced writes
	allowed    []model
}

// A recorder stands in for the journal's file and takes a cut at every write, sync and commit.
type recorder struct {
	t        *testing.T
	dir      string
	skipSync int // this sync, counting from 1, does nothing

	mu   sync.Mutex
	now  cut
	cuts []cut
}

func (r *recorder) record(change func(*cut)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now.committing = false
	change(&r.now)
	r.now.database = readFile(r.t, r.dir, databaseName)
	r.cuts = append(r.cuts, r.now)
}

func (r *recorder) WriteAt(p []byte, offset int64) (int, error) {
	if offset%blockBytes != 0 || len(p)%blockBytes != 0 {
		return 0, fmt.Errorf("unaligned write of %d bytes at %d", len(p), offset)
	}
	synctest.Wait()
	r.record(func(c *cut) {
		c.written = bytes.Clone(c.written)
		copy(c.written[offset:], p)
	})
	return len(p), nil
}

func (r *recorder) ReadAt(p []byte, offset int64) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return copy(p, r.now.written[offset:]), nil
}

func (r *recorder) Sync() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.skipSync--; r.skipSync != 0 {
		r.now.durable = r.now.written
	}
	return nil
}

func (r *recorder) Close() error { return nil }

// beforeCommit makes the mover as slow as it can be: the bubble's clock moves only while
// the writer waits.
func (r *recorder) beforeCommit() error {
	time.Sleep(time.Second)
	r.record(func(c *cut) { c.committing = true })
	return nil
}

// run opens the store, changes it at random and closes it.
func (r *recorder) run(random *rand.Rand, m model, operations int) {
	journal := readFile(r.t, r.dir, journalName)
	r.now = cut{durable: journal, written: journal, allowed: []model{m}}
	cfg := smallConfig()
	cfg.openJournal = func(string) (file, error) { return r, nil }
	cfg.beforeCommit = r.beforeCommit
	synctest.Test(r.t, func(t *testing.T) {
		s := openStore(t, r.dir, cfg)
		for range operations {
			op := m.next(random.IntN, 4)
			r.mu.Lock()
			r.now.allowed = []model{m, op.after}
			r.mu.Unlock()
			must(t, op.run(s))
			m = op.after
			synctest.Wait()
			r.record(func(c *cut) { c.allowed = []model{m} })
			if random.IntN(6) == 0 {
				time.Sleep(time.Second + time.Millisecond) // lets one commit through
			}
		}
		must(t, s.Close())
		r.record(func(*cut) {})
	})
}

// mix returns the file after, with a random choice of its sectors as they were before.
func mix(random *rand.Rand, before, after []byte) []byte {
	mixed := make([]byte, len(after))
	copy(mixed, before)
	unit := []int{sectorBytes, blockBytes}[random.IntN(2)]
	for offset := 0; offset < len(after); offset += unit {
		if random.IntN(3) > 0 {
			copy(mixed[offset:offset+unit], after[offset:])
		}
	}
	return mixed
}

// newestMeta returns the offset of the transaction number in bbolt's newer meta page.
func newestMeta(database []byte) int {
	const txidOffset = pageHeaderBytes + 48
	if native.Uint64(database[txidOffset:]) > native.Uint64(database[blockBytes+txidOffset:]) {
		return txidOffset
	}
	return blockBytes + txidOffset
}

func flipped(b []byte, offset int, mask byte) []byte {
	b = bytes.Clone(b)
	b[offset] ^= mask
	return b
}

// An image is what a power loss leaves.
type image struct{ database, journal []byte }

func (im image) install(t testing.TB, dir string) {
	must(t, os.MkdirAll(filepath.Join(dir, logDirName), 0o700))
	must(t, os.WriteFile(filepath.Join(dir, databaseName), im.database, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, journalName), im.journal, 0o600))
}

func (r *recorder) images(random *rand.Rand, i int) []image {
	c := r.cuts[i]
	images := []image{{c.database, c.durable}}
	switch {
	case !bytes.Equal(c.durable, c.written):
		return append(images,
			image{c.database, mix(random, c.durable, c.written)},
			image{flipped(c.database, newestMeta(c.database), 1), c.written})
	case c.committing: // bbolt syncs the data pages, then writes a meta page
		after := r.cuts[i+1].database
		someData := mix(random, c.database, after)
		copy(someData, c.database[:metaPages*blockBytes])
		return append(images,
			image{someData, c.durable},
			image{flipped(after, newestMeta(after), 1), c.durable})
	}
	return images
}

// recovered opens an image and returns the allowed model that it matches.
func recovered(t *testing.T, dir string, im image, allowed []model) (model, error) {
	im.install(t, dir)
	s, err := open(dir, smallConfig())
	if err != nil {
		return model{}, err
	}
	defer func() { must(t, s.Close()) }()
	for _, m := range allowed {
		difference := m.compare(s)
		if difference == nil {
			return m, nil
		}
		err = errors.Join(err, difference)
	}
	return model{}, err
}

// checkPowerLoss verifies every cut of a run, then goes on from a torn write for the next
// run, so that recovery is cut too and meets what earlier crashes left.
func checkPowerLoss(t *testing.T, seed uint64, skipSync int) error {
	random := rand.New(rand.NewPCG(seed, 0))
	dir, scratch := t.TempDir(), t.TempDir()
	must(t, create(dir, testIdentity, smallConfig()))
	var start model
	for run := range 3 {
		r := &recorder{t: t, dir: dir, skipSync: skipSync}
		r.run(random, start, 20)
		for i, c := range r.cuts {
			for variant, im := range r.images(random, i) {
				m, err := recovered(t, scratch, im, c.allowed)
				if err != nil {
					return fmt.Errorf("run %d, cut %d, image %d: %w", run, i, variant, err)
				}
				if variant == 1 && !c.committing {
					start = m
					im.install(t, dir)
				}
			}
		}
	}
	return nil
}

func TestPowerLossKeepsEveryAcknowledgedChange(t *testing.T) {
	for seed := range uint64(3) {
		if err := checkPowerLoss(t, seed, 0); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestPowerLossCheckNoticesOneSkippedSync(t *testing.T) {
	for _, skipped := range []int{1, 4, 9} {
		if checkPowerLoss(t, 0, skipped) == nil {
			t.Errorf("skipping sync %d went unnoticed", skipped)
		}
	}
}

func TestStoredDataCannotPassForAFrame(t *testing.T) {
	other, otherDir := newStore(t, smallConfig())
	model{}.grow(t, other, 5, 10)
	frames := readFile(t, otherDir, journalName)[4*blockBytes : 6*blockBytes]

	s, dir := newStore(t, smallConfig())
	op := model{}.appending(2, 0)
	padding := blockBytes - frameHeaderBytes - 1 - lengthBytes - entryHeaderBytes
	op.after.logs[0].Data = slices.Concat(make([]byte, padding), frames)
	must(t, op.run(s))
	im := crashImage(t, s, dir)
	if !bytes.HasPrefix(im.journal[2*blockBytes:], frames) {
		t.Fatal("the foreign frames are not on a block boundary")
	}
	_, err := recovered(t, t.TempDir(), im, []model{op.after})
	must(t, err)
}

// crashImage is what killing the process would leave.
func crashImage(t testing.TB, s *Store, dir string) image {
	waitForMover(s)
	return image{readFile(t, dir, databaseName), readFile(t, dir, journalName)}
}
