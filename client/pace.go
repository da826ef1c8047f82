package client

import "time"

// pace is how a session's search for the master spends the time that the lease leaves it.
// The zero value is for a search that has no session.
type pace struct {
	avoid string // the address of a link that is silent but not broken
	// If set, nobody waits for the search until this is closed. It then spares a new master the
	// handshakes of all its clients at once, and of each client several times.
	hurry <-chan struct{}
	slack time.Duration // the longest that such a search puts off an attempt
	// leaseLeft is negative once the session's lease has run out. It is nil if there is no session.
	leaseLeft func() time.Duration
}

func (p pace) leisurely() bool {
	select {
	case <-p.hurry:
		return false
	default:
		return p.hurry != nil && p.slack > 0
	}
}

// atLeisure lengthens a wait to the slack, if nobody is waiting.
func (p pace) atLeisure(d time.Duration) time.Duration {
	if p.leisurely() {
		return max(d, p.slack)
	}
	return d
}

func (p pace) leaseRuns() bool { return p.leaseLeft != nil && p.leaseLeft() > 0 }

// pace lets an idle session on the network put off each attempt by a third of what is left of its lease.
//
// Several such waits can add up, as when the old master's host has fallen silent and is tried first.
// `chubby lock` ends its command with a quarter of the lease left, so all leisure ends at a third.
func (s *Session) pace() pace {
	p := pace{leaseLeft: func() time.Duration { return s.leaseEnd() - s.opts.Clock() }}
	leisure := p.leaseLeft() - s.opts.Lease/3
	switch {
	case s.link != nil:
		p.avoid = s.address
	case s.endpoints.local || s.farewell != nil || s.inFlight()+len(s.queries)+len(s.watches) > 0 || s.opts.Clock() < s.readingUntil:
	case leisure > 0:
		hurry := make(chan struct{})
		s.hurry, p.hurry, p.slack = hurry, hurry, min(leisure, p.leaseLeft()/3)
		time.AfterFunc(leisure, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.hurry == hurry {
				s.hurrySearch()
			}
		})
	}
	return p
}

func (s *Session) hurrySearch() {
	if s.hurry != nil {
		close(s.hurry)
		s.hurry = nil
	}
}
