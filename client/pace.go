package client

import "time"

// pace slows a search down.
type pace struct {
	avoid string // the address of a link that is silent but not broken
	// If set, nobody waits for the search until this is closed. It then spares a new master the
	// handshakes of all its clients at once, and of each client several times.
	hurry <-chan struct{}
	slack time.Duration // the longest that such a search puts off an attempt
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

// pace lets an idle session on the network take a third of what is left of its lease.
func (s *Session) pace() pace {
	switch {
	case s.link != nil:
		return pace{avoid: s.address}
	case s.endpoints.local || s.farewell != nil || s.inFlight()+len(s.queries)+len(s.watches) > 0 || s.opts.Clock() < s.readingUntil:
		return pace{}
	}
	s.hurry = make(chan struct{})
	return pace{hurry: s.hurry, slack: (s.leaseEnd() - s.opts.Clock()) / 3}
}

func (s *Session) hurrySearch() {
	if s.hurry != nil {
		close(s.hurry)
		s.hurry = nil
	}
}
