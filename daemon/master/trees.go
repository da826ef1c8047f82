package master

import (
	"strings"

	"github.com/tidwall/btree"

	"chubby/internal/state"
	"chubby/internal/subtree"
	"chubby/internal/wire"
)

const (
	followPageBytes = 32 << 10
	// promptFollowers of one entry's subtrees are sent a small change as the entry applies. Any others take their turn.
	promptFollowers = 512
)

// trees serves those who read or follow a subtree as one value. Package subtree says how.
type trees struct {
	*tenure
	alarms  *alarms
	rounds  *rounds
	gate    *gate
	watches *watches // counts the subscriptions

	pins      subtree.Pins
	reads     map[treeRead]*subtree.Feed
	followed  btree.Map[string, *followedTree]
	followers map[*stream]map[uint64]*treeFollower // by ID, which is 0 for a subscription
}

// followedTree is a path that has followers. It has a journal to itself, so that a busy neighbour does not push
// its changes out of the machine's.
type followedTree struct {
	path      string
	journal   subtree.Journal
	followers map[*treeFollower]struct{}
}

// treeFollower is one client's follower, or a relay's subscription for all its clients.
type treeFollower struct {
	stream *stream
	id     uint64
	tree   *followedTree
	feed   *subtree.Feed
	acl    *state.ACL // of the path, as last sent; nil until it has been sent anything
	ready  bool       // it has had its quorum round
	queued bool       // its next page waits for its turn
}

func (ts *trees) newFeed(st *stream, revision uint64) *subtree.Feed {
	return &subtree.Feed{Revision: revision, WithLists: st.session == nil, Pins: &ts.pins, MayRead: func(readers *wire.Principals) bool {
		if st.session == nil {
			return st.relaysFor(readers.Names)
		}
		return st.session.Admin || wire.Admits(readers.Names, st.session.Principal)
	}}
}

// whenFresh runs work once the machine's subtree is as fresh as a read must be.
func (ts *trees) whenFresh(st *stream, q *wire.Query, work func()) {
	ts.gate.afterSweeps(st, q, func() { ts.rounds.confirm(st, work) })
}

// follow begins a session's follower.
func (ts *trees) follow(st *stream, q *wire.Query) {
	ts.stop(st, q.Id)
	answer := ts.machine.Query(st.session.id, q)
	if answer.Error == nil && len(st.watches)+len(ts.followers[st]) >= wire.MaxWatches {
		answer.Error = wire.TooManyWatches()
	}
	if answer.Error != nil {
		st.answer(q, answer)
		return
	}
	ts.answer(ts.add(st, q.Id, q), q)
}

// subscribe begins a relay's subscription, or answers again for clients that have joined it there.
func (ts *trees) subscribe(st *stream, q *wire.Query) {
	if f := ts.followers[st][0]; f != nil {
		ts.answer(f, q)
	} else if ts.watches.admitSubscription(st) {
		ts.answer(ts.add(st, 0, q), q)
	}
}

func (ts *trees) answer(f *treeFollower, q *wire.Query) {
	ts.whenFresh(f.stream, q, func() {
		f.ready = true
		f.feed.Ask(q.Id)
		ts.sendInTurn(f)
	})
}

func (ts *trees) add(st *stream, id uint64, q *wire.Query) *treeFollower {
	tree, known := ts.followed.Get(q.Path)
	if !known {
		tree = &followedTree{path: q.Path, followers: map[*treeFollower]struct{}{}}
		tree.journal.Settle(ts.machine.View(q.Path))
		ts.followed.Set(q.Path, tree)
	}
	f := &treeFollower{stream: st, id: id, tree: tree, feed: ts.newFeed(st, q.AfterNumber)}
	if ts.followers[st] == nil {
		ts.followers[st] = map[uint64]*treeFollower{}
	}
	ts.followers[st][id], tree.followers[f] = f, struct{}{}
	ts.watches.countSubscription(st, +1)
	return f
}

func (ts *trees) isStopped(f *treeFollower) bool { return ts.followers[f.stream][f.id] != f }

func (ts *trees) stop(st *stream, id uint64) {
	f := ts.followers[st][id]
	if f == nil {
		return
	}
	if delete(ts.followers[st], id); len(ts.followers[st]) == 0 {
		delete(ts.followers, st)
	}
	if delete(f.tree.followers, f); len(f.tree.followers) == 0 {
		ts.followed.Delete(f.tree.path)
	}
	f.feed.Close()
	ts.watches.countSubscription(st, -1)
}

// unfollow is stop at the client's request. Its query keeps its place in the client's window until it is answered.
func (ts *trees) unfollow(st *stream, id uint64) {
	if f := ts.followers[st][id]; f != nil && f.acl == nil {
		ts.fail(f, wire.Errorf(wire.Code_CLOSED, "the follower of %q is closed", f.tree.path))
	}
	ts.stop(st, id)
}

func (ts *trees) stopAll(st *stream) {
	for id := range ts.followers[st] {
		ts.stop(st, id)
	}
}

// publish passes on one entry's changes.
func (ts *trees) publish(changes []subtree.Change) {
	if ts.pins.Advance(ts.machine.Discarded()); ts.followed.Len() == 0 || len(changes) == 0 {
		return
	}
	prompt := promptFollowers
	for tree := range ts.record(changes) {
		tree.journal.Settle(ts.machine.View(tree.path))
		for f := range tree.followers {
			if prompt--; !f.ready || f.queued {
				continue
			}
			if st := f.stream; prompt >= 0 && tree.journal.Near(f.feed.Revision) && !st.link.behind(st.owner, wire.AnswerWindowBytes) {
				ts.sendPage(f)
			} else {
				ts.sendInTurn(f)
			}
		}
	}
}

// record adds changes to the journals of the subtrees that they concern, and returns those.
func (ts *trees) record(changes []subtree.Change) map[*followedTree]bool {
	changed := map[*followedTree]bool{}
	var sweeping []string
	for _, c := range changes {
		for path := range wire.Lineage(c.Path) {
			if tree, ok := ts.followed.Get(path); ok {
				tree.journal.Add(c)
				changed[tree] = true
			}
		}
		if c.Kind != subtree.Put {
			sweeping = append(sweeping, c.Path)
		}
	}
	for _, path := range wire.Outermost(sweeping) { // which may have taken away any subtree under it, or its readers
		prefix := wire.Join(path, "")
		ts.followed.Ascend(prefix, func(path string, tree *followedTree) bool {
			under := strings.HasPrefix(path, prefix)
			if under && path != prefix {
				tree.journal, changed[tree] = subtree.Journal{}, true
			}
			return under
		})
	}
	return changed
}

func (ts *trees) sendInTurn(f *treeFollower) {
	if !f.queued {
		f.queued = true
		f.stream.inTurn(func() {
			if f.queued = false; !ts.isStopped(f) {
				ts.sendPage(f)
			}
		})
	}
}

// sendPage sends a follower its next page if one is due, and sees to it that the rest follow.
func (ts *trees) sendPage(f *treeFollower) {
	st, view, acl := f.stream, ts.machine.View(f.tree.path), ts.machine.ACLAt(f.tree.path)
	var err *wire.Error
	if st.mayRead(acl) {
		err = view.Check()
	} else if st.session != nil {
		err = wire.Denied(st.session.Principal, "read", f.tree.path)
	} else { // the relay turns its clients away itself, and needs no nodes for that
		view = view.Empty()
	}
	if err != nil {
		ts.fail(f, err)
		return
	}
	newReaders := acl != f.acl && st.session == nil
	if newReaders {
		f.feed.Ask(0) // the path may be missing, and so have no revision that could rise
	}
	if !f.feed.Due(view.Revision()) {
		return
	}
	answer := f.feed.Next(view, followPageBytes, &f.tree.journal, ts.machine.Journal())
	if f.acl = acl; newReaders {
		answer.Readers = st.readersOf(acl)
	}
	if st.answer(&wire.Query{Id: max(f.id, answer.Id)}, answer); f.feed.Due(view.Revision()) {
		ts.sendInTurn(f)
	}
}

func (ts *trees) fail(f *treeFollower, err *wire.Error) {
	st := f.stream
	if ts.stop(st, f.id); st.session != nil {
		st.answer(&wire.Query{Id: f.id}, &wire.Answer{Error: err})
	} else {
		st.refuse(err)
	}
}
