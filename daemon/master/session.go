package master

import (
	"time"

	"chubby/internal/wire"
)

// lateKeepAlive is how long after a KeepAlive was due its session counts as silent.
const lateKeepAlive = 250 * time.Millisecond

var (
	errExpired  = wire.Errorf(wire.Code_SESSION_EXPIRED, "the session has expired, and its locks and ephemeral files are gone; connect again")
	errExpiring = wire.Errorf(wire.Code_SESSION_EXPIRED, "an administrator expired the session or revoked its credentials; connect again")
)

// session is what a master knows of a session beyond what the machine does.
type session struct {
	*wire.OpenSession
	cacher

	// For leases.
	deadline       time.Duration // on the serving clock; no lease that was or will be sent for a request so far lasts longer
	stream         *stream       // nil while it has none
	streamNumber   uint64        // from its latest Attach
	arrived        bool          // it has reached this master
	expiring       bool          // by an administrator's order, so it is never renewed again
	keepAliveDelay time.Duration // by how much a relay may put off its next KeepAlive; negative if that is due early
	ended          *countdown    // runs once it has ended and its ephemeral files are gone

	// For timers.
	timed       bool   // the machine has a timer for it, or soon may
	timedBy     uint64 // the ticket of the last command that started that
	timerQueued bool

	// For cacheLeases.
	cache *clientCache // of its latest stream; nil until it asks for a cache lease
}

func (s *session) lease() time.Duration { return time.Duration(s.LeaseMs) * time.Millisecond }

func (s *session) renewable() bool { return !s.expiring && !s.ending }

// untilSilent is not positive for a session that has missed a KeepAlive, or has yet to find this master.
func (s *session) untilSilent(now time.Duration) time.Duration {
	if !s.arrived {
		return 0
	}
	return s.deadline - s.lease()*3/4 + lateKeepAlive + s.keepAliveDelay - now
}

func (s *session) notifyEnded() {
	if s.stream != nil {
		s.stream.refuse(errExpired)
	}
}

// takeStream closes the session's stream, and goes on with another.
func (s *session) takeStream(st *stream, number uint64) {
	if s.stream != nil {
		s.stream.close()
	}
	s.stream, s.streamNumber, s.arrived = st, number, true
	if s.expiring {
		st.sendRefusal(errExpiring)
	}
}
