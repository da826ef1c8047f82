package master

import (
	"container/list"
	"iter"

	"github.com/tidwall/btree"

	"chubby/internal/wire"
)

// gate keeps caches consistent. A change is proposed only when no cache can still serve anything
// that it would alter, and until it has applied, nothing that it would alter is cached anew.
type gate struct {
	cached        btree.Map[string, *cachedKey]
	changes       list.List              // of *gated: from arrival until applied
	sweeps        map[string]*sweepGroup // by the keys of the file and of its directory's listing
	inherited     map[uint64]struct{}    // sessions that may have an earlier master's cache lease
	inheritedGone event
}

// gated is a command that may change files.
type gated struct {
	steps   []*wire.Step
	place   *list.Element
	applied event
}

// sweepGroup is the sweeps at one key that a call must wait for. A directory may have 65,536 sweeps under
// way and as many calls waiting, so the calls wait for the group and not for each sweep. Sweeps that
// come after a call start a new group, or a steady stream of them would keep that call waiting for ever.
type sweepGroup struct {
	pending *countdown
	gone    event
}

func newGate() gate {
	return gate{sweeps: map[string]*sweepGroup{}, inherited: map[uint64]struct{}{}}
}

// passGate proposes a session's edit when it may. It comes after the sweeps at its paths, so that
// whoever takes over a dead session's lock can take over its files too.
func (r *reign) passGate(p proposal, steps []*wire.Step) {
	if len(r.sweeps) == 0 {
		r.enterGate(p, &gated{steps: steps})
		return
	}
	swept := newCountdown(func() { r.enterGate(p, &gated{steps: steps}) })
	for _, step := range steps {
		r.awaitSweeps(wire.NodeKey(step.Path), swept)
		r.awaitSweeps(wire.ListKey(step.Path), swept)
	}
	swept.done()
}

func (r *reign) enterGate(p proposal, change *gated) {
	p.change, change.place = change, r.changes.PushBack(change)
	if r.cached.Len()+len(r.inherited) == 0 {
		r.enqueue(p, true)
		return
	}
	invalid := newCountdown(func() { r.enqueue(p, true) })
	if len(r.inherited) > 0 {
		r.inheritedGone.holdUp(invalid)
	}
	r.invalidate(change.steps, invalid)
	invalid.done()
}

func (r *reign) leaveGate(change *gated) {
	r.changes.Remove(change.place)
	change.applied.fire()
}

// sweep deletes an orphaned file, and holds up swept, if there is one, until it is gone.
func (r *reign) sweep(orphan *wire.Orphan, swept *countdown) {
	change := &gated{steps: []*wire.Step{{Kind: wire.Step_DELETE, Path: orphan.Path}}}
	r.joinSweeps(wire.NodeKey(orphan.Path), change)
	r.joinSweeps(wire.ListKey(wire.Parent(orphan.Path)), change)
	if swept != nil {
		change.applied.holdUp(swept)
	}
	r.enterGate(r.own(&wire.Command{Op: &wire.Command_Sweep{Sweep: orphan}}, nil), change)
}

func (r *reign) joinSweeps(key string, change *gated) {
	earlier := r.sweeps[key]
	if earlier != nil && len(earlier.gone.waiters) == 0 {
		change.applied.holdUp(earlier.pending)
		return
	}
	g := &sweepGroup{}
	g.pending = newCountdown(func() {
		if r.sweeps[key] == g {
			delete(r.sweeps, key)
		}
		g.gone.fire()
	})
	if earlier != nil {
		earlier.gone.holdUp(g.pending)
	}
	r.sweeps[key] = g
	change.applied.holdUp(g.pending)
	g.pending.done()
}

func (r *reign) awaitSweeps(key string, swept *countdown) {
	if g := r.sweeps[key]; g != nil {
		g.gone.holdUp(swept)
	}
}

// reach is a cache key, and with subtree also every key under that path.
type reach struct {
	key     string
	subtree bool
}

// alters yields what a step would alter if it applied now. That is enough even though the tree
// may differ by then: an entry that this step alters only after another change has come between
// is altered, and so invalidated, by that other change.
func (r *reign) alters(step *wire.Step) iter.Seq[reach] {
	return func(yield func(reach) bool) {
		path := step.Path
		switch step.Kind {
		case wire.Step_CHECK:
		case wire.Step_SET_ACL: // which also governs the missing paths under it
			yield(reach{path, true})
		case wire.Step_DELETE, wire.Step_CLOSE:
			_ = yield(reach{path, true}) && yield(reach{key: wire.ListKey(wire.Parent(path))})
		default:
			if made := r.machine.FirstMissing(path); made != "" {
				_ = yield(reach{made, true}) && yield(reach{key: wire.ListKey(wire.Parent(made))})
			} else {
				yield(reach{key: wire.NodeKey(path)})
			}
		}
	}
}

// maxGateSearch bounds the work of one read on the changes at the gate, which may have millions of steps.
const maxGateSearch = 8192

// changing reports whether a change at the gate may alter the entry for path with that key. Past
// maxGateSearch it says yes, which only keeps one answer out of a cache.
func (r *reign) changing(path, key string) bool {
	work := 0
	for e := r.changes.Front(); e != nil; e = e.Next() {
		for _, step := range e.Value.(*gated).steps {
			if work++; work > maxGateSearch {
				return true
			}
			if !wire.Within(path, step.Path) && !wire.Within(step.Path, path) {
				continue
			}
			work += len(step.Path) / 2
			for reach := range r.alters(step) {
				if reach.key == key || reach.subtree && wire.Within(path, reach.key) {
					return true
				}
			}
		}
	}
	return false
}
