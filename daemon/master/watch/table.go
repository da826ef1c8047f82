package watch

import (
	"fmt"
	"strings"

	"github.com/tidwall/btree"

	"chubby/internal/wire"
)

const (
	// entryBudgetBytes is what one entry's events may cost, over all watches.
	entryBudgetBytes = 16 << 20
	eventBytes       = 128
	// freeChanges of an entry reach each group of watches whatever the budget. So a large delete
	// under one crowd of watches costs no other watch its events.
	freeChanges = 4
)

// Table finds the watches that cover a change. The zero value is empty.
type Table[S Subscriber] struct {
	places map[string]*place[S]
	sorted btree.Map[string, *place[S]] // the same, for finding those under a path
	entry  uint64                       // counts the calls of Publish
}

// place is the watches that are filed under one key: see keyOf.
type place[S Subscriber] struct {
	near group[S] // hear of the key's own path and its children
	wide group[S] // may hear of anything under it
}

type group[S Subscriber] struct {
	watches map[*Watch[S]]struct{}

	// How the group has fared in one entry.
	entry   uint64
	changes int
	merged  bool
}

// keyOf cuts a path off at the depth limit. Locks and old nodes may lie 2,000 names deep, and looking up
// each ancestor of each would take too long.
func keyOf(path string) string {
	for depth := wire.Depth(path); depth > wire.MaxPathDepth; depth-- {
		path = wire.Parent(path)
	}
	return path
}

func (p *place[S]) groupOf(w *Watch[S], key string) *group[S] {
	if w.Recursive || key != w.Path {
		return &p.wide
	}
	return &p.near
}

// Add enters a watch, which must not be in the table.
func (t *Table[S]) Add(w *Watch[S]) {
	key := keyOf(w.Path)
	p := t.places[key]
	if p == nil {
		if p = (&place[S]{}); t.places == nil {
			t.places = map[string]*place[S]{}
		}
		t.places[key] = p
		t.sorted.Set(key, p)
	}
	g := p.groupOf(w, key)
	if _, present := g.watches[w]; present {
		panic(fmt.Sprintf("the watch on %q was added twice", w.Path))
	}
	if g.watches == nil {
		g.watches = map[*Watch[S]]struct{}{}
	}
	g.watches[w] = struct{}{}
}

// Remove takes out a watch, which must be in the table.
func (t *Table[S]) Remove(w *Watch[S]) {
	key := keyOf(w.Path)
	p := t.places[key]
	if p == nil {
		panic(fmt.Sprintf("the watch on %q is not in the table", w.Path))
	}
	if delete(p.groupOf(w, key).watches, w); len(p.near.watches)+len(p.wide.watches) == 0 {
		delete(t.places, key)
		t.sorted.Delete(key)
	}
}

// Publish offers one entry's changes to the watches. It returns those that had no events and now have
// some, and those whose own path may have come under another ACL.
func (t *Table[S]) Publish(changes []Change) (told, doubtful []*Watch[S]) {
	if len(t.places) == 0 {
		return nil, nil
	}
	t.entry++
	p := publication[S]{table: t, budget: entryBudgetBytes}
	var resynced, doubted []string
	for i := range changes {
		c := &changes[i]
		p.offerAbove(c)
		switch {
		case c.concernsAllBelow():
			resynced = append(resynced, keyOf(c.Path))
		case c.Kind == wire.Event_DELETED, c.OldACL != nil:
			doubted = append(doubted, keyOf(c.Path))
		}
	}
	// A recursive delete has a change for each directory of a chain, and the same watches may lie under all.
	for _, key := range wire.Outermost(resynced) {
		p.resyncUnder(key)
	}
	for _, key := range wire.Outermost(doubted) {
		p.doubtUnder(key)
	}
	return p.told, p.doubtful
}

// publication is one call of Publish.
type publication[S Subscriber] struct {
	table          *Table[S]
	budget         int
	told, doubtful []*Watch[S]
}

// offerAbove offers a change to the watches at its path and at that path's ancestors.
func (p *publication[S]) offerAbove(c *Change) {
	parent := wire.Parent(c.Path)
	for key := keyOf(c.Path); ; key = wire.Parent(key) {
		if place := p.table.places[key]; place != nil {
			p.offer(&place.wide, c)
			if len(key) >= len(parent) {
				p.offer(&place.near, c)
			}
		}
		if key == "/" {
			return
		}
	}
}

func (p *publication[S]) offer(g *group[S], c *Change) {
	if g.entry != p.table.entry {
		g.entry, g.changes, g.merged = p.table.entry, 0, false
	}
	if g.merged {
		return
	}
	if g.changes++; g.changes > freeChanges {
		p.budget -= len(g.watches) * (eventBytes + len(c.Path))
		g.merged = p.budget < 0
	}
	for w := range g.watches {
		pending := w.Pending()
		if g.merged {
			w.Merge()
		} else {
			w.offer(c)
		}
		if !pending && w.Pending() {
			p.told = append(p.told, w)
		}
	}
}

func (p *publication[S]) resyncUnder(key string) {
	resync := &Change{Kind: wire.Event_RESYNC, Path: key}
	p.table.eachUnder(key, func(placeKey string, place *place[S]) {
		// Those at the key itself were offered the change already, unless they lie deeper than it.
		if placeKey != key || wire.Depth(key) == wire.MaxPathDepth {
			p.offer(&place.near, resync)
			p.offer(&place.wide, resync)
		}
	})
}

func (p *publication[S]) doubtUnder(key string) {
	p.table.eachUnder(key, func(_ string, place *place[S]) {
		for _, g := range []*group[S]{&place.near, &place.wide} {
			for w := range g.watches {
				p.doubtful = append(p.doubtful, w)
			}
		}
	})
}

// eachUnder visits the places at and under a key.
func (t *Table[S]) eachUnder(key string, visit func(string, *place[S])) {
	if place := t.places[key]; place != nil && key != "/" { // the root is its own prefix
		visit(key, place)
	}
	prefix := wire.Join(key, "")
	t.sorted.Ascend(prefix, func(key string, place *place[S]) bool {
		under := strings.HasPrefix(key, prefix)
		if under {
			visit(key, place)
		}
		return under
	})
}
