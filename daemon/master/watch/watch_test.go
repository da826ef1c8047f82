package watch

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"chubby/internal/state"
	"chubby/internal/wire"
)

// reader may read all, and counts how often it is asked.
type reader struct{ asked *int }

func (r reader) MayRead(*state.ACL) bool { *r.asked++; return true }

var open = state.New().ACLAt("/")

func TestTableFindsJustTheWatchesThatCoverAChange(t *testing.T) {
	random, deep := rand.New(rand.NewPCG(1, 1)), strings.Repeat("/d", wire.MaxPathDepth-1)
	paths := []string{"/", "/a", "/a/b", "/a/b/c", "/ab", "/a-", deep, deep + "/x", deep + "/x/y", deep + "/x/z", deep + "/x/y/z"}
	var table Table[reader]
	var watches []*Watch[reader]
	for _, path := range paths {
		for _, recursive := range []bool{false, true} {
			watches = append(watches, &Watch[reader]{Subscriber: reader{new(int)}, Path: path, Recursive: recursive})
			table.Add(watches[len(watches)-1])
		}
	}
	for range 2000 {
		changes := make([]Change, 1+random.IntN(3))
		for i := range changes {
			kind := []wire.Event_Kind{wire.Event_CHANGED, wire.Event_DELETED, wire.Event_RESYNC}[random.IntN(3)]
			changes[i] = Change{Kind: kind, Path: paths[random.IntN(len(paths))], ACL: open}
		}
		told, doubtful := table.Publish(changes)
		for _, w := range watches {
			events := w.Take()
			if slices.Contains(told, w) != (len(events) > 0) {
				t.Fatalf("the watch on %s has %v, and is told: %v", w.Path, events, slices.Contains(told, w))
			}
			for _, c := range changes {
				heard := slices.ContainsFunc(events, func(e Change) bool { return e.Kind == c.Kind && (e.Path == c.Path || c.Kind == wire.Event_RESYNC) })
				if w.covers(&c) && !heard || !w.covers(&c) && heard && c.Kind != wire.Event_RESYNC {
					t.Fatalf("of %v the watch %+v heard %v", changes, w, events)
				}
				if c.Kind == wire.Event_DELETED && wire.Within(w.Path, c.Path) && !slices.Contains(doubtful, w) {
					t.Fatalf("%s is deleted, and the watch on %s is not checked", c.Path, w.Path)
				}
			}
		}
	}
	for _, w := range watches {
		table.Remove(w)
	}
	if len(table.places)+table.sorted.Len() > 0 {
		t.Fatal("the empty table takes space")
	}
}

func TestEntryCostsItsChangesPlusTheWatchesAndNotTheirProduct(t *testing.T) {
	const many = 4000
	var table Table[reader]
	asked := 0
	for range many {
		table.Add(&Watch[reader]{Subscriber: reader{&asked}, Path: "/crowd", Recursive: true})
	}
	bystander := &Watch[reader]{Subscriber: reader{&asked}, Path: "/other"}
	table.Add(bystander)
	changes := slices.Repeat([]Change{{Kind: wire.Event_CHANGED, Path: "/crowd/f", ACL: open}}, many)
	told, _ := table.Publish(append(changes, Change{Kind: wire.Event_CHANGED, Path: "/other", ACL: open}))
	if len(told) != many+1 || asked > entryBudgetBytes/eventBytes+(freeChanges+1)*many {
		t.Fatalf("%d watches were told, after %d offers", len(told), asked)
	}
	for _, w := range told {
		if events := w.Take(); len(events) != 1 || (events[0].Kind == wire.Event_RESYNC) == (w == bystander) {
			t.Fatalf("the watch on %s has %.200v", w.Path, events)
		}
	}
}

func TestDeletesOfOneEntryShareOneBudget(t *testing.T) {
	yielded := 0
	below := func(yield func(state.Change) bool) {
		for i := 0; i < maxExpanded && yield(state.Change{Kind: wire.Event_DELETED, Path: fmt.Sprint("/d/", i), ACL: open}); i++ {
			yielded++
		}
	}
	var h History
	changes := h.Record(1, slices.Repeat([]state.Change{{Kind: wire.Event_DELETED, Path: "/d", ACL: open, Below: below}}, 1000))
	if last := changes[len(changes)-2:]; yielded > maxExpandedBytes/changeBytes || last[0].Kind != wire.Event_RESYNC || last[1].Kind != wire.Event_DELETED {
		t.Fatalf("%d nodes were spelled out, and the last changes are %v", yielded, last)
	}
}

func TestHistoryIsBoundedInBytes(t *testing.T) {
	long := &state.ACL{Acl: &wire.Acl{Read: make([]string, 10000)}}
	var h History
	for index := range uint64(1000) {
		h.Record(index+1, []state.Change{{Kind: wire.Event_CHANGED, Path: "/f", ACL: open, OldACL: long}})
	}
	if kept := int64(len(h.changes)) * long.CostBytes(); kept > 2*maxHistoryBytes {
		t.Fatalf("the history keeps %d bytes of old lists", kept)
	}
	w := &Watch[reader]{Subscriber: reader{new(int)}, Path: "/f"}
	if w.Replay(&h, 1); w.Take()[0].Kind != wire.Event_RESYNC {
		t.Fatal("a watch is not told that changes are forgotten")
	}
}

func TestAWatchUnderAChainOfDeletesIsCheckedOnce(t *testing.T) {
	var table Table[reader]
	var changes []Change
	for depth := 20; depth > 0; depth-- {
		changes = append(changes, Change{Kind: wire.Event_DELETED, Path: strings.Repeat("/d", depth), ACL: open})
	}
	table.Add(&Watch[reader]{Subscriber: reader{new(int)}, Path: changes[0].Path + "/f"})
	if _, doubtful := table.Publish(changes); len(doubtful) != 1 {
		t.Errorf("it is checked %d times", len(doubtful))
	}
}

func TestReturningWatchesLookAtTheirOwnChangesAndNotAtAll(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	path := func() (p string) {
		for range 1 + random.IntN(3) {
			p += "/" + []string{"a", "a-", "a0", "b", "c", "d", "e", "f", "g", "h", "i", "j"}[random.IntN(12)]
		}
		return p
	}
	var h History
	var index uint64
	record := func() {
		c := state.Change{Kind: wire.Event_CHANGED, Path: path(), ACL: open}
		if random.IntN(200) == 0 {
			c = state.Change{Kind: wire.Event_RESYNC, Path: wire.Parent(path())}
		}
		index++
		h.Record(index, []state.Change{c})
	}
	for range wire.MaxRecentChanges*5/4 - 500 { // so that it is trimmed half way
		record()
	}
	const watches = 1000
	looked := 0
	for range watches {
		record()
		w, after := &Watch[reader]{Subscriber: reader{new(int)}, Path: path(), Recursive: random.IntN(2) == 0}, index-random.Uint64N(wire.MaxRecentChanges)
		var want []Change
		for i := range h.changes {
			if c := &h.changes[i]; c.Index > after && w.hears(c) {
				want = append(want, w.eventOf(c))
			}
		}
		missed, _ := w.Missed(&h, after)
		if w.Replay(&h, after); !slices.Equal(missed, want) || !slices.Equal(w.Take(), want) {
			t.Fatalf("the watch %+v has missed %d changes, and is told of %d", w, len(want), len(missed))
		}
		if wire.Depth(w.Path) > 1 {
			looked += len(h.about(w.Path, after))
		}
	}
	if looked > watches*wire.MaxRecentChanges/16 {
		t.Errorf("%d watches looked at %d changes", watches, looked)
	}
}
