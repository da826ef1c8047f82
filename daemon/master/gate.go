package master

import (
	"container/list"
	"time"

	"chubby/daemon/master/cache"
	"chubby/internal/wire"
)

// maxGateSearch bounds the work of one read on the pending changes, which may have millions of steps.
const maxGateSearch = 8192

// longestHold is for how long a change that waits for caches also keeps relays' fetches waiting.
const longestHold = 200 * time.Millisecond

// gate keeps caches consistent. A change is proposed only when no cache can still serve anything
// that it would alter, and until it has applied, nothing that it would alter is cached anew.
type gate struct {
	*tenure
	alarms      *alarms
	proposer    *proposer
	cacheLeases *cacheLeases
	pending     list.List // of *pendingChange
	sweeps      sweeps
}

// pendingChange is a command that may change files, from when it enters the gate until it has applied.
type pendingChange struct {
	gate     *gate
	steps    []*wire.Step
	place    *list.Element
	proposed bool
	applied  signal

	holdsUntil time.Time // zero unless it has had to wait for caches
	held       []func()  // fetches
}

// submit proposes a session's edit when it may, and reports whether it has to wait for that.
//
// A program that is granted a dead primary's lock goes on to create the ephemeral file that the dead one
// had. That file's sweep may still be waiting for caches, so the edit first waits for the sweeps at its paths.
func (g *gate) submit(p proposal, steps []*wire.Step) (waits bool) {
	change := &pendingChange{gate: g, steps: steps}
	if len(g.sweeps) == 0 {
		g.enter(p, change)
		return !change.proposed
	}
	swept := newCountdown(func() { g.enter(p, change) })
	for _, step := range steps {
		g.sweeps.await(wire.NodeKey(step.Path), swept)
		g.sweeps.await(wire.ListKey(step.Path), swept)
	}
	swept.done()
	return !change.proposed
}

// afterSweeps runs answer once no node that a query looks at is waiting for its sweep, so that whoever has been
// granted a dead session's lock does not find that session's files.
func (g *gate) afterSweeps(st *stream, q *wire.Query, answer func()) {
	key := cacheKey(q)
	switch q.Kind {
	case wire.Query_ACL, wire.Query_FOLLOW:
		key = wire.NodeKey(q.Path)
	case wire.Query_TREE, wire.Query_FOLLOW_TREE:
		key = treeKey(q.Path)
	}
	if g.sweeps[key] == nil {
		answer()
		return
	}
	st.await(func(goOn func()) {
		swept := newCountdown(goOn)
		g.sweeps.await(key, swept)
		swept.done()
	}, answer)
}

// sweep deletes an orphaned file, and holds up gone, unless that is nil, until it has.
func (g *gate) sweep(orphan *wire.Orphan, gone *countdown) {
	change := &pendingChange{gate: g, steps: []*wire.Step{{Kind: wire.Step_DELETE, Path: orphan.Path}}}
	g.sweeps.add(wire.NodeKey(orphan.Path), &change.applied)
	g.sweeps.add(wire.ListKey(wire.Parent(orphan.Path)), &change.applied)
	for path := range wire.Lineage(orphan.Path) {
		g.sweeps.add(treeKey(path), &change.applied)
	}
	if gone != nil {
		change.applied.holdUp(gone)
	}
	g.enter(g.proposer.own(&wire.Command{Op: &wire.Command_Sweep{Sweep: orphan}}, nil), change)
}

func (g *gate) enter(p proposal, change *pendingChange) {
	p.change, change.place = change, g.pending.PushBack(change)
	if !g.cacheLeases.mayAffect(change.steps) {
		g.propose(p)
		return
	}
	change.holdsUntil = time.Now().Add(longestHold)
	uncached := newCountdown(func() { g.propose(p) })
	g.cacheLeases.invalidate(change.steps, uncached)
	uncached.done()
}

func (g *gate) propose(p proposal) {
	p.change.proposed = true
	g.proposer.enqueue(p)
}

// leaveGate is called once the change has applied.
func (c *pendingChange) leaveGate() {
	c.gate.pending.Remove(c.place)
	c.applied.fire()
	c.releaseFetches()
}

// afterRecall holds back a relay's fetch of something that is being recalled from the caches.
//
// A recall from thousands of clients takes a tenth of a second. An answer in that time could not be kept, so each relay
// would ask again and again for the clients that poll. A paused client can make a recall last a whole second, and the
// fetches do not wait for that.
func (g *gate) afterRecall(st *stream, q *wire.Query, answer func()) {
	change, _ := g.findAltering(q.Path, cacheKey(q))
	if change == nil || change.proposed || !time.Now().Before(change.holdsUntil) {
		answer()
		return
	}
	st.await(func(goOn func()) {
		if change.held = append(change.held, goOn); len(change.held) == 1 {
			g.alarms.at(change.holdsUntil, change.releaseFetches)
		}
	}, answer)
}

func (c *pendingChange) releaseFetches() {
	for _, goOn := range takeFront(&c.held, len(c.held)) {
		goOn()
	}
}

// mayAlter reports whether a pending change may alter the cache entry for path with that key. Past
// maxGateSearch it says yes, which only keeps one answer out of a cache.
func (g *gate) mayAlter(path, key string) bool {
	change, gaveUp := g.findAltering(path, key)
	return change != nil || gaveUp
}

func (g *gate) findAltering(path, key string) (_ *pendingChange, gaveUp bool) {
	work := 0
	for e := g.pending.Front(); e != nil; e = e.Next() {
		change := e.Value.(*pendingChange)
		for _, step := range change.steps {
			if work++; work > maxGateSearch {
				return nil, true
			}
			if !wire.Within(path, step.Path) && !wire.Within(step.Path, path) {
				continue
			}
			work += len(step.Path) / 2
			for keys := range cache.Altered(step, g.machine) {
				if keys.Include(path, key) {
					return change, false
				}
			}
		}
	}
	return nil, false
}
