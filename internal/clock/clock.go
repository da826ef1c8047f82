// Package clock tells the time that leases are counted in: it never steps, and it goes on while
// the machine is suspended.
package clock

import (
	"math"
	"time"
)

// Unreadable is the reading when the system refuses to tell the time, as a seccomp filter can make
// it do. No deadline is later, so every lease reads as over. A lease that is counted from such a
// reading wraps round into the distant past, and is over too.
const Unreadable = time.Duration(math.MaxInt64)
