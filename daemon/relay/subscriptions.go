package relay

import (
	"slices"

	"chubby/internal/fair"
	"chubby/internal/subtree"
	"chubby/internal/wire"
)

// subscriptions keeps one subscription at the master for each path that clients watch or follow.
type subscriptions struct {
	relay     *Relay
	byTopic   map[topic]*subscription
	counts    map[string]int // of watchers, by principal
	fileBytes int            // of the followed files that are kept
	trees     treeTotals
	lists     readLists

	due        fair.Queue[*subscription] // those with news that is still to be passed on
	delivering bool                      // a goroutine is doing that
}

type topic struct {
	path      string
	kind      wire.Query_Kind
	recursive bool
}

// subscription is the stream on which the master tells of one topic.
type subscription struct {
	topic
	all   *subscriptions
	owner string // the principal who asked first, and in whose turn it goes

	uplink *uplink // nil while it has no stream
	stream uint32
	live   bool   // the master has answered on this stream
	index  uint64 // it has had every event up to this log index; 0 before the first answer

	// A watch must hear of no change from before it began, and such events may be on their way. So a client that
	// joins waits for a fresh answer from the master, which comes after those. All who join meanwhile share the next.
	asking   bool
	room     askRoom
	asked    []*watcher
	joining  []*watcher
	watchers []*watcher // that have joined
	members  int        // in all three

	readers *wire.Principals // of its list
	list    *readList
	file    *file         // nil until a FOLLOW has been answered
	tree    *followedTree // nil until a FOLLOW_TREE has had a page
	news    []*news
	queued  bool
}

// watcher is one client's watch or follower.
type watcher struct {
	client       *client
	id           uint64
	subscription *subscription
	after        uint64 // as it joins: the log index up to which it has had events. For a follower: the revision that it has.
	place        int    // in subscription.watchers, or -1
	lagging      bool   // its client is not reading
	answered     bool
	stopped      bool
	feed         *subtree.Feed // nil unless it follows a subtree, and has joined
}

func (s *subscriptions) start(c *client, q *wire.Query) {
	s.stop(c.watchers[q.Id], nil)
	switch {
	case len(c.watchers) >= wire.MaxWatches:
		c.fail(q.Id, wire.TooManyWatches())
		return
	case s.counts[c.principal] >= wire.MaxPrincipalWatches:
		c.fail(q.Id, wire.Errorf(wire.Code_LIMIT_EXCEEDED, "%q has %d watches through this member, which is the limit; close those that it no longer needs", c.principal, wire.MaxPrincipalWatches))
		return
	case c.watchers == nil:
		c.watchers = map[uint64]*watcher{}
	}
	t := topic{q.Path, q.Kind, q.Recursive && q.Kind == wire.Query_WATCH}
	sub := s.byTopic[t]
	if sub == nil {
		sub = &subscription{topic: t, all: s, owner: c.principal}
		s.byTopic[t] = sub
	}
	w := &watcher{client: c, id: q.Id, subscription: sub, after: q.AfterNumber, place: -1}
	c.watchers[w.id], sub.joining = w, append(sub.joining, w)
	s.counts[c.principal]++
	sub.members++
	sub.askIfNeeded()
}

// stop ends a watcher, which may be nil, and tells its client of the error unless that is nil.
func (s *subscriptions) stop(w *watcher, err *wire.Error) {
	if w == nil || w.stopped {
		return
	}
	c, sub := w.client, w.subscription
	if err != nil {
		c.fail(w.id, err)
	} else if !w.answered && !c.gone { // the query keeps its place in the client's window until it is answered
		c.fail(w.id, wire.Errorf(wire.Code_CLOSED, "the watch on %q is closed", sub.path))
	}
	if w.stopped = true; w.feed != nil {
		w.feed.Close()
	}
	delete(c.watchers, w.id)
	if s.counts[c.principal]--; s.counts[c.principal] == 0 {
		delete(s.counts, c.principal)
	}
	if last := len(sub.watchers) - 1; w.place >= 0 {
		sub.watchers[w.place], sub.watchers[last].place = sub.watchers[last], w.place
		sub.watchers[last], sub.watchers = nil, sub.watchers[:last]
	}
	if sub.members--; sub.members == 0 {
		delete(s.byTopic, sub.topic)
		sub.dropTree()
		sub.setReaders(nil)
		sub.room.release()
		if sub.setFile(nil); sub.uplink != nil {
			sub.uplink.hangUp("", sub.stream)
		}
	} else if len(sub.joining) > 2*sub.members { // no master has been there to answer those that came and went
		sub.joining = slices.DeleteFunc(sub.joining, func(w *watcher) bool { return w.stopped })
	}
}

func (s *subscriptions) stopAll(c *client) {
	for _, w := range c.watchers {
		s.stop(w, nil)
	}
}

// upToDate reports whether a client has been sent every event that the relay has had for it.
func (s *subscriptions) upToDate(c *client) bool {
	for _, w := range c.watchers {
		if sub := w.subscription; sub.kind == wire.Query_WATCH && (w.lagging || !sub.live || len(sub.news) > 0) {
			return false
		}
	}
	return true
}

// resume asks a new uplink's master for what the subscriptions have missed.
func (s *subscriptions) resume(failedOver bool) {
	for _, sub := range s.byTopic {
		if failedOver && sub.kind == wire.Query_WATCH && len(sub.watchers) > 0 {
			sub.addEvents([]event{{plain: &wire.Event{Kind: wire.Event_FAILOVER, Path: sub.path}}})
			sub.deliverSoon()
		}
		sub.askIfNeeded()
	}
}

func (sub *subscription) askIfNeeded() {
	if len(sub.joining) > 0 || !sub.live {
		sub.ask()
	}
}

func (sub *subscription) ask() {
	u := sub.all.relay.shared()
	if u == nil || sub.asking || sub.members == 0 {
		return
	}
	sub.asking = true
	sub.room.await(u, sub, askLane{sub.owner, true}, sub.path)
}

// sendQuestion implements asker.
func (sub *subscription) sendQuestion(u *uplink) {
	sub.asked, sub.joining = sub.joining, nil
	q := &wire.Query{Id: 1, Kind: sub.kind, Path: sub.path, Recursive: sub.recursive, AfterNumber: sub.needsAfter()}
	m := &wire.ClientMessage{Body: &wire.ClientMessage_Subscribe{Subscribe: &wire.SharedQuery{Query: q, Principal: sub.owner}}}
	if sub.uplink == nil {
		sub.uplink, sub.stream = u, u.open(sub, m)
	} else {
		u.ask(sub.stream, m)
	}
}

// needsAfter returns the revision of the file or subtree that is kept. For a watch it returns the oldest index since which
// anybody has missed events, or 0.
func (sub *subscription) needsAfter() (after uint64) {
	if sub.kind == wire.Query_FOLLOW {
		return sub.file.keptRevision()
	}
	if sub.kind == wire.Query_FOLLOW_TREE {
		return sub.tree.revision()
	}
	if !sub.live {
		after = sub.index
	}
	for _, w := range sub.asked {
		if w.after != 0 && (after == 0 || w.after < after) {
			after = w.after
		}
	}
	return after
}

// deliver implements stream.
func (sub *subscription) deliver(payload []byte) {
	switch m := decode(payload).GetBody().(type) {
	case *wire.ServerMessage_Events:
		sub.index = max(sub.index, m.Events.GetIndex())
		sub.addEvents(sub.eventsOf(m.Events))
	case *wire.ServerMessage_Answer:
		sub.onAnswer(m.Answer)
	case *wire.ServerMessage_Refusal:
		sub.fail(m.Refusal)
	}
	sub.deliverSoon()
}

// fail ends all the watchers, and so the subscription.
func (sub *subscription) fail(err *wire.Error) {
	for _, w := range sub.everybody() {
		sub.all.stop(w, err)
	}
}

func (sub *subscription) onAnswer(m *wire.Answer) {
	asked := m.GetId() != 0
	if asked {
		sub.room.release()
	}
	var missed *missed
	switch sub.kind {
	case wire.Query_FOLLOW:
		sub.takeFile(m)
	case wire.Query_FOLLOW_TREE:
		sub.takeTreePage(m)
	default:
		missed = sub.takeWatchAnswer(m)
	}
	if asked {
		sub.live = true
		sub.addJoiners(sub.asked, missed)
		sub.asked = nil
	}
}

func (sub *subscription) everybody() []*watcher {
	all := slices.Concat(sub.watchers, sub.asked, sub.joining)
	for _, n := range sub.news {
		all = append(all, n.left...)
	}
	return all
}

// end implements stream. It may be repeated.
func (sub *subscription) end(broken bool) {
	if sub.room.release(); sub.live {
		sub.index = max(sub.index, sub.uplink.through)
	}
	// Joiners whose answer has come stay in the news, and the next question waits until they have been told.
	sub.asking = slices.ContainsFunc(sub.news, func(n *news) bool { return n.joins })
	sub.uplink, sub.live, sub.asked, sub.joining = nil, false, nil, append(sub.asked, sub.joining...)
	if !broken {
		for _, w := range sub.everybody() {
			w.client.drop()
		}
	}
}
