package raftstore

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
)

// A hookedFile calls before ahead of each write and sync, and fails with its error.
type hookedFile struct {
	file
	before func(writeBytes int) error // 0 for a sync
}

func (f hookedFile) WriteAt(p []byte, offset int64) (int, error) {
	if err := f.before(len(p)); err != nil {
		return 0, err
	}
	return f.file.WriteAt(p, offset)
}

func (f hookedFile) Sync() error {
	if err := f.before(0); err != nil {
		return err
	}
	return f.file.Sync()
}

func hooked(open func(string) (file, error), before func(int) error) func(string) (file, error) {
	return func(path string) (file, error) {
		f, err := open(path)
		return hookedFile{f, before}, err
	}
}

func TestCreateAndOpen(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new folder", "data")
	_, err := Open(dir)
	wantError(t, err, ErrNoStore)

	leftover := filepath.Join(dir, newLogDirPrefix+"1")
	must(t, os.MkdirAll(leftover, 0o700))
	_, err = Open(dir)
	wantError(t, err, ErrNoStore)

	must(t, Create(dir, testIdentity))
	wantError(t, Create(dir, []byte("another")), fs.ErrExist)
	s := openStore(t, dir, defaultConfig())
	must(t, model{}.compare(s))
	_, err = os.Stat(leftover)
	wantError(t, err, fs.ErrNotExist)
	_, err = Open(dir)
	wantError(t, err, ErrInUse)

	must(t, s.Close())
	must(t, s.Close())
	wantError(t, s.StoreLog(entry(1, 1, 1)), errClosed)
	must(t, s.Err())
}

func TestOneOfRacingCreatesWins(t *testing.T) {
	dir := t.TempDir()
	winners := make(chan []byte, 4)
	var wg sync.WaitGroup
	for i := range byte(4) {
		wg.Go(func() {
			if create(dir, []byte{i}, smallConfig()) == nil {
				winners <- []byte{i}
			}
		})
	}
	wg.Wait()
	if len(winners) != 1 || !bytes.Equal(<-winners, openStore(t, dir, smallConfig()).Identity()) {
		t.Fatal("the store is not that of a single winner")
	}
}

func TestBadCallsChangeNothing(t *testing.T) {
	s, _ := newStore(t, smallConfig())
	m := model{}.grow(t, s, 5, 10)
	for name, err := range map[string]error{
		"gap":             s.StoreLog(entry(7, 9, 1)),
		"overwrite":       s.StoreLog(entry(5, 9, 1)),
		"gap in a batch":  s.StoreLogs([]*raft.Log{entry(6, 9, 1), entry(8, 9, 1)}),
		"too large":       s.StoreLogs([]*raft.Log{entry(6, 9, 1), entry(7, 9, MaxEntryBytes+1)}),
		"large value":     s.Set([]byte("CurrentTerm"), make([]byte, 1<<20)),
		"middle deletion": s.DeleteRange(2, 4),
	} {
		if err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	must(t, m.grow(t, s, 1, 10).compare(s))
}

func TestLargestEntries(t *testing.T) {
	s, dir := newStore(t, defaultConfig())
	m := model{}.do(t, s, func(m model) operation { return m.appending(2, MaxEntryBytes, MaxEntryBytes, 10, MaxEntryBytes) })
	must(t, m.compare(s))
	_, err := recovered(t, t.TempDir(), crashImage(t, s, dir), []model{m})
	must(t, err)
}

func TestEntriesAreCopied(t *testing.T) {
	s, _ := newStore(t, smallConfig())
	l := &raft.Log{Index: 1, Data: []byte("before")}
	must(t, s.StoreLog(l))
	copy(l.Data, "reused")
	must(t, s.GetLog(1, l))
	if string(l.Data) != "before" {
		t.Fatalf("got %q", l.Data)
	}
}

func TestVoteIsOneChange(t *testing.T) {
	s, dir := newStore(t, smallConfig())
	m := model{}.do(t, s, func(m model) operation { return m.setting(voteTermKey, voteCandidateKey) })
	must(t, s.SetUint64([]byte(voteTermKey), 8))
	m = m.grow(t, s, 8, 10)
	must(t, m.compare(s))
	must(t, s.Close())
	s = openStore(t, dir, smallConfig())
	for key, want := range map[string]uint64{voteTermKey: 1, "never set": 0} {
		if got, err := s.GetUint64([]byte(key)); got != want || err != nil {
			t.Errorf("%s is %d, %v; want %d", key, got, err, want)
		}
	}
}

func TestBatchIsOneWriteAndOneSync(t *testing.T) {
	var calls []int
	cfg := smallConfig()
	cfg.openJournal = hooked(openDirect, func(n int) error { calls = append(calls, n); return nil })
	s, _ := newStore(t, cfg)
	must(t, model{}.appending(1, 2000, 2000, 2000).run(s))
	if got := fmt.Sprint(calls); got != "[8192 0]" {
		t.Fatalf("writes and syncs: %s", got)
	}
}

func TestFullDiskLosesNothing(t *testing.T) {
	for _, where := range []string{"journal", "database"} {
		t.Run(where, func(t *testing.T) {
			var full atomic.Bool
			space := func() error {
				if full.Load() {
					return syscall.ENOSPC
				}
				return nil
			}
			cfg := smallConfig()
			cfg.beforeCommit = space
			if where == "journal" {
				cfg.openJournal = hooked(openDirect, func(int) error { return space() })
			}
			s, dir := newStore(t, cfg)
			m := model{}.grow(t, s, 9, 500)
			full.Store(true)
			for op := m.appending(10, 500); op.run(s) == nil; op = m.appending(m.bounds().last+1, 500) {
				if m = op.after; len(m.logs) > 30 {
					t.Fatal("the store takes more than its journal holds")
				}
			}
			<-s.Failed()
			must(t, m.compare(s))
			full.Store(false)
			wantError(t, s.SetUint64([]byte("CurrentTerm"), 1), syscall.ENOSPC)
			wantError(t, s.Close(), syscall.ENOSPC)

			full.Store(true)
			_, err := open(dir, cfg)
			wantError(t, err, syscall.ENOSPC)
			full.Store(false)
			s = openStore(t, dir, cfg)
			must(t, m.grow(t, s, 9, 500).compare(s))
		})
	}
}

func TestStalledWriteShowsAndBlocksNoReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := smallConfig()
		cfg.openJournal = hooked(openDirect, func(int) error { time.Sleep(time.Minute); return nil })
		s, _ := newStore(t, cfg)
		m := model{}.grow(t, s, 1, 10)
		done := make(chan error)
		go func() { done <- s.StoreLog(entry(2, 9, 10)) }()
		time.Sleep(90 * time.Second)
		if got := s.WriteStalledFor(); got != 90*time.Second {
			t.Errorf("stalled for %v", got)
		}
		must(t, m.compare(s))
		must(t, <-done)
		if got := s.WriteStalledFor(); got != 0 {
			t.Errorf("stalled for %v while idle", got)
		}
	})
}

func TestDiskAndMemoryLevelOff(t *testing.T) {
	cfg := smallConfig()
	s, dir := newStore(t, cfg)
	sizes := make([]int, 50)
	for i := range sizes {
		sizes[i] = 10 * i
	}
	for round := range uint64(300) { // 4 MB in all, of which 150 kB at most are live
		must(t, model{}.appending(round*50+1, sizes...).run(s))
		if round%10 == 9 {
			must(t, s.DeleteRange(0, round*50))
		}
		s.mu.RLock()
		held := s.memory.recentBytes
		s.mu.RUnlock()
		if held > 2*cfg.halfBytes+cfg.cacheBytes {
			t.Fatalf("%d bytes in memory", held)
		}
	}
	must(t, s.Close())
	if size := len(readFile(t, dir, databaseName)); size > 1<<20 {
		t.Fatalf("the database has %d bytes", size)
	}
}

func TestReadersRaceAppendsAndDeletions(t *testing.T) {
	s, _ := newStore(t, smallConfig())
	var stop atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		for !stop.Load() {
			first, _ := s.FirstIndex()
			var got raft.Log
			if err := s.GetLog(first, &got); !errors.Is(err, raft.ErrLogNotFound) &&
				(err != nil || !bytes.Equal(got.Data, entry(first, got.Term, 700).Data)) {
				t.Errorf("entry %d is wrong: %v", first, err)
				return
			}
		}
	})
	defer wg.Wait()
	defer stop.Store(true)
	m := model{}.grow(t, s, 20, 700)
	for range 60 {
		m = m.grow(t, s, 3, 700)
		m = m.do(t, s, func(m model) operation { return m.deleting(0, m.bounds().first+1) })
		m = m.do(t, s, func(m model) operation { return m.deleting(m.bounds().last, m.bounds().last) })
	}
	must(t, m.compare(s))
	must(t, s.Err())
}

// BenchmarkStoreLogs includes the moves into bbolt and compaction of the log.
func BenchmarkStoreLogs(b *testing.B) {
	for _, c := range []struct{ entries, sizeBytes int }{{1, 100}, {64, 100}, {1, 1 << 20}} {
		b.Run(fmt.Sprintf("%dx%dB", c.entries, c.sizeBytes), func(b *testing.B) {
			s, _ := newStore(b, defaultConfig())
			logs := make([]*raft.Log, c.entries)
			for i := range logs {
				logs[i] = &raft.Log{Term: 1, Data: make([]byte, c.sizeBytes)}
			}
			keep := uint64(32 << 20 / (c.sizeBytes + 200) / c.entries * c.entries)
			b.ReportAllocs()
			b.SetBytes(int64(c.entries * c.sizeBytes))
			var index uint64
			for b.Loop() {
				for _, l := range logs {
					index++
					l.Index = index
				}
				must(b, s.StoreLogs(logs))
				if index%keep == 0 {
					must(b, s.DeleteRange(0, index-keep))
				}
			}
		})
	}
}
