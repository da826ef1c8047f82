package reconcile

import (
	"context"
	"time"

	"chubby/daemon/master"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

const (
	// expiryPollInterval bounds a sleep, since the wall clock may be set meanwhile.
	expiryPollInterval = time.Minute
	// expiryPause lets one entry revoke a whole batch of credentials that were issued together.
	expiryPause = time.Second
)

// Credentials revokes those that have expired by the master's wall clock. It runs until ctx ends.
func Credentials(ctx context.Context, cell master.Cell) {
	for ctx.Err() == nil {
		roster, changed := cell.Roster()
		due := expiryPollInterval
		for _, c := range roster.GetCredentials() {
			if c.ExpiresUnixMs != 0 {
				due = min(due, time.Until(time.UnixMilli(c.ExpiresUnixMs)))
			}
		}
		if due > 0 {
			wait.SleepOrWake(ctx, due, changed)
			continue
		}
		// After a failure they are still in the roster, for the next round.
		_, _ = cell.Propose(ctx, &wire.Command{Op: &wire.Command_RevokeCredential{RevokeCredential: &wire.Revoke{Expired: true}}}, nil)
		wait.Sleep(ctx, expiryPause)
	}
}
