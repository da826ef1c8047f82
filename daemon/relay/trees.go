package relay

import (
	"sync"

	"chubby/internal/subtree"
	"chubby/internal/wire"
)

// This file serves the followers of subtrees. The relay keeps one copy of each subtree, from its one subscription,
// and feeds every follower from that. Package subtree says how.

const (
	// A follower is sent a page only while its client has less than treeWindowBytes to read. So thousands that join at
	// once stay within the budget for clients' links, and their KeepAlives wait behind little.
	treePageBytes   = 16 << 10
	treeWindowBytes = 16 << 10
)

// treeTotals is what all the followed subtrees have in common.
type treeTotals struct {
	bytes     int
	discarded uint64
	pins      subtree.Pins
	// paging is taken before Relay.mu by those who send a long update. However many they are, the uplink then waits
	// for at most one page.
	paging sync.Mutex
}

// followedTree is a subscription's copy.
type followedTree struct {
	*subtree.Copy
	journal subtree.Journal
	bytes   int // that are in the total
}

// revision accepts nil.
func (t *followedTree) revision() uint64 {
	if t == nil {
		return 0
	}
	return t.Tree.Revision()
}

func (sub *subscription) takeTreePage(m *wire.Answer) {
	if sub.tree == nil {
		sub.tree = &followedTree{Copy: subtree.NewCopy(sub.path)}
	}
	if m.Readers != nil {
		sub.setReaders(m.Readers)
	}
	t, totals, before := sub.tree, &sub.all.trees, sub.tree.revision()
	diffs, done, err := t.Take(m)
	if err != nil {
		sub.fail(err)
		return
	}
	for _, d := range diffs {
		if totals.discarded += d.Discarded(); before != 0 { // nobody goes on from revision 0
			d.Record(&t.journal, t.revision())
		}
	}
	if done {
		t.journal.Settle(t.Tree)
		totals.pins.Advance(totals.discarded)
	}
	if done && t.revision() != before || m.Readers != nil {
		sub.pending()
	}
	totals.bytes, t.bytes = totals.bytes+t.Bytes()-t.bytes, t.Bytes()
	for totals.bytes > wire.MaxFollowedBytes {
		worst := sub.all.costliestTree()
		worst.fail(wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the trees that are followed through this member come to more than its limit of %d bytes (256 MiB), and %q is the largest of %q, who has the most; follow fewer or smaller ones",
			wire.MaxFollowedBytes, worst.path, worst.owner))
	}
}

func (sub *subscription) dropTree() {
	if sub.tree != nil {
		sub.all.trees.bytes -= sub.tree.bytes
		sub.tree = nil
	}
}

// costliestTree returns the largest subtree of the principal that has the most.
func (s *subscriptions) costliestTree() (worst *subscription) {
	byOwner := map[string]int{}
	for _, sub := range s.byTopic {
		if sub.tree != nil {
			byOwner[sub.owner] += sub.tree.bytes
		}
	}
	for _, sub := range s.byTopic {
		if sub.tree != nil && (worst == nil || byOwner[sub.owner] > byOwner[worst.owner] || sub.owner == worst.owner && sub.tree.bytes > worst.tree.bytes) {
			worst = sub
		}
	}
	return worst
}

// sendTree sends a follower a small change at once, and leaves all else to its client's pager.
func (w *watcher) sendTree() {
	c, sub := w.client, w.subscription
	if w.feed == nil {
		w.feed = &subtree.Feed{Revision: w.after, MayRead: c.mayRead, Pins: &sub.all.trees.pins}
		w.feed.Ask(w.id)
	}
	if !w.checkReaders(sub.readers) || w.lagging {
		return
	}
	if c.link.Unsent() <= treeWindowBytes && sub.tree.journal.Near(w.feed.Revision) {
		w.sendTreePage()
	}
	if w.lagging = w.feed.Due(sub.tree.revision()); !w.lagging {
		return
	}
	if c.paged = append(c.paged, w); len(c.paged) == 1 {
		go c.pageTrees()
	}
}

func (w *watcher) sendTreePage() {
	if t := w.subscription.tree; w.feed.Due(t.revision()) {
		answer := w.feed.Next(t.Tree, treePageBytes, &t.journal)
		answer.Id, w.answered = w.id, true
		w.client.send(&wire.ServerMessage{Body: &wire.ServerMessage_Answer{Answer: answer}})
	}
}

// pageTrees sends the client's followers a page each in turn, as fast as it reads them, until all are up to date.
// It takes the mutex.
func (c *client) pageTrees() {
	r := c.relay
	for more := true; more; {
		c.link.WaitUnsent(treeWindowBytes)
		r.subscriptions.trees.paging.Lock()
		r.mu.Lock()
		w := c.paged[0]
		c.paged[0], c.paged = nil, c.paged[1:]
		if !w.stopped && w.checkReaders(w.subscription.readers) {
			w.sendTreePage()
			if w.lagging = w.feed.Due(w.subscription.tree.revision()); w.lagging {
				c.paged = append(c.paged, w)
			}
		}
		more = len(c.paged) > 0
		r.mu.Unlock()
		r.subscriptions.trees.paging.Unlock()
	}
}
