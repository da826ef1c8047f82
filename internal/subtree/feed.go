package subtree

import (
	"container/list"

	"chubby/internal/wire"
)

// maxLooks is how many nodes or changes one page looks at, since the receiver may be allowed none of them.
const maxLooks = 8192

// Feed brings one receiver up to date, an update at a time. An update takes it from one revision to another.
type Feed struct {
	Revision  uint64 // that the receiver has, or will have once it has read all the whole updates that it was sent
	MayRead   func(readers *wire.Principals) bool
	WithLists bool // the receiver is a relay, and is told who may read each node
	Pins      *Pins

	asked   bool
	askedID uint64
	update  *update // nil between updates
}

type update struct {
	source  Source
	id      uint64
	whole   bool
	changes []Change // unless it is whole: those still to be sent
	after   string   // if it is whole: the last node that was looked at

	pin       *list.Element // nil until it has taken more than a page
	discarded uint64        // Pins.discarded at that time
}

// Ask calls for an update that begins after now, even if it has nothing to say. Its last page gets the ID.
func (f *Feed) Ask(id uint64) { f.asked, f.askedID = true, max(f.askedID, id) }

// Due reports whether there is a page to send, given the subtree's present revision.
func (f *Feed) Due(revision uint64) bool { return f.update != nil || f.asked || revision != f.Revision }

// Close gives up the update that is under way. The next page begins another.
func (f *Feed) Close() {
	if u := f.update; u != nil {
		f.Pins.remove(u)
		f.update = nil
		f.Ask(u.id)
	}
}

// Next returns a page of about room bytes, or more if it ends with a large file. Call it only while Due. The
// journals may also have changes that lie outside the subtree.
func (f *Feed) Next(now Source, room int, journals ...*Journal) *wire.Answer {
	page := &wire.TreePage{First: f.update == nil}
	if page.First {
		f.begin(now, journals)
	}
	u, w := f.update, pageWriter{answer: &wire.Answer{Tree: page}}
	if f.WithLists {
		w.lists = map[*wire.Principals]uint64{}
	}
	f.fill(&w, room)
	page.Records, page.Revision, page.Whole = w.records, u.source.Revision(), u.whole
	switch {
	case page.Last:
		f.Pins.remove(u)
		f.Revision, f.update, w.answer.Id = page.Revision, nil, u.id
	case page.First:
		u.source.Freeze()
		f.Pins.add(f)
	}
	return w.answer
}

func (f *Feed) begin(now Source, journals []*Journal) {
	u := &update{source: now, id: f.askedID, whole: f.Revision == 0 || f.Revision != now.Revision()}
	f.update, f.asked, f.askedID = u, false, 0
	for _, j := range journals {
		if !u.whole || now.Revision() == 0 {
			return
		}
		if changes, found := since(j.changes, f.Revision); found {
			u.changes, u.whole = changes, !f.canSend(changes, now.Root())
			return
		}
	}
}

// canSend reports whether the changes say all that has happened to what the receiver may read.
func (f *Feed) canSend(changes []Change, root string) bool {
	mayRead := f.checker()
	for i := range changes {
		switch c := &changes[i]; {
		case c.Kind != Deleted && c.Kind != Relisted:
		case wire.Within(root, c.Path):
			return false
		case !wire.Within(c.Path, root):
		case c.Kind == Relisted, c.Mixed && !mayRead(c.Readers): // it may have nodes below, and must not learn this one's name
			return false
		}
	}
	return true
}

// checker returns MayRead for a run of nodes, most of which have the same readers as the one before.
func (f *Feed) checker() func(*wire.Principals) bool {
	var last *wire.Principals
	var allowed bool
	return func(readers *wire.Principals) bool {
		if readers != last {
			last, allowed = readers, f.MayRead(readers)
		}
		return allowed
	}
}

func (f *Feed) fill(w *pageWriter, room int) {
	u, page, mayRead, looks := f.update, w.answer.Tree, f.checker(), 0
	hasRoom := func() bool {
		looks++
		return looks <= maxLooks && w.bytes() <= room
	}
	if u.whole {
		page.Last = true
		u.source.Scan(u.after, func(n Node) bool {
			if page.Last = hasRoom(); !page.Last {
				return false
			}
			if u.after = n.Path; mayRead(n.Readers) {
				w.node(&n, room)
			} else {
				page.Partial = true
			}
			return true
		})
		return
	}
	for ; len(u.changes) > 0 && hasRoom(); u.changes = u.changes[1:] {
		switch c := &u.changes[0]; {
		case !wire.Within(c.Path, u.source.Root()):
		case c.Kind == Put: // of which only the last counts
			if n, ok := u.source.Get(c.Path); ok && n.Version() == c.Version && mayRead(n.Readers) {
				w.node(&n, room)
			}
		case c.Kind == Hidden && mayRead(c.Readers):
			w.begin(recordRemoval, c.Path)
		case c.Kind == Deleted && mayRead(c.Readers):
			w.begin(recordDeepRemoval, c.Path)
		}
	}
	page.Last = len(u.changes) == 0
}
