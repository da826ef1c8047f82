package master

// sweeps is the sweeps that are under way, by the cache keys of each file and of its directory's listing, and
// by the treeKey of each subtree that it is in.
type sweeps map[string]*sweepGroup

// treeKey is no cache key.
func treeKey(path string) string { return "*" + path }

// sweepGroup is the sweeps at one key that a call must wait for. A directory may have 65,536 sweeps under
// way and as many calls waiting, so the calls wait for the group and not for each sweep. Sweeps that
// come after a call start a new group, or a steady stream of them would keep that call waiting for ever.
type sweepGroup struct {
	pending *countdown
	gone    signal
}

// add enters a sweep, which is over when applied fires.
func (s sweeps) add(key string, applied *signal) {
	earlier := s[key]
	if earlier != nil && len(earlier.gone.waiters) == 0 {
		applied.holdUp(earlier.pending)
		return
	}
	g := &sweepGroup{}
	g.pending = newCountdown(func() {
		if s[key] == g {
			delete(s, key)
		}
		g.gone.fire()
	})
	if earlier != nil {
		earlier.gone.holdUp(g.pending)
	}
	s[key] = g
	applied.holdUp(g.pending)
	g.pending.done()
}

// await holds up swept until the present sweeps at a key are over.
func (s sweeps) await(key string, swept *countdown) {
	if g := s[key]; g != nil {
		g.gone.holdUp(swept)
	}
}
