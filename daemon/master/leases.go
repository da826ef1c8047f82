package master

import (
	"cmp"
	"time"

	"chubby/internal/state"
	"chubby/internal/wire"
)

// reconnectLull is how long sessions are spared after a sign that clients are queueing to
// reconnect. It outlasts a client's pause between two attempts.
const reconnectLull = 2 * time.Second

// crowd is how many sessions it takes, coming back after a fail-over, to hold one another up.
const crowd = 1000

// latecomerGrace is how long past its lease a session is spared while others are still finding a new master.
const latecomerGrace = 500 * time.Millisecond

// lateKeepAlive is how long after a KeepAlive was due its session counts as silent.
const lateKeepAlive = 250 * time.Millisecond

var (
	errExpired = wire.Errorf(wire.Code_SESSION_EXPIRED, "the session has expired, and its locks and ephemeral files are gone; connect again")
	errDoomed  = wire.Errorf(wire.Code_SESSION_EXPIRED, "an administrator expired the session or revoked its credentials; connect again")
)

// session is the master's side of a lease.
type session struct {
	*wire.OpenSession
	id       uint64
	deadline time.Duration // on the serving clock; no lease that was or will be sent for a request so far lasts longer
	stream   *stream
	epoch    uint64
	found    bool       // it has reached this master
	doomed   bool       // by an administrator: never renewed again
	ending   bool       // its end is proposed: never renewed again in this term
	farewell *countdown // runs once the session has ended and its orphaned files are gone

	timed       bool   // the machine has a timer for it, or soon may
	timedBy     uint64 // the ticket of the last command that started that
	timerQueued bool

	caching     bool      // the replicated flag is set, and no command that clears it is on its way
	clearedBy   uint64    // the ticket of the last command that cleared it
	cacheWanted time.Time // the end of the last cache lease that it asked for
	cache       *cacher
}

func (s *session) lease() time.Duration { return time.Duration(s.LeaseMs) * time.Millisecond }

func (s *session) renewable() bool { return !s.doomed && !s.ending }

// admit starts the leases of new sessions, and of all of them under a new master. That is a full lease,
// since the old master may just have renewed it, unless the machine has a timer for the session.
func (r *reign) admit(ids []uint64) {
	for _, id := range ids {
		info, ok := r.machine.Session(id)
		if !ok {
			continue
		}
		s := &session{OpenSession: info.OpenSession, id: id}
		s.farewell = newCountdown(s.sayFarewell)
		remaining := s.lease()
		if left, running := r.machine.Timer(id); running {
			remaining, s.timed = left, true
		}
		s.deadline = r.served.now() + remaining
		r.sessions[id] = s
		r.checkLeaseAfter(min(remaining, firstElapse), id)
		if info.Caching {
			s.caching = true
			r.clearFlagWhenIdle(s)
		}
	}
}

func (r *reign) checkLeaseAfter(wait time.Duration, id uint64) {
	r.at(time.Now().Add(wait), func() {
		s := r.sessions[id]
		if s == nil || s.ending {
			return
		}
		left, wait := r.untilExpiry(s), r.untilSilent(s)
		if left <= 0 {
			r.counters.Expiries++
			r.endSession(s, nil)
			return
		}
		if wait <= 0 {
			r.startTimer(s)
			wait = s.lease() / 4
		}
		r.checkLeaseAfter(min(wait, left), id)
	})
}

// untilSilent is not positive for a session that has missed a KeepAlive, or has yet to find this master.
func (r *reign) untilSilent(s *session) time.Duration {
	if !s.found {
		return 0
	}
	return s.deadline - s.lease()*3/4 + lateKeepAlive - r.served.now()
}

// untilExpiry is what is left of the lease, or longer where other clients may be why nothing was heard.
func (r *reign) untilExpiry(s *session) time.Duration {
	left := s.deadline - r.served.now()
	spared := left
	switch returning := time.Until(r.resumed.Add(reconnectLull)); {
	case r.returned > crowd: // which also delays the KeepAlives of those who are back
		spared = max(spared, returning)
	case !s.found:
		spared = max(spared, min(returning, left+latecomerGrace))
	}
	// Only for so long, or a crowd of strangers could keep a dead holder's lock from moving.
	if queueing := r.untilQueueIsGone(); s.stream == nil && queueing < left+wire.MaxLease {
		spared = max(spared, queueing)
	}
	return spared
}

// untilQueueIsGone is positive while clients have lately had to queue for their handshakes.
func (r *reign) untilQueueIsGone() time.Duration {
	if r.LastBacklog == nil {
		return 0
	}
	return max(0, time.Until(r.LastBacklog().Add(reconnectLull)))
}

// crowded reports whether live clients may be unable to get through for one another.
func (r *reign) crowded() bool {
	return r.returned > crowd && time.Since(r.resumed) < reconnectLull || r.untilQueueIsGone() > 0
}

func (r *reign) endSession(s *session, then func(*wire.Result)) {
	s.ending = true
	r.decide(&wire.Command{Op: &wire.Command_EndSession{EndSession: &wire.EndSession{Session: s.id}}}, then)
}

// attach makes st the session's stream. Its client has emptied its cache.
func (r *reign) attach(st *stream, epoch uint64) {
	s := st.session
	if r.sessions[s.id] != s {
		st.refuse(errExpired)
		return
	}
	if epoch <= s.epoch {
		st.close()
		return
	}
	if s.stream != nil {
		s.stream.close()
	}
	r.dropCache(s)
	s.stream, s.epoch = st, epoch
	if !s.found {
		s.found, r.resumed = true, time.Now()
		r.returned++
	}
	if s.doomed {
		st.sendRefusal(errDoomed)
	}
}

// onKeepAlive extends the lease here at once, and for the client only after a quorum round.
// The client counts from its sending, so its deadline comes first.
func (r *reign) onKeepAlive(st *stream, stamp int64) {
	s := st.session
	if !s.renewable() || st.keepAlives >= 2 { // a client has only one unanswered
		return
	}
	r.counters.KeepAlives++
	st.keepAlives++
	s.deadline = max(s.deadline, r.served.now()+s.lease())
	r.whenRenewable(st, func() {
		if st.keepAlives--; !s.renewable() {
			return
		}
		renewal := &wire.Renewal{Stamp: stamp, Broken: r.machine.BrokenRequests(s.id)}
		if st.lagging == 0 {
			renewal.Index = r.machine.Index()
		}
		st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Renewal{Renewal: renewal}})
	})
}

// doom tells a session that it will not be renewed. It ends when its client closes it, or when
// its lease is over.
func (r *reign) doom(id uint64) {
	if s := r.sessions[id]; s != nil {
		s.doomed = true
		if s.stream != nil {
			s.stream.sendRefusal(errDoomed)
		}
	}
}

// breakHold tells a holder of a forced release. Every later lease carries the mark, so the hold
// can go once the leases given so far are over.
func (r *reign) breakHold(request state.Forced) {
	s := r.sessions[request.Session]
	if s == nil {
		return
	}
	if s.stream != nil {
		s.stream.send(&wire.ServerMessage{Body: &wire.ServerMessage_Broken{Broken: &wire.Broken{Requests: []uint64{request.Request}}}})
	}
	r.decideAfter(request.Number, s.deadline-r.served.now(), &wire.Command{Op: &wire.Command_Reap{Reap: request.RequestRef}})
}

// bury forgets ended sessions and sweeps orphaned files. A client hears of its session's end
// only once its files are gone.
func (r *reign) bury(ended []uint64, orphans []*wire.Orphan) {
	var gone []*session
	owners := map[uint64]*session{}
	for _, id := range ended {
		if s := r.sessions[id]; s != nil {
			s.ending = true
			delete(r.sessions, id)
			r.dropCache(s)
			gone, owners[id] = append(gone, s), s
		}
	}
	for _, orphan := range orphans {
		var farewell *countdown
		if s := cmp.Or(owners[orphan.Session], r.sessions[orphan.Session]); s != nil {
			farewell = s.farewell
		}
		r.sweep(orphan, farewell)
	}
	for _, s := range gone {
		s.farewell.done()
	}
}

func (s *session) sayFarewell() {
	if s.stream != nil {
		s.stream.refuse(errExpired)
	}
}
