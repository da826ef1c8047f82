package clock

import "time"

var origin = time.Now().Add(-time.Hour)

// Now returns the time since a moment before the process started. On Windows, Go's monotonic
// clock is the interrupt time, which counts sleep and hibernation.
func Now() time.Duration { return time.Since(origin) }
