package relay

import (
	"slices"

	"chubby/internal/wire"
)

// This file passes a subscription's news on to its watchers.
//
// One path may have 16,000 watchers that a program has leaked, and change a thousand times a second. If the uplink's
// goroutine told them all, everybody's replies would wait. So a goroutine of its own does that, a few at a time, and
// the principals take turns. News that comes meanwhile is put together.

const (
	// fewWatchers are told at once, so that a program with a path to itself hears of its own change before the reply.
	fewWatchers = 16
	// watchersPerTurn are told without letting go of the mutex.
	watchersPerTurn = 128
	bytesPerTurn    = 1 << 20
)

// news is one thing to tell some watchers.
type news struct {
	started bool
	left    []*watcher // still to be told

	// For the watchers that have joined.
	events  eventBatch
	readers *wire.Principals // nil unless they have changed

	// For those that join.
	joins  bool
	missed *missed // nil for followers
}

// pending returns news for the subscription's watchers that none has been told yet.
func (sub *subscription) pending() *news {
	if last := len(sub.news) - 1; last < 0 || sub.news[last].started {
		sub.news = append(sub.news, &news{})
	}
	return sub.news[len(sub.news)-1]
}

func (sub *subscription) addJoiners(joiners []*watcher, m *missed) {
	sub.news = append(sub.news, &news{started: true, left: joiners, joins: true, missed: m})
}

func (sub *subscription) deliverSoon() {
	s := sub.all
	if sub.queued || len(sub.news) == 0 {
		return
	}
	for sub.members <= fewWatchers && len(sub.news) > 0 {
		sub.deliverSome()
	}
	if sub.queued = len(sub.news) > 0; sub.queued {
		s.due.Push(sub.owner, sub)
	}
	if sub.queued && !s.delivering {
		s.delivering = true
		go s.deliverDue()
	}
}

func (s *subscriptions) deliverDue() {
	s.relay.mu.Lock()
	defer s.relay.mu.Unlock()
	for s.due.Len() > 0 {
		sub := s.due.Peek()
		s.due.Pop(min(sub.members, watchersPerTurn) + 1)
		sub.deliverSome()
		if sub.queued = len(sub.news) > 0; sub.queued {
			s.due.Push(sub.owner, sub)
		}
		s.relay.yield()
	}
	s.delivering = false
}

func (sub *subscription) deliverSome() {
	n := sub.news[0]
	if !n.started {
		n.started, n.left = true, slices.Clone(sub.watchers)
		n.events.limitFor(len(n.left), sub.path)
	}
	// A thousand events take as long to send as many watchers do.
	count := min(len(n.left), 1+watchersPerTurn*64/(64+len(n.events.events)+n.missed.count()))
	if sub.file != nil { // each has a goroutine encrypt the file, and a reply to another client would queue behind them all
		count = min(count, 1+bytesPerTurn/(1+len(sub.file.fields)))
	}
	for _, w := range n.left[:count] {
		if !w.stopped {
			sub.tell(w, n)
		}
	}
	if n.left = n.left[count:]; len(n.left) > 0 {
		return
	}
	sub.news[0], sub.news = nil, sub.news[1:]
	if n.joins {
		sub.asking = false
		sub.askIfNeeded()
	}
	sub.dropFileIfOverBudget()
}

func (sub *subscription) tell(w *watcher, n *news) {
	if n.joins && w.place < 0 {
		w.place, sub.watchers = len(sub.watchers), append(sub.watchers, w)
	}
	switch {
	case sub.kind == wire.Query_FOLLOW:
		w.sendFile()
	case sub.kind == wire.Query_FOLLOW_TREE:
		w.sendTree()
	case n.joins:
		w.join(n.missed)
	default:
		w.sendEvents(n.events.forClient(w.client), n.events.index)
		if n.readers != nil {
			w.checkReaders(n.readers)
		}
	}
}

// checkReaders ends a watcher that may not read its path, which would otherwise just fall silent.
func (w *watcher) checkReaders(readers *wire.Principals) (mayRead bool) {
	c, sub := w.client, w.subscription
	if mayRead = c.mayRead(readers); !mayRead {
		sub.all.stop(w, wire.Denied(c.principal, "read", sub.path))
	}
	return mayRead
}

// lags reports whether the watcher's client has more than so many bytes yet to read. News would then pile up
// here. So once the client reads again, it gets one resync instead, or the latest version of the file.
func (w *watcher) lags(bytes int) bool {
	if c := w.client; !w.lagging && c.link.Unsent() > bytes {
		w.lagging, c.lagging = true, append(c.lagging, w)
		c.whenDrained()
	}
	return w.lagging
}

func (s *subscriptions) catchUp(c *client) {
	lagging := c.lagging
	c.lagging = nil
	for _, w := range lagging {
		switch w.lagging = false; {
		case w.stopped:
		case w.subscription.kind == wire.Query_FOLLOW:
			w.sendFile()
		default:
			w.sendEvents([]*wire.Event{resyncOf(w.subscription.path).plain}, 0)
		}
	}
}
