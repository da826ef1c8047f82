package master

import (
	"time"

	"chubby/internal/state"
	"chubby/internal/wire"
)

// resumeTime is what a new master allows for each session that a relay may be bringing to it, before it records
// timers for those that have not come.
const resumeTime = 50 * time.Microsecond

const checksAtOnce = 512

// leases renews sessions, and ends those that fall silent.
type leases struct {
	*tenure
	alarms   *alarms
	proposer *proposer
	timers   *timers
	crowd    *crowd
	sessions map[uint64]*session
	counts   map[string]int // of the sessions, by principal

	began  time.Time
	checks map[time.Duration]*[]uint64 // the sessions that share an alarm, by its time since began
}

// start begins the lease of a new session, or of any under a new master. That is a full lease, since the
// old master may just have renewed it, unless the machine has a timer for the session.
func (l *leases) start(id uint64, info state.SessionInfo) *session {
	s := &session{OpenSession: info.OpenSession, cacher: cacher{id: id}}
	s.ended = newCountdown(s.notifyEnded)
	remaining := s.lease()
	if left, running := l.machine.Timer(id); running {
		remaining, s.timed = left, true
	}
	l.sessions[id] = s
	l.counts[s.Principal]++
	s.deadline = l.alarms.served.now() + remaining
	l.checkAfter(min(remaining, firstElapse+min(time.Duration(len(l.sessions))*resumeTime, time.Second)), min(remaining/64, time.Millisecond), id)
	return s
}

// forget is for a session that has ended.
func (l *leases) forget(s *session) {
	s.ending = true
	delete(l.sessions, s.id)
	if l.counts[s.Principal]--; l.counts[s.Principal] == 0 {
		delete(l.counts, s.Principal)
	}
}

// checkRoom keeps the last of the cell's sessions from a principal that leaks them.
func (l *leases) checkRoom(principal string) *wire.Error {
	if len(l.sessions) < wire.CrowdedSessions || l.counts[principal] < wire.SpareSessions {
		return nil
	}
	return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "%q has %d sessions, and the limit is %d while the cell has over %d; close some, or share one among a program's threads",
		principal, l.counts[principal], wire.SpareSessions, wire.CrowdedSessions)
}

// extend moves a session's deadline to at least that far from now.
func (l *leases) extend(s *session, lease time.Duration) {
	s.deadline = max(s.deadline, l.alarms.served.now()+lease)
}

// checkAfter has a session checked after a wait. The check may be up to some slack late. Those that are due at about
// the same time then share an alarm, where 10,000 sessions would wake the master 3,000 times a second.
//
// It keeps only the ID, so that a session which has ended takes no memory until its alarm.
func (l *leases) checkAfter(wait, slack time.Duration, id uint64) {
	due := time.Since(l.began) + wait
	if slack > 0 {
		due = (due + slack - 1) / slack * slack
	}
	ids := l.checks[due]
	if ids == nil || len(*ids) >= checksAtOnce {
		ids = new([]uint64)
		l.checks[due] = ids
		l.alarms.at(l.began.Add(due), func() {
			delete(l.checks, due)
			now := l.alarms.served.now()
			for _, id := range *ids {
				l.check(id, now)
			}
		})
	}
	*ids = append(*ids, id)
}

func (l *leases) check(id uint64, now time.Duration) {
	s := l.sessions[id]
	if s == nil || s.ending {
		return
	}
	left, wait := l.crowd.spare(s, s.deadline-now), s.untilSilent(now)
	if left <= 0 {
		l.counters.Expiries++
		l.end(s, false, nil)
		return
	}
	if wait <= 0 {
		l.timers.start(s)
		wait = s.lease() / 4
	}
	l.checkBefore(wait, left, s)
}

// checkBefore checks a session after a wait, or else just as its lease runs out.
func (l *leases) checkBefore(wait, left time.Duration, s *session) {
	if slack := s.lease() / 64; wait+slack < left {
		l.checkAfter(wait, slack, s.id)
	} else {
		l.checkAfter(max(min(wait, left), time.Millisecond), 0, s.id) // no sooner, since the serving clock may have stopped
	}
}

// end proposes the end of a session that has failed. If then is not nil, it gets the result.
func (l *leases) end(s *session, died bool, then func(*wire.Result)) {
	s.ending = true
	died = died && l.machine.Version() >= wire.CellVersion2 // version 1 does not know that field
	l.proposer.propose(&wire.Command{Op: &wire.Command_EndSession{EndSession: &wire.EndSession{Session: s.id, Died: died}}}, then)
}

// onKeepAlive extends the lease here at once, and for the client only after a quorum round. The client
// counts from when it sent the KeepAlive, so its deadline comes before this one.
func (l *leases) onKeepAlive(st *stream, stamp int64) {
	s := st.session
	if !s.renewable() || st.keepAlives >= 2 { // a client that keeps to the protocol has one unanswered
		return
	}
	st.keepAlives++
	l.hear(st)
	l.timers.whenRenewable(st, func() {
		st.keepAlives--
		l.sendRenewal(st, stamp)
	})
}

// hear counts a KeepAlive.
func (l *leases) hear(st *stream) {
	s := st.session
	l.counters.KeepAlives++
	l.extend(s, s.lease())
	if s.keepAliveDelay = 0; st.link.sharing != nil {
		s.keepAliveDelay = wire.KeepAliveDelay(s.lease())
	}
}

func (l *leases) sendRenewal(st *stream, stamp int64) {
	if !st.session.renewable() {
		return
	}
	renewal := &wire.Renewal{Stamp: stamp, Forced: l.machine.ForcedRequests(st.session.id)}
	if st.laggingWatches == 0 && st.link.sharing == nil {
		renewal.Index = l.machine.Index()
	}
	st.sendAs("", &wire.ServerMessage{Body: &wire.ServerMessage_Renewal{Renewal: renewal}})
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
