package master

import (
	"time"

	"chubby/internal/state"
	"chubby/internal/wire"
)

// leases renews sessions, and ends those that fall silent.
type leases struct {
	*tenure
	alarms   *alarms
	proposer *proposer
	timers   *timers
	crowd    *crowd
	sessions map[uint64]*session
}

// start begins the lease of a new session, or of any under a new master. That is a full lease, since the
// old master may just have renewed it, unless the machine has a timer for the session.
func (l *leases) start(id uint64, info state.SessionInfo) *session {
	s := &session{OpenSession: info.OpenSession, id: id}
	s.ended = newCountdown(s.notifyEnded)
	remaining := s.lease()
	if left, running := l.machine.Timer(id); running {
		remaining, s.timed = left, true
	}
	l.sessions[id] = s
	s.deadline = l.alarms.served.now() + remaining
	l.checkAfter(min(remaining, firstElapse), id)
	return s
}

// extend moves a session's deadline to at least that far from now.
func (l *leases) extend(s *session, lease time.Duration) {
	s.deadline = max(s.deadline, l.alarms.served.now()+lease)
}

// checkAfter keeps only the ID, so that a session which has ended takes no memory until its alarm.
func (l *leases) checkAfter(wait time.Duration, id uint64) {
	l.alarms.after(wait, func() {
		s := l.sessions[id]
		if s == nil || s.ending {
			return
		}
		now := l.alarms.served.now()
		left, wait := l.crowd.spare(s, s.deadline-now), s.untilSilent(now)
		if left <= 0 {
			l.counters.Expiries++
			l.end(s, nil)
			return
		}
		if wait <= 0 {
			l.timers.start(s)
			wait = s.lease() / 4
		}
		l.checkAfter(min(wait, left), id)
	})
}

// end proposes the end of a session that has failed. If then is not nil, it gets the result.
func (l *leases) end(s *session, then func(*wire.Result)) {
	s.ending = true
	l.proposer.propose(&wire.Command{Op: &wire.Command_EndSession{EndSession: &wire.EndSession{Session: s.id}}}, then)
}

// onKeepAlive extends the lease here at once, and for the client only after a quorum round. The client
// counts from when it sent the KeepAlive, so its deadline comes before this one.
func (l *leases) onKeepAlive(st *stream, stamp int64) {
	s := st.session
	if !s.renewable() || st.keepAlives >= 2 { // a client that keeps to the protocol has one unanswered
		return
	}
	l.counters.KeepAlives++
	st.keepAlives++
	l.extend(s, s.lease())
	l.timers.whenRenewable(st, func() {
		if st.keepAlives--; !s.renewable() {
			return
		}
		renewal := &wire.Renewal{Stamp: stamp, Forced: l.machine.ForcedRequests(s.id)}
		if st.laggingWatches == 0 {
			renewal.Index = l.machine.Index()
		}
		st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Renewal{Renewal: renewal}})
	})
}

// onExpiring tells a session that it will not be renewed. It ends when its client closes it, or when
// its lease is over.
func (l *leases) onExpiring(id uint64) {
	if s := l.sessions[id]; s != nil {
		s.expiring = true
		if s.stream != nil {
			s.stream.sendRefusal(errExpiring)
		}
	}
}

// onForced tells a holder of a forced release. The holder may be cut off and not hear. But every later
// renewal names the hold too, so once the leases given so far are over, the hold reads invalid either way.
func (l *leases) onForced(hold state.Forced) {
	s := l.sessions[hold.Session]
	if s == nil {
		return
	}
	if s.stream != nil {
		s.stream.send(&wire.ServerMessage{Body: &wire.ServerMessage_Forced{Forced: &wire.Forced{Requests: []uint64{hold.Request}}}})
	}
	l.timers.proposeAfter(hold.Number, s.deadline-l.alarms.served.now(), &wire.Command{Op: &wire.Command_Evict{Evict: hold.RequestRef}})
}
