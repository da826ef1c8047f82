package master

import "time"

// longestPulse is the most that the time between two pulses counts for.
const longestPulse = pulseInterval * 3 / 2

// servingClock measures how long a master has been able to hear its clients. Leases run out on it.
//
// If the process is paused for a minute, no KeepAlive gets through, and that is no client's fault. The
// clock notices by the lateness of its next pulse, and leaves the pause out. It never runs faster than
// real time, so a lease that is over by this clock is over for its client too.
type servingClock struct {
	atPulse   time.Duration
	lastPulse time.Time
}

func (c *servingClock) at(now time.Time) time.Duration {
	return c.atPulse + min(now.Sub(c.lastPulse), longestPulse)
}

func (c *servingClock) now() time.Duration { return c.at(time.Now()) }

func (c *servingClock) pulse(now time.Time) { c.atPulse, c.lastPulse = c.at(now), now }
