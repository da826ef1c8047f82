package state

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"chubby/internal/wire"
)

func readSample(f *testing.F) []byte {
	stored, err := os.ReadFile(storedSample)
	if err != nil {
		f.Fatal(err)
	}
	return stored
}

// FuzzCommands applies any batch, and asks any query, of a machine that has some of everything.
func FuzzCommands(f *testing.F) {
	stored := readSample(f)
	for _, c := range append(chores(restore(f, stored).Outstanding()),
		editCommand(writeStep("/d//x/", []byte("x")), &wire.Step{Kind: wire.Step_DELETE, Path: "/d", Recursive: true}),
		acquireCommand(&wire.Acquire{Path: "/s", Shared: true, Limit: 3}), releaseCommand(2),
		&wire.Command{Op: &wire.Command_RemoveMember{RemoveMember: &wire.Revoke{Name: "two"}}},
	) {
		for _, session := range []uint64{0, 2, 3} {
			c.Session, c.Seq, c.Acks = session, 7, []uint64{1}
			f.Add(marshal(&wire.Batch{Version: uint32(session), Commands: []*wire.Command{c, c}}), marshal(&wire.Query{Id: 1, Kind: wire.Query_LOCKS, Path: "/"}))
		}
	}
	f.Fuzz(func(t *testing.T, batch, query []byte) {
		b, q := &wire.Batch{}, &wire.Query{}
		if b.UnmarshalVT(batch) != nil || q.UnmarshalVT(query) != nil {
			return
		}
		m := restore(t, stored)
		m.raiseVersion(b.Version)
		m.Apply(99, b.Term, b)
		if a := m.Query(2, q); a.Id != q.Id {
			t.Fatalf("query %d got answer %d", q.Id, a.Id)
		}
		audit(t, m)
	})
}

// FuzzSnapshot gives any contents good checksums, so as to reach the checks behind them.
func FuzzSnapshot(f *testing.F) {
	for version, stored := range [][]byte{readSample(f), peek(f, backlogged(f))} {
		f.Add(stored[len(snapshotMagic)+3*wordBytes:len(stored)-3*wordBytes], uint8(version))
	}
	f.Fuzz(func(t *testing.T, contents []byte, version uint8) {
		var b bytes.Buffer
		(&encoder{blockWriter: newBlockWriter(&b, uint32(version%wire.NewestCellVersion+1)), pending: bytes.Clone(contents)}).close()
		m, err := Restore(&b)
		if err != nil {
			if !errors.Is(err, ErrDamaged) {
				t.Fatalf("the error does not name damage: %v", err)
			}
			return
		}
		apply(m, chores(m.Outstanding())...)
		for _, id := range m.sessionLog.Keys() {
			m.Query(id, &wire.Query{Kind: wire.Query_LOCKS, Path: "/"})
			apply(m, &wire.Command{Op: &wire.Command_EndSession{EndSession: &wire.EndSession{Session: id}}})
		}
		m.Reincarnate(founder, 0)
		if stats := m.Stats(); stats.Sessions+stats.Locks > 0 || m.ephemerals.Len() > 0 {
			t.Fatalf("a new incarnation has %+v", stats)
		}
	})
}
