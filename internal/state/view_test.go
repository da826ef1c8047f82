package state

import (
	"fmt"
	"maps"
	"testing"

	"pgregory.net/rapid"

	"chubby/internal/subtree"
	"chubby/internal/wire"
)

// receiver is one end of a feed, with the states that its sender has had.
type receiver struct {
	feed   subtree.Feed
	copy   *subtree.Copy
	states map[uint64]map[string]string // what it may read, by revision
}

func newReceiver(root string, withLists bool, mayRead func([]string) bool) *receiver {
	return &receiver{copy: subtree.NewCopy(root), states: map[uint64]map[string]string{}, feed: subtree.Feed{
		WithLists: withLists, Pins: &subtree.Pins{}, MayRead: func(readers *wire.Principals) bool { return mayRead(readers.Names) },
	}}
}

func contentsOf(s subtree.Source, mayRead func(*wire.Principals) bool) map[string]string {
	all := map[string]string{}
	s.Scan("", func(n subtree.Node) bool {
		if mayRead == nil || mayRead(n.Readers) {
			all[n.Path] = fmt.Sprint(n.Stat, string(n.Data))
		}
		return true
	})
	return all
}

// takePage moves one page, and checks the copy if that was an update's last.
func (r *receiver) takePage(t *rapid.T, from subtree.Source, journal *subtree.Journal) (diffs []subtree.Diff) {
	if !r.feed.Due(from.Revision()) {
		return nil
	}
	answer := r.feed.Next(from, pick(t, 0, 40, 1000), journal)
	diffs, done, err := r.copy.Take(answer)
	if err != nil {
		t.Fatal(err)
	}
	got, revision := contentsOf(r.copy.Tree, nil), r.copy.Tree.Revision()
	if want, existed := r.states[revision]; done && (!existed || !maps.Equal(got, want)) {
		t.Fatalf("at revision %d the copy is %v, and should be %v", revision, got, want)
	}
	return diffs
}

// A relay follows the machine, and a client follows either of them, each at a pace of its own.
func TestFollowersHaveOnlyStatesThatExisted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, root := New(), pick(t, "/", "/a", "/a/b")
		admin := &client{m: m, id: apply(m, openCommand(&wire.OpenSession{Admin: true})).Opened[0]}
		relay := newReceiver(root, true, func(list []string) bool { return wire.Admits(list, "a") || wire.Admits(list, "b") })
		end := newReceiver(root, false, func(list []string) bool { return wire.Admits(list, "a") })
		var relayed subtree.Journal
		direct := false
		advance := func() {
			for _, d := range relay.takePage(t, m.View(root), m.Journal()) {
				d.Record(&relayed, relay.copy.Tree.Revision())
			}
			relayed.Settle(relay.copy.Tree)
		}
		for i := range 400 {
			view := m.View(root)
			for _, r := range []*receiver{relay, end} {
				r.states[0], r.states[view.Revision()] = map[string]string{}, contentsOf(view, r.feed.MayRead)
			}
			switch event := rapid.IntRange(0, 12).Draw(t, "event"); {
			case event < 3 && i < 200:
				admin.call(editCommand(rapid.SliceOfN(rapid.Custom(func(t *rapid.T) *wire.Step { return drawStep(t, m) }), 1, 3).Draw(t, "steps")...))
			case event == 12 && i < 200: // the client reconnects
				end.feed.Close()
				direct = !direct
			case i >= 200 && i%2 == 0, i < 200 && event < 7:
				advance()
			case direct:
				end.takePage(t, view, m.Journal())
			default:
				end.takePage(t, relay.copy.Tree, &relayed)
			}
		}
		if got, want := end.copy.Tree.Revision(), m.View(root).Revision(); got != want {
			t.Fatalf("the client has stopped at revision %d of %d", got, want)
		}
	})
}

func TestSlowReadersPinOnlySoMuch(t *testing.T) {
	m := New()
	c, data := connect(m, "a"), make([]byte, wire.MaxFileBytes)
	rewrite := func() {
		for i := range 60 {
			c.call(editCommand(writeStep(fmt.Sprint("/t/", i), data)))
		}
	}
	var pins subtree.Pins
	feeds := make([]*subtree.Feed, 12)
	for i := range feeds {
		rewrite()
		pins.Advance(m.Discarded())
		feeds[i] = &subtree.Feed{Pins: &pins, MayRead: func(*wire.Principals) bool { return true }}
		feeds[i].Next(m.View("/t"), 0)
	}
	// The last shares all its memory with the tree, and the four before it keep 240 MiB.
	for i, feed := range feeds {
		if restarts := feed.Next(m.View("/t"), 0).Tree.First; restarts != (i < len(feeds)-5) {
			t.Errorf("reader %d of %d starts again: %v", i, len(feeds), restarts)
		}
	}
}
