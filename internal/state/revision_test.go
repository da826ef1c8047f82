package state

import (
	"maps"
	"testing"

	"pgregory.net/rapid"

	"chubby/internal/wire"
)

func TestRevisionRisesExactlyWithChangesAndGuardsTransactions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, path := New(), drawPath(t)
		contents := func() map[string][3]uint64 {
			if n := m.find(path).node; n != nil {
				return walk(n, path)
			}
			return nil
		}
		highest := m.revisionAt(path)
		for range 80 {
			c, before, was := drawCommand(t, m), contents(), m.revisionAt(path)
			related := false
			for _, change := range apply(m, c).Changes {
				related = related || change.Kind != wire.Event_LOCK && (wire.Within(change.Path, path) || wire.Within(path, change.Path))
			}
			switch now := m.revisionAt(path); {
			case (now == 0) != (contents() == nil):
				t.Fatalf("%v is at revision %d", contents(), now)
			case now == was && !maps.Equal(before, contents()):
				t.Fatalf("%v left the revision at %d", c, now)
			case now != was && now != 0 && (now <= highest || !related):
				t.Fatalf("%v took the revision from %d to %d, after %d", c, was, now, highest)
			default:
				highest = max(highest, now)
			}
			twin, want := restore(t, peek(t, m)), wire.Code_CONFLICT
			if was == m.revisionAt(path) {
				want = wire.Code_OK
			}
			checker := &client{m: twin, id: apply(twin, openCommand(&wire.OpenSession{Admin: true})).Opened[0]}
			wantCode(t, checker.call(editCommand(writeStep("/other", nil), &wire.Step{Path: path, IfRevision: &was})), want)
		}
	})
}

func TestStatSaysWhoChangedANodeAndWhen(t *testing.T) {
	s := newStory(t, wire.CellVersion1)
	s.run([]string{"open", "a"})
	s.run([]string{"open", "b"})
	s.clock = 1000
	s.run([]string{"a", "write", "/d/old", ";", "write", "/d/rewritten", ";", "create", "/d/e", "ephemeral"})
	raise(s.m)
	revision := s.m.revisionAt("/d/old")
	s.clock = 2000
	s.run([]string{"b", "write", "/d/rewritten", ";", "write", "/new/f"})

	m := restore(t, encode(t, s.m.Backup(wire.NewestCellVersion)))
	for path, want := range map[string]*wire.Stat{
		"/d/old": {}, "/d": {}, "/d/e": {Owner: s.ids["a"]},
		"/d/rewritten": {ModifiedUnixMs: 2000, ModifiedBy: "b"}, "/new": {ModifiedUnixMs: 2000, ModifiedBy: "b"},
	} {
		if got := m.find(path).node.stat(); got.ModifiedUnixMs != want.ModifiedUnixMs || got.ModifiedBy != want.ModifiedBy || got.Owner != want.Owner {
			t.Errorf("%s has %v, want %v", path, got, want)
		}
	}
	if m.Reincarnate(founder, 5000); revision == 0 || m.revisionAt("/d/old") < 5000 {
		t.Errorf("a file from version 1 had revision %d, and has %d after a restore", revision, m.revisionAt("/d/old"))
	}
}
