package master

import (
	"strings"
	"time"

	"chubby/internal/wire"
)

func (s *Server) onHello(st *stream) {
	switch hello := st.hello; {
	case hello.Version != wire.Version:
		st.refuse(wire.Errorf(wire.Code_INVALID_ARGUMENT, "the client speaks version %d of the protocol and this member version %d; upgrade the older", hello.Version, wire.Version))
	case len(st.link.streams) > wire.MaxSessions:
		st.refuse(wire.Errorf(wire.Code_LIMIT_EXCEEDED, "this host has %d connections to the cell, which is the limit", wire.MaxSessions))
	case hello.Status:
		go s.tellStatus(st)
	case hello.Digest != 0 && st.link.origin.Replica && hello.Peer == nil && s.Verifier != nil:
		go s.tellDigest(st, hello.Digest)
	default:
		s.parked[st] = struct{}{}
		if s.reign == nil || !s.reign.greet(st) {
			s.direct(st)
		}
	}
}

func (s *Server) tellStatus(st *stream) {
	status := s.Host.Status(s.ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Status{Status: status}})
	st.close()
}

func (s *Server) tellDigest(st *stream, index uint64) {
	digest := s.Verifier.Digest(s.ctx, index)
	s.mu.Lock()
	defer s.mu.Unlock()
	st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Digest{Digest: digest}})
	st.close()
}

// trackMaster starts telling parked streams of each change of master.
func (s *Server) trackMaster() {
	changed := s.learnMaster()
	go func() {
		for {
			select {
			case <-changed:
				changed = s.learnMaster()
			case <-s.ctx.Done():
				return
			}
		}
	}()
}

func (s *Server) learnMaster() <-chan struct{} {
	redirect, changed := s.Host.Master()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.redirect = redirect
	for st := range s.parked {
		s.direct(st)
	}
	return changed
}

// direct tells a parked stream where the master is. A relay's client cannot go there, so it is
// sent back to its relay.
func (s *Server) direct(st *stream) {
	redirect := s.redirect
	elsewhere := redirect.GetMember() != "" && redirect.Member != s.ID
	switch {
	case st.hello.Locate:
	case st.link.origin.Member:
		if elsewhere {
			st.close()
		}
		return
	case !elsewhere:
		redirect = &wire.Redirect{}
	}
	st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Redirect{Redirect: redirect}})
}

// greet takes up a parked Hello, unless it is not for this master.
func (r *reign) greet(st *stream) bool {
	hello := st.hello
	if hello.Locate {
		return false
	}
	delete(r.parked, st)
	st.reign, st.link.served = r, true
	switch origin := st.link.origin; {
	case hello.Death != nil:
		r.onDeath(st, hello.Death)
	case origin.Member && hello.Peer.GetUser() == "":
		st.refuse(wire.Errorf(wire.Code_PERMISSION_DENIED, "a member's certificate opens no session; use its local socket, or `chubby credentials issue`"))
	case hello.Session == 0:
		r.open(st)
	case hello.Term > r.term.Number():
		// Either this master has been replaced, and the round fails, or the client's term is that of a
		// cell from before a restore, whose daemon had this same socket.
		r.confirm(st, func() { st.refuse(errExpired) })
	default:
		r.confirm(st, func() { r.resume(st) })
	}
	return true
}

// caller says who a Hello is from. Only the connection and the relay are believed.
func (st *stream) caller() *wire.OpenSession {
	hello, origin := st.hello, st.link.origin
	caller := &wire.OpenSession{
		Key: hello.Key, LeaseMs: hello.LeaseMs, Principal: origin.Name, Admin: origin.Admin, Via: origin.ID,
		Host: shorten(hello.Host), Pid: hello.Pid,
	}
	if peer := hello.Peer; origin.Member {
		caller.Principal = shorten(peer.User) + "@" + origin.Name
		caller.Admin = peer.Privileged && origin.Replica
		caller.Host, caller.Pid, caller.Witnessed = origin.Name, peer.Pid, peer.Witnessed
	}
	return caller
}

func shorten(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), wire.MaxNameBytes)], "?")
}

// open starts a session. Its commit is the quorum round for its first lease.
func (r *reign) open(st *stream) {
	if err := wire.CheckLease(time.Duration(st.hello.LeaseMs) * time.Millisecond); err != nil {
		st.refuse(err)
		return
	}
	r.decide(&wire.Command{Op: &wire.Command_OpenSession{OpenSession: st.caller()}}, func(result *wire.Result) {
		if s := r.sessions[result.Session]; s != nil && !s.doomed {
			s.found = true
			r.welcome(st, s, &wire.Renewal{})
		} else if result.Error != nil {
			st.refuse(result.Error)
		} else {
			st.close()
		}
	})
}

func (r *reign) resume(st *stream) {
	s, caller := r.sessions[st.hello.Session], st.caller()
	switch {
	case s == nil || s.Key != caller.Key || s.Principal != caller.Principal || s.Via != caller.Via:
		st.refuse(errExpired)
	case s.doomed:
		st.refuse(errDoomed)
	case s.ending:
		st.refuse(errExpired)
	default:
		r.welcome(st, s, nil)
	}
}

func (r *reign) welcome(st *stream, s *session, renewal *wire.Renewal) {
	peer := st.hello.Peer
	welcome := &wire.Welcome{
		Session: s.id, Term: r.term.Number(), Cell: r.Cell, Principal: s.Principal, Renewal: renewal, NewestVersion: wire.NewestCellVersion,
		Witnessed: s.Witnessed && peer.GetWitnessed() && peer.GetPid() == s.Pid,
	}
	if !st.link.origin.Member {
		welcome.Addresses = r.Host.Addresses()
	}
	st.session, st.newestVersion, st.hello = s, max(st.hello.NewestVersion, wire.CellVersion1), nil
	st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Welcome{Welcome: welcome}})
}

// onDeath ends a session on the word of the member that it was opened through.
func (r *reign) onDeath(st *stream, death *wire.Death) {
	s, origin := r.sessions[death.Session], st.link.origin
	switch {
	case s == nil:
		r.confirm(st, func() { st.refuse(errExpired) })
	case !origin.Member || !s.Witnessed || s.Via != origin.ID || s.Key != death.Key || s.Pid != death.Pid:
		st.refuse(wire.Errorf(wire.Code_PERMISSION_DENIED, "session %d is not this member's to witness", s.id))
	default:
		r.counters.Deaths++
		r.endSession(s, func(*wire.Result) { st.refuse(errExpired) })
	}
}
