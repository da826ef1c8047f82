package master

import (
	"time"

	"chubby/internal/subtree"
	"chubby/internal/wire"
)

const (
	// readPageBytes of small files take about half a millisecond to encode.
	readPageBytes = 256 << 10
	// readPatience is how long a read is kept for a client that does not ask for its next page.
	readPatience = 30 * time.Second
)

// treeRead names a read that is under way, by the query for its last page so far.
type treeRead struct {
	stream *stream
	query  uint64
}

// read answers a TREE with one page. The first is as fresh as any read, and the others come from the same instant.
func (ts *trees) read(st *stream, q *wire.Query) {
	before := treeRead{st, q.AfterNumber}
	if feed := ts.reads[before]; feed != nil {
		st.inTurn(func() {
			delete(ts.reads, before)
			ts.sendRead(st, q, feed)
		})
		return
	}
	ts.whenFresh(st, q, func() {
		st.inTurn(func() { ts.sendRead(st, q, ts.newFeed(st, 0)) })
	})
}

func (ts *trees) sendRead(st *stream, q *wire.Query, feed *subtree.Feed) {
	answer := ts.machine.Query(st.session.id, q)
	if answer.Error == nil {
		answer = feed.Next(ts.machine.View(q.Path), readPageBytes)
	}
	if st.answer(q, answer); answer.Error != nil || answer.Tree.Last {
		feed.Close()
		return
	}
	read := treeRead{st, q.Id}
	if other := ts.reads[read]; other != nil { // no client uses an ID twice
		other.Close()
	}
	ts.reads[read] = feed
	ts.alarms.after(readPatience, func() {
		if ts.reads[read] == feed {
			delete(ts.reads, read)
			feed.Close()
		}
	})
}
