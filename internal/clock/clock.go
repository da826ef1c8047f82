// Package clock tells the time that leases are counted in: it never steps, and it goes on while
// the machine is suspended.
package clock

import (
	"math"
	"time"
)

// Unreadable is the reading when the system refuses to tell the time, as a seccomp filter can make it do.
// It is later than every deadline, so every lease reads as over. Adding a lease to it overflows into the
// distant past, so a lease that is counted from it is over too.
const Unreadable = time.Duration(math.MaxInt64)
