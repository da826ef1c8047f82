package raftstore

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"pgregory.net/rapid"
)

// TestMain seeds the property test; -rapid.seed chooses another run.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

var testIdentity = []byte("member 7 of cell 42")

// smallConfig makes a few changes enough to switch halves, evict entries and trim in chunks.
func smallConfig() config {
	cfg := defaultConfig()
	cfg.halfBytes, cfg.cacheBytes, cfg.trimEntries = 6*blockBytes, 2000, 3
	return cfg
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t rapid.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func newStore(t testing.TB, cfg config) (*Store, string) {
	t.Helper()
	dir := t.TempDir()
	must(t, create(dir, testIdentity, cfg))
	return openStore(t, dir, cfg), dir
}

func openStore(t testing.TB, dir string, cfg config) *Store {
	t.Helper()
	s, err := open(dir, cfg)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func readFile(t testing.TB, dir, name string) []byte {
	t.Helper()
	b, err := os.ReadFile(filepath.Join(dir, name))
	must(t, err)
	return b
}

// overwrite changes a file in place, which also works while it is mapped.
func overwrite(t testing.TB, dir, name string, offset int, b []byte) {
	t.Helper()
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	must(t, err)
	_, err = f.WriteAt(b, int64(offset))
	must(t, errors.Join(err, f.Close()))
}

// waitForMover returns once every half handed over is in the database.
func waitForMover(s *Store) { s.moverIdle <- <-s.moverIdle }

func entry(index, term uint64, sizeBytes int) *raft.Log {
	l := &raft.Log{Index: index, Term: term, Type: raft.LogType(index % 6)}
	if sizeBytes > 0 {
		l.Data = make([]byte, sizeBytes)
		var seed [32]byte
		order.PutUint64(seed[:], index<<24^term)
		_, _ = rand.NewChaCha8(seed).Read(l.Data)
	}
	if index%3 == 1 {
		l.Extensions, l.AppendedAt = []byte("extension"), time.Unix(1e9, int64(index))
	}
	return l
}

// A model is what a store should hold. Its methods return changed copies.
type model struct {
	logs   []*raft.Log
	values values
	term   uint64 // differs between appends, so that an entry never equals the one it replaces
}

func (m model) bounds() bounds {
	if len(m.logs) == 0 {
		return bounds{}
	}
	return bounds{m.logs[0].Index, m.logs[len(m.logs)-1].Index}
}

// An operation is one call, or the two of a vote, with the state that it leads to.
type operation struct {
	run   func(*Store) error
	after model
}

func (m model) appending(first uint64, sizes ...int) operation {
	m.term++
	var logs []*raft.Log
	for i, size := range sizes {
		logs = append(logs, entry(first+uint64(i), m.term, size))
	}
	m.logs = slices.Concat(m.logs, logs)
	return operation{func(s *Store) error { return s.StoreLogs(logs) }, m}
}

func (m model) deleting(low, high uint64) operation {
	m.logs = slices.DeleteFunc(slices.Clone(m.logs), func(l *raft.Log) bool { return low <= l.Index && l.Index <= high })
	return operation{func(s *Store) error { return s.DeleteRange(low, high) }, m}
}

func (m model) setting(keys ...string) operation {
	m.term++
	v := values{}
	maps.Copy(v, m.values)
	for _, key := range keys {
		v[key] = order.AppendUint64(nil, m.term)
	}
	m.values = v
	return operation{func(s *Store) (err error) {
		for _, key := range keys {
			err = errors.Join(err, s.SetUint64([]byte(key), m.term))
		}
		return err
	}, m}
}

// next chooses an operation with pick, which returns a number below its argument.
func (m model) next(pick func(int) int, maxBatch int) operation {
	b := m.bounds()
	switch pick(12) {
	case 0:
		return m.deleting(uint64(pick(int(b.first)+1)), b.first+uint64(pick(len(m.logs)+1)))
	case 1:
		return m.deleting(b.last-uint64(pick(len(m.logs)+1)), b.last+uint64(pick(3)))
	case 2:
		return m.setting("CurrentTerm")
	case 3:
		return m.setting(voteTermKey, voteCandidateKey)
	}
	sizes := make([]int, 1+pick(maxBatch))
	for i := range sizes {
		sizes[i] = pick([]int{1, 100, 100, 5000}[pick(4)])
	}
	if b.empty() {
		b.last = uint64(pick(20))
	}
	return m.appending(b.last+1, sizes...)
}

func (m model) do(t rapid.TB, s *Store, op func(model) operation) model {
	t.Helper()
	o := op(m)
	must(t, o.run(s))
	return o.after
}

// grow appends count entries, each in a frame of its own.
func (m model) grow(t rapid.TB, s *Store, count, sizeBytes int) model {
	t.Helper()
	for range count {
		m = m.do(t, s, func(m model) operation { return m.appending(m.bounds().last+1, sizeBytes) })
	}
	return m
}

// compare returns the first difference between m and s.
func (m model) compare(s *Store) error {
	first, _ := s.FirstIndex()
	last, _ := s.LastIndex()
	if got := (bounds{first, last}); got != m.bounds() {
		return fmt.Errorf("log holds %v, want %v", got, m.bounds())
	}
	var got raft.Log
	for _, want := range m.logs {
		if err := s.GetLog(want.Index, &got); err != nil {
			return err
		} else if !reflect.DeepEqual(&got, want) {
			return fmt.Errorf("entry %d differs: term %d, want %d", want.Index, got.Term, want.Term)
		}
	}
	for _, index := range []uint64{0, first - 1, last + 1} {
		if err := s.GetLog(index, &got); err != raft.ErrLogNotFound { //nolint:errorlint // Raft compares with ==
			return fmt.Errorf("entry %d exists or gives another error: %w", index, err)
		}
	}
	for _, key := range []string{"CurrentTerm", voteTermKey, voteCandidateKey} {
		if got, err := s.Get([]byte(key)); err != nil || !reflect.DeepEqual(got, m.values[key]) {
			return errors.Join(err, fmt.Errorf("%s is %v, want %v", key, got, m.values[key]))
		}
	}
	if !bytes.Equal(s.Identity(), testIdentity) {
		return fmt.Errorf("identity is %q", s.Identity())
	}
	return nil
}

func TestStoreFollowsModel(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		must(t, err)
		must(t, create(dir, testIdentity, smallConfig()))
		s, err := open(dir, smallConfig())
		must(t, err)
		pick := func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "pick") }
		var m model
		for range 30 {
			if pick(15) == 7 {
				must(t, s.Close())
				s, err = open(dir, smallConfig())
				must(t, err)
			}
			m = m.do(t, s, func(m model) operation { return m.next(pick, 40) })
			must(t, m.compare(s))
		}
		must(t, s.Close())
	})
}
