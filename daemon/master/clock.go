package master

import "time"

// longestPulse is the most that the time between two pulses counts for.
const longestPulse = pulseInterval * 3 / 2

// overdueRound is how long a quorum round may take before the master counts as unable to serve.
const overdueRound = 2 * pulseInterval

// servingClock measures how long a master has been able to hear its clients. Leases run out on it.
//
// If the process is paused for a minute, no KeepAlive gets through, and that is no client's fault. The
// clock notices by the lateness of its next pulse, and leaves the pause out. It never runs faster than
// real time, so a lease that is over by this clock is over for its client too.
//
// It also stops while a quorum round is overdue. A master that has lost its quorum can welcome no client that has
// had to reconnect, and if its disk hangs too, it is slow to step down.
type servingClock struct {
	atPulse   time.Duration
	lastPulse time.Time
	// roundBegan is zero unless a quorum round is under way.
	roundBegan time.Time
}

func (c *servingClock) at(now time.Time) time.Duration {
	return c.atPulse + min(now.Sub(c.lastPulse), longestPulse)
}

func (c *servingClock) now() time.Duration { return c.at(time.Now()) }

func (c *servingClock) pulse(now time.Time) {
	if c.roundBegan.IsZero() || now.Sub(c.roundBegan) < overdueRound {
		c.atPulse, c.lastPulse = c.at(now), now
	}
}
