package raftstore

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// losses are the ways to lose a file that show in its path. Each takes the store's folder and the file.
var losses = map[string]func(t *testing.T, dir, name string){
	"deleted":        func(t *testing.T, dir, name string) { must(t, os.Remove(filepath.Join(dir, name))) },
	"emptied":        func(t *testing.T, dir, name string) { must(t, os.Truncate(filepath.Join(dir, name), 0)) },
	"folder deleted": func(t *testing.T, dir, _ string) { must(t, os.RemoveAll(dir)) },
	"folder moved":   func(t *testing.T, dir, _ string) { must(t, os.Rename(dir, filepath.Join(t.TempDir(), "moved"))) },
	"folder swapped for a copy": func(t *testing.T, dir, _ string) {
		aside := filepath.Join(t.TempDir(), "aside")
		must(t, os.Rename(dir, aside))
		must(t, os.CopyFS(dir, os.DirFS(aside)))
	},
}

func TestLostFileFailsTheStore(t *testing.T) {
	moments := map[string]func(*Store, model) error{
		"the next write": func(s *Store, m model) error { return m.appending(m.bounds().last+1, 10).run(s) },
		"the next vote":  func(s *Store, m model) error { return m.setting(voteTermKey, voteCandidateKey).run(s) },
		"closing":        func(s *Store, _ model) error { return s.Close() },
		"idling":         func(s *Store, _ model) error { time.Sleep(2 * time.Second); return s.Err() },
	}
	for how, lose := range losses {
		for _, file := range []string{journalName, databaseName, snapshotsDirName} {
			for moment, notice := range moments {
				if strings.HasPrefix(how, "folder") && file != journalName {
					continue
				}
				t.Run(filepath.Base(file)+" "+how+" before "+moment, func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						s, dir := newStore(t, smallConfig())
						m, name := model{}.grow(t, s, 2, 10), file
						if snapshot := saveSnapshot(t, s, 1, 1, []byte("state")); file == snapshotsDirName {
							name = snapshot
						}
						lose(t, dir, name)
						err := notice(s, m)
						if wantError(t, err, ErrLost); !strings.Contains(err.Error(), filepath.Join(dir, name)) {
							t.Errorf("%q does not name %s", err, name)
						}
						<-s.Failed()
					})
				})
			}
		}
	}
}

func TestOlderCopyWrittenOverAFileIsNoticed(t *testing.T) {
	for name, c := range map[string]struct {
		file                 string
		since, pause, writes int // entries since the copy, seconds until it is put back, entries after that
	}{
		"journal, idle":                   {journalName, 1, 3, 0},
		"journal, written on":             {journalName, 1, 3, 2},
		"journal, just written":           {journalName, 2, 0, 1},
		"database, idle":                  {databaseName, 7, 3, 0},
		"database, moved into afterwards": {databaseName, 7, 3, 14},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, dir := newStore(t, smallConfig())
				m := model{}.grow(t, s, 1, 10)
				older := readFile(t, dir, c.file)
				time.Sleep(1500 * time.Millisecond)
				m = m.grow(t, s, c.since, 10)
				time.Sleep(time.Duration(c.pause) * time.Second)
				must(t, s.Err())
				must(t, os.WriteFile(filepath.Join(dir, c.file), older, 0o600))
				for i := range uint64(c.writes) {
					_ = s.StoreLog(entry(m.bounds().last+1+i, 9, 10)) // it may have noticed already
				}
				time.Sleep(time.Second)
				wantError(t, s.Err(), ErrLost)
			})
		})
	}
}

func TestBusyStoreIsNeverTakenForLost(t *testing.T) {
	cfg := smallConfig()
	cfg.checkEvery = 0
	s, dir := newStore(t, cfg)
	for index := uint64(1); index <= 600; index++ {
		must(t, s.StoreLog(entry(index, 1, int(index%4)*3000)))
		if index%10 == 0 {
			saveSnapshot(t, s, index, 1, make([]byte, 1000-index))
			must(t, os.Chtimes(filepath.Join(dir, journalName), time.Time{}, time.Unix(1, 0))) // as a backup program may
		}
	}
	must(t, s.Close())
}

// BenchmarkCheckPaths is what each sync spends on looking for lost files.
func BenchmarkCheckPaths(b *testing.B) {
	s, _ := newStore(b, defaultConfig())
	saveSnapshot(b, s, 1, 1, nil)
	for b.Loop() {
		must(b, s.checkPaths())
	}
}
