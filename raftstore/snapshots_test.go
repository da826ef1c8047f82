package raftstore

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
)

var testServers = raft.Configuration{Servers: []raft.Server{
	{Suffrage: raft.Voter, ID: "a", Address: "first"},
	{Suffrage: raft.Nonvoter, ID: "\xff\x00", Address: "second"},
}}

func startSnapshot(t testing.TB, s *Store, index, term uint64, data []byte) raft.SnapshotSink {
	t.Helper()
	sink, err := s.Snapshots().Create(1, index, term, testServers, 3, nil)
	must(t, err)
	_, _ = sink.Write(data) // Close must report its error
	return sink
}

// saveSnapshot returns the new file's path within the store's folder.
func saveSnapshot(t testing.TB, s *Store, index, term uint64, data []byte) string {
	t.Helper()
	sink := startSnapshot(t, s, index, term, data)
	must(t, sink.Close())
	return filepath.Join(snapshotsDirName, sink.ID())
}

func wantSnapshot(t *testing.T, s *Store, index uint64, data []byte) {
	t.Helper()
	listed, err := s.Snapshots().List()
	if err != nil || len(listed) != 1 {
		t.Fatalf("listed %v, %v", listed, err)
	}
	meta, contents, err := s.Snapshots().Open(listed[0].ID)
	must(t, err)
	got, err := io.ReadAll(contents)
	must(t, errors.Join(err, contents.Close()))
	want := &raft.SnapshotMeta{
		Version: 1, ID: meta.ID, Index: index, Term: 2,
		Configuration: testServers, ConfigurationIndex: 3, Size: int64(len(data)),
	}
	if !reflect.DeepEqual(meta, want) || !reflect.DeepEqual(listed[0], want) || !bytes.Equal(got, data) {
		t.Fatalf("got %+v with %d bytes, want %+v", meta, len(got), want)
	}
}

func wantSnapshotFiles(t *testing.T, dir string, want int) {
	t.Helper()
	if files, err := os.ReadDir(filepath.Join(dir, snapshotsDirName)); err != nil || len(files) != want {
		t.Fatalf("files: %v, %v; want %d", files, err, want)
	}
}

func TestNewestSnapshotIsKept(t *testing.T) {
	s, dir := newStore(t, smallConfig())
	saveSnapshot(t, s, 9, 2, nil)
	wantSnapshot(t, s, 9, nil)
	late := startSnapshot(t, s, 10, 2, []byte("overtaken"))
	saveSnapshot(t, s, 16, 2, []byte("first"))
	wantSnapshotFiles(t, dir, 2)
	if late.Close() == nil {
		t.Error("an overtaken snapshot was accepted, so Raft would take it for the newest")
	}
	wantSnapshotFiles(t, dir, 1)
	wantSnapshot(t, s, 16, []byte("first"))

	must(t, s.Close())
	s = openStore(t, dir, smallConfig())
	wantSnapshotFiles(t, dir, 1)
	saveSnapshot(t, s, 16, 2, []byte("same entry, later"))
	cancelled := startSnapshot(t, s, 20, 2, []byte("cancelled"))
	must(t, cancelled.Cancel())
	wantError(t, cancelled.Close(), errSinkDone)
	wantSnapshot(t, s, 16, []byte("same entry, later"))
	wantSnapshotFiles(t, dir, 1)
}

func TestSnapshotIsSyncedAsItGoes(t *testing.T) {
	unsynced := 0
	cfg := smallConfig()
	cfg.createSnapshot = hooked(cfg.createSnapshot, func(n int) error {
		if unsynced += n; n == 0 {
			unsynced = 0
		} else if unsynced > flushBytes {
			t.Errorf("%d bytes unsynced", unsynced)
		}
		return nil
	})
	s, _ := newStore(t, cfg)
	data := entry(1, 1, 2*flushBytes+5).Data
	saveSnapshot(t, s, 5, 2, data)
	if unsynced > 0 {
		t.Errorf("%d bytes unsynced after Close", unsynced)
	}
	wantSnapshot(t, s, 5, data)
}

// Each write and sync fails in turn, and the folder as it was at that moment is opened too.
func TestInterruptedSnapshotLeavesThePreviousOne(t *testing.T) {
	var dir, crashed string
	countdown := 0
	cfg := smallConfig()
	cfg.createSnapshot = hooked(cfg.createSnapshot, func(int) error {
		if countdown--; countdown != 0 {
			return nil
		}
		crashed = t.TempDir()
		must(t, os.CopyFS(crashed, os.DirFS(dir)))
		return syscall.ENOSPC
	})
	s, dir := newStore(t, cfg)
	saveSnapshot(t, s, 5, 2, []byte("previous"))
	data := make([]byte, flushBytes+1)
	for step := 1; ; step++ {
		countdown = step
		sink := startSnapshot(t, s, 6, 2, data)
		if err := sink.Close(); countdown > 0 {
			must(t, err)
			break
		}
		wantError(t, sink.Close(), syscall.ENOSPC)
		wantSnapshot(t, s, 5, []byte("previous"))
		wantSnapshotFiles(t, dir, 1)
		wantSnapshot(t, openStore(t, crashed, smallConfig()), 5, []byte("previous"))
		wantSnapshotFiles(t, crashed, 1)
	}
	wantSnapshot(t, s, 6, data)
}

func TestDamagedSnapshotIsNeverAStepBack(t *testing.T) {
	s, dir := newStore(t, smallConfig())
	older := saveSnapshot(t, s, 5, 2, []byte("older"))
	olderBytes := readFile(t, dir, older)
	name := saveSnapshot(t, s, 6, 2, []byte("newer"))
	good := readFile(t, dir, name)
	must(t, s.Close())
	must(t, os.WriteFile(filepath.Join(dir, older), olderBytes, 0o600))
	reopen := func(contents []byte) error {
		must(t, os.WriteFile(filepath.Join(dir, name), contents, 0o600))
		_, err := Open(dir)
		return err
	}
	for offset := range good {
		wantError(t, reopen(flipped(good, offset, 1)), ErrDamaged)
		wantError(t, reopen(good[:offset]), ErrDamaged)
	}
	wantError(t, reopen(olderBytes), ErrDamaged)
	wantError(t, reopen(slices.Concat(newerPreamble(snapshotMagic), good[preambleBytes:])), ErrVersion)
	must(t, os.Remove(filepath.Join(dir, name)))
	_, err := Open(dir)
	wantError(t, err, ErrDamaged)

	must(t, os.RemoveAll(filepath.Join(dir, logDirName)))
	_, err = Open(dir)
	wantError(t, err, ErrDamaged)
	wantError(t, Create(dir, nil), fs.ErrExist)
}

func TestSnapshotDamagedWhileOpenIsNotServed(t *testing.T) {
	s, dir := newStore(t, smallConfig())
	name := saveSnapshot(t, s, 5, 2, make([]byte, 1000))
	_, early, err := s.Snapshots().Open(filepath.Base(name))
	must(t, err)
	defer early.Close()
	overwrite(t, dir, name, 500, []byte{1})
	_, _, err = s.Snapshots().Open(filepath.Base(name))
	wantError(t, err, ErrDamaged)
	wantError(t, s.Err(), ErrDamaged)
	_, err = io.ReadFull(early, make([]byte, 1000))
	wantError(t, err, ErrDamaged)
}

func TestOpenDropsALogThatTheSnapshotSupersedes(t *testing.T) {
	for name, c := range map[string]struct {
		index, term uint64
		kept        bool
	}{
		"log agrees":                   {6, 1, true},
		"log ends at the snapshot":     {7, 1, true},
		"log starts right after it":    {4, 1, true},
		"log ends before the snapshot": {8, 2, false},
		"log contradicts it":           {6, 2, false},
	} {
		t.Run(name, func(t *testing.T) {
			s, dir := newStore(t, smallConfig())
			m := model{}.do(t, s, func(m model) operation { return m.appending(5, 10, 10, 10) })
			saveSnapshot(t, s, c.index, c.term, nil)
			must(t, s.Close())
			if !c.kept {
				m = model{}
			}
			must(t, m.compare(openStore(t, dir, smallConfig())))
		})
	}
}
