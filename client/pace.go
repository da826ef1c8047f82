package client

import "time"

// crowdPatience is what a member asks for when it has some hundreds of clients.
const crowdPatience = 20 * time.Millisecond

// pace is how a session's search for the master spends the time that the lease leaves it.
// The zero value is for a search that has no session.
type pace struct {
	avoid string // the address of a link that is silent but not broken
	// After a fail-over, 10,000 idle sessions would all start their handshakes at once, and swamp the new
	// master. So while nobody waits for a search, it puts off each attempt by up to slack. That ends when
	// hurry is closed.
	hurry <-chan struct{}
	slack time.Duration
	// patience is what the session's last member asked for. Its other clients may all be searching too.
	patience time.Duration
	// jitter puts off the first attempt. A member that had thousands of clients has died, and nobody waits for a call.
	jitter time.Duration
	// leaseLeft is negative once the session's lease has run out. It is nil if there is no session.
	leaseLeft func() time.Duration
}

// unhurried reports whether nobody waits for the search yet.
func (p pace) unhurried() bool {
	select {
	case <-p.hurry:
		return false
	default:
		return p.hurry != nil && p.slack > 0
	}
}

// paced lengthens a wait to the slack, if nobody is waiting.
func (p pace) paced(d time.Duration) time.Duration {
	if p.unhurried() {
		return max(d, p.slack)
	}
	return d
}

func (p pace) leaseRuns() bool { return p.leaseLeft != nil && p.leaseLeft() > 0 }

// handshakeTime is how long a member that has taken the connection may need for the handshake, since all the
// clients of the session's last member may be ahead in its queue.
func (p pace) handshakeTime() time.Duration {
	if !p.leaseRuns() {
		return handshakeDelay + 16*p.patience
	}
	return handshakeDelay + min(16*p.patience, p.leaseLeft()*2/3)
}

// inCrowd reports whether hundreds of others may be searching too.
func (p pace) inCrowd() bool { return p.patience > crowdPatience }
