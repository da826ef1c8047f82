package client

import (
	"time"

	"chubby/internal/clock"
	"chubby/internal/wire"
)

// checkClock returns an error with that code if a reading of the lease clock has failed.
// No hold could read valid then, so a session would only keep its locks from others.
func checkClock(now time.Duration, code wire.Code) error {
	if now != clock.Unreadable {
		return nil
	}
	return wire.Errorf(code, "this process cannot read the clock that leases are counted on; let it call clock_gettime for CLOCK_BOOTTIME")
}
