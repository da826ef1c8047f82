package proctree

import (
	"context"
	"os"
	"time"

	"chubby/internal/clock"
)

// RoleGuard is for a lease under which some other program plays a role, such as a database's primary. No signal
// ends a role: a hook must take it away, and so there must be a process left to run that hook.
//
// So here too a watchdog starts a holder, on Windows as well. If the watchdog is killed, the holder is told to
// stop. If the holder is killed during a term, the watchdog kills the hook that it was running, and takes over.
type RoleGuard struct{ guard *Guard }

// Signals has the signals that this process and the watchdog get, and os.Kill when the watchdog has died.
func (r RoleGuard) Signals() <-chan os.Signal { return r.guard.Signals }

// CanStart reports whether enough of the lease is left to begin a term.
func (r RoleGuard) CanStart(lease Lease) bool { return r.guard.CanStart(lease) }

// Run runs a hook so that it does not outlive the holder. Only one may run at a time.
func (r RoleGuard) Run(ctx context.Context, hook Hook) error {
	hook.group = func(id int) { r.guard.shared.hookGroup.Store(int64(id)) }
	return hook.Run(ctx)
}

// Begin starts a term. Its context ends with ErrRevoked, or with ErrExpiring when a quarter of the lease is left.
// Call end once the role has been taken away: until then, the holder's death makes the watchdog take over.
func (r RoleGuard) Begin(ctx context.Context, lease Lease) (term context.Context, end func()) {
	g := r.guard
	g.shared.inTerm.Store(true)
	term, cancel := context.WithCancelCause(ctx)
	go func() {
		if lease.WaitInvalid(term) == nil {
			cancel(whyInvalid(lease))
		}
	}()
	go func() {
		for term.Err() == nil {
			now := clock.Now() // before the lease is read, for the reason that publishDeadline gives
			left := lease.Remaining() - g.termMargin()
			if left <= 0 {
				cancel(ErrExpiring)
			}
			g.tree.wakeAt(now + left) // even if this process has been stopped
			select {
			case <-g.tree.changed:
			case <-term.Done():
			case <-time.After(min(left, g.tick())):
			}
		}
	}()
	return term, func() {
		cancel(nil)
		g.shared.inTerm.Store(false)
	}
}
