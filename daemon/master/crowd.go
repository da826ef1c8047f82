package master

import (
	"time"

	"chubby/internal/wire"
)

const (
	// crowdSize is how many sessions it takes, coming back after a fail-over, to hold one another up.
	crowdSize = 1000
	// crowdLull is how long a crowd is assumed to last after a sign of it. It outlasts a client's pause
	// between two attempts to connect.
	crowdLull = 2 * time.Second
	// latecomerGrace is how long past its lease a session is spared while a few others are still arriving.
	latecomerGrace = 500 * time.Millisecond
)

// crowd notices when clients keep one another from the master. After a fail-over, 10,000 of them may
// all connect at once. One that is still in that queue when its lease ends is not to blame.
type crowd struct {
	lastBacklog func() time.Time // see Config.LastBacklog; may be nil
	relayQueued time.Time        // when another replica last said the same of its clients
	arrivals    int              // sessions of earlier masters that have come to this one
	lastArrival time.Time
}

func (c *crowd) noteArrival() { c.arrivals, c.lastArrival = c.arrivals+1, time.Now() }

// present reports whether live clients may be unable to get through for one another.
func (c *crowd) present() bool {
	return c.arrivals > crowdSize && time.Since(c.lastArrival) < crowdLull || c.untilQueueIsGone() > 0
}

// untilQueueIsGone is positive while clients have lately had to queue for their handshakes.
func (c *crowd) untilQueueIsGone() time.Duration {
	last := c.relayQueued
	if c.lastBacklog != nil && c.lastBacklog().After(last) {
		last = c.lastBacklog()
	}
	return max(0, time.Until(last.Add(crowdLull)))
}

// spare returns how long to wait before expiring a session whose lease has that much left.
func (c *crowd) spare(s *session, left time.Duration) time.Duration {
	spared := left
	switch arriving := time.Until(c.lastArrival.Add(crowdLull)); {
	case c.arrivals > crowdSize: // so many also delay the KeepAlives of those who have arrived
		spared = max(spared, arriving)
	case !s.arrived:
		spared = max(spared, min(arriving, left+latecomerGrace))
	}
	// Anyone can cause a queue of handshakes, and must not keep a dead holder's lock from moving for ever.
	if queueing := c.untilQueueIsGone(); s.stream == nil && queueing < left+wire.MaxLease {
		spared = max(spared, queueing)
	}
	return spared
}
