package proctree

import (
	"time"

	"golang.org/x/sys/unix"
)

// RunRole is Run for a role. If the holder dies during a term, the result is ErrGuardKilled, and the caller
// must take the role away.
func RunRole(lease time.Duration, hold func(RoleGuard) int) (int, error) {
	return runPair(lease, func(g *Guard) int {
		// This process waits only for its hooks, so the orphans that they leave must go to the watchdog.
		_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
		return hold(RoleGuard{g})
	}, (*Guard).watchRole)
}

// watchRole passes signals on to the holder until that exits.
func (g *Guard) watchRole() (int, error) {
	for !g.tree.exited() {
		select {
		case sig := <-g.Signals:
			g.tree.signalChild(sig)
		case <-g.tree.changed:
		}
	}
	if group := g.shared.hookGroup.Load(); group != 0 {
		killGroup(int(group))
	}
	if g.shared.inTerm.Load() {
		return 0, ErrGuardKilled
	}
	return g.tree.code, nil
}
