package master

import (
	"time"

	"chubby/internal/wire"
)

// reconnectLull is how long sessions are spared after a sign that clients are queueing to
// reconnect. It outlasts a client's pause between two attempts.
const reconnectLull = 2 * time.Second

// crowd is how many sessions it takes, coming back after a fail-over, to hold one another up.
const crowd = 1000

var (
	errExpired = wire.Errorf(wire.Code_SESSION_EXPIRED, "the session has expired, and its locks and ephemeral files are gone; connect again")
	errDoomed  = wire.Errorf(wire.Code_SESSION_EXPIRED, "an administrator expired the session or revoked its credentials; connect again")
)

// session is the master's side of a lease.
type session struct {
	*wire.OpenSession
	id       uint64
	deadline time.Time // no lease that was or will be sent for a request so far lasts longer
	stream   *stream
	epoch    uint64
	found    bool // it has reached this master
	doomed   bool // by an administrator: never renewed again
	ending   bool // its end is proposed: never renewed again in this term

	caching     bool      // the replicated flag is set, and no command that clears it is on its way
	clearedBy   uint64    // the ticket of the last command that cleared it
	cacheWanted time.Time // the end of the last cache lease that it asked for
	cache       *cacher
}

func (s *session) lease() time.Duration { return time.Duration(s.LeaseMs) * time.Millisecond }

func (s *session) renewable() bool { return !s.doomed && !s.ending }

// admit gives sessions a full lease: new ones, and all of them under a new master.
func (r *reign) admit(ids []uint64) {
	for _, id := range ids {
		info, ok := r.machine.Session(id)
		if !ok {
			continue
		}
		s := &session{OpenSession: info.OpenSession, id: id}
		s.deadline = time.Now().Add(s.lease())
		r.sessions[id] = s
		r.checkLeaseAt(s.deadline, id)
		if info.Caching {
			s.caching = true
			r.clearFlagWhenIdle(s)
		}
	}
}

func (r *reign) checkLeaseAt(when time.Time, id uint64) {
	r.at(when, func() {
		s := r.sessions[id]
		if s == nil || s.ending {
			return
		}
		if due := r.expiryOf(s); time.Now().Before(due) {
			r.checkLeaseAt(due, id)
			return
		}
		r.counters.Expiries++
		r.endSession(s, nil)
	})
}

// expiryOf is the deadline, put off where the master itself may be why nothing was heard.
func (r *reign) expiryOf(s *session) time.Time {
	due := latest(s.deadline, r.stallEnd.Add(min(r.stall, s.lease())))
	if !s.found || r.returned > crowd { // a crowd also delays the KeepAlives of those who are back
		due = latest(due, r.resumed.Add(reconnectLull))
	}
	if s.stream == nil && r.LastBacklog != nil {
		// Only for so long, or a crowd of strangers could keep a dead holder's lock from moving.
		if spared := r.LastBacklog().Add(reconnectLull); spared.Before(s.deadline.Add(wire.MaxLease)) {
			due = latest(due, spared)
		}
	}
	return due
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
	if !s.renewable() {
		return
	}
	r.counters.KeepAlives++
	s.deadline = time.Now().Add(s.lease())
	r.confirm(st, func() {
		if !s.renewable() {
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
func (r *reign) breakHold(request *wire.RequestRef) {
	s := r.sessions[request.Session]
	if s == nil {
		return
	}
	if s.stream != nil {
		s.stream.send(&wire.ServerMessage{Body: &wire.ServerMessage_Broken{Broken: &wire.Broken{Requests: []uint64{request.Request}}}})
	}
	r.decideAt(s.deadline, &wire.Command{Op: &wire.Command_Reap{Reap: request}})
}

// bury forgets ended sessions and sweeps orphaned files. A client hears of its session's end
// only once its files are gone.
func (r *reign) bury(ended []uint64, orphans []*wire.Orphan) {
	if len(ended)+len(orphans) == 0 {
		return
	}
	farewells := map[uint64]*countdown{}
	for _, id := range ended {
		if s := r.sessions[id]; s != nil {
			s.ending = true
			delete(r.sessions, id)
			r.dropCache(s)
			farewells[id] = newCountdown(s.sayFarewell)
		}
	}
	for _, orphan := range orphans {
		r.sweep(orphan, farewells[orphan.Session])
	}
	for _, farewell := range farewells {
		farewell.done()
	}
}

func (s *session) sayFarewell() {
	if s.stream != nil {
		s.stream.refuse(errExpired)
	}
}
