package history

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"chubby/internal/wire"
)

func find(l *Log, path string, filter *wire.HistoryFilter, beyond uint64) (found []*wire.HistoryRecord) {
	search := l.Search(path, filter, beyond)
	for r, matches := search.Next(); r != nil; r, matches = search.Next() {
		if matches {
			found = append(found, r)
		}
	}
	return found
}

func saved(l *Log) (parts []any) {
	l.Save(func(n uint64) { parts = append(parts, n) }, func(b []byte) { parts = append(parts, slices.Clone(b)) })
	return parts
}

func reload(t interface{ Fatal(...any) }, l *Log) *Log {
	parts := saved(l)
	next := func() (part any) {
		part, parts = parts[0], parts[1:]
		return part
	}
	loaded, ok := Load(func(uint64) uint64 { return next().(uint64) }, func(uint64) []byte { return next().([]byte) })
	if !ok || len(parts) > 0 {
		t.Fatal("a history that was saved does not load")
	}
	return &loaded
}

func TestFloodDisplacesOnlyItself(t *testing.T) {
	for name, flood := range map[string]func(i int) Record{
		"a busy lock of the same principal":  func(int) Record { return Record{Principal: "quiet", Path: "/team/busy"} },
		"another principal in the same area": func(int) Record { return Record{Principal: "loud", Path: "/team/lock"} },
		"one principal all over the tree":    func(i int) Record { return Record{Principal: "loud", Path: fmt.Sprint("/", i)} },
		"a fleet of hosts":                   func(i int) Record { return Record{Principal: fmt.Sprint("app@", i%300), Path: "/fleet"} },
		"long paths":                         func(int) Record { return Record{Principal: "loud", Path: strings.Repeat("/long", 100)} },
	} {
		t.Run(name, func(t *testing.T) {
			var l Log
			l.Add(CellActs, &Record{Principal: "loud", Action: "act"})
			for range 100 {
				l.Add(Holds, &Record{Principal: "quiet", Path: "/team/lock", Action: "kept"})
			}
			for i := range 300_000 {
				l.Add(Holds, new(flood(i)))
			}
			if kept := find(&l, "/", &wire.HistoryFilter{Actions: []string{"act", "kept"}}, 0); len(kept) != 101 {
				t.Errorf("%d of the 101 quiet records are left", len(kept))
			}
			if l.Search("/", nil, 0).Dropped.Number == 0 || l.classes[Holds].bytes > budgetBytes[Holds] {
				t.Errorf("nothing was dropped, or too little: %d bytes", l.Bytes())
			}
			if dropped := l.Search("/team/lock", &wire.HistoryFilter{Principal: "quiet"}, 0).Dropped; dropped != (Horizon{}) {
				t.Errorf("the quiet records are said to be incomplete: %v", dropped)
			}
		})
	}
}

func TestStaleSharesGoBeforeABusyOne(t *testing.T) {
	var l Log
	for i := range 10_000 {
		l.Add(Closes, &Record{Principal: fmt.Sprint("gone@", i)})
	}
	for range 10_000 {
		l.Add(Closes, &Record{Principal: "here", UnixMs: staleMs + 1})
	}
	if n := len(find(&l, "/", &wire.HistoryFilter{Principal: "here"}, 0)); n != 10_000 || l.Bytes() > budgetBytes[Closes] {
		t.Errorf("%d recent records are left, in %d bytes", n, l.Bytes())
	}
}

func TestLoadedHistoryDropsTheSameRecords(t *testing.T) {
	add := func(l *Log, from, to int) {
		for i := from; i < to; i++ {
			l.Add(Closes, &Record{UnixMs: int64(i) * 50_000, Principal: fmt.Sprint(i * i % 701), Path: fmt.Sprint("/", i%23), Detail: strings.Repeat("x", i%1500)})
		}
	}
	var l Log
	for i := 0; i < 80_000; i += 20_000 {
		twin, captured, before := reload(t, &l), l.Capture(), saved(&l)
		add(&l, i, i+20_000)
		if add(twin, i, i+20_000); !reflect.DeepEqual(saved(&l), saved(twin)) || l.Bytes() != twin.Bytes() {
			t.Fatalf("after %d records, a history that was loaded has gone another way", i)
		}
		if !reflect.DeepEqual(saved(&captured), before) {
			t.Fatal("a captured history has changed")
		}
	}
}

func TestSearchAgreesWithAList(t *testing.T) {
	paths, principals := rapid.SampledFrom([]string{"/", "/a", "/a/b", "/a/b/c", "/ab", "/d/e/f"}), rapid.SampledFrom([]string{"x@1", "x@2", "y"})
	rapid.Check(t, func(t *rapid.T) {
		var l Log
		path, since, backwards := paths.Draw(t, "asked"), rapid.Int64Range(0, 9).Draw(t, "since"), rapid.Bool().Draw(t, "backwards")
		beyond := rapid.Uint64Range(0, 100).Draw(t, "beyond")
		var want, got []string
		for range rapid.IntRange(0, 100).Draw(t, "records") {
			class := rapid.SampledFrom([]Class{PathActs, Writes}).Draw(t, "class")
			r := Record{UnixMs: rapid.Int64Range(0, 9).Draw(t, "time"), Principal: principals.Draw(t, "by"), Path: paths.Draw(t, "path"), Detail: strings.Repeat("é", 100)}
			l.Add(class, &r)
			inRange := beyond == 0 || backwards && r.Number < beyond || !backwards && r.Number > beyond
			if inRange && r.UnixMs >= since && r.Principal != "y" && (wire.Within(r.Path, path) || class == PathActs && wire.Within(path, r.Path)) {
				want = append(want, fmt.Sprint(r.Number, r.UnixMs, r.Principal, r.Path, r.Detail))
			}
		}
		for _, r := range find(reload(t, &l), path, &wire.HistoryFilter{Backwards: backwards, SinceUnixMs: since, Principal: "x@*"}, beyond) {
			got = append(got, fmt.Sprint(r.Number, r.UnixMs, r.Principal, r.Path, r.Detail))
		}
		if backwards {
			slices.Reverse(want)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("found %.30q, want %.30q", got, want)
		}
	})
}

func TestLargestRecordIsCutAndLoads(t *testing.T) {
	var l Log
	long := strings.Repeat("é", 10_000)
	l.Add(PathActs, &Record{Action: long, Principal: long, Host: long, Path: "/" + long, Detail: long, Session: 1<<64 - 1})
	if r := find(reload(t, &l), "/", nil, 0)[0]; len(r.Detail) > maxDetailBytes || !strings.HasSuffix(r.Detail, "é...") || r.Session != 1<<64-1 {
		t.Errorf("got %.200v", r)
	}
}

func BenchmarkAdd(b *testing.B) {
	var l Log
	for b.Loop() {
		l.Add(Writes, &Record{UnixMs: 1 << 40, Action: "written", Principal: "app@ash", Host: "ash", PID: 4242, Session: 77, Path: "/app/db/config", Generation: l.newest})
	}
}
