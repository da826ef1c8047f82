package master

import (
	"strings"
	"time"

	"chubby/internal/wire"
)

// greeter answers the Hellos that only a master can: it opens sessions, resumes them, and takes reports of death.
type greeter struct {
	*tenure
	proposer *proposer
	rounds   *rounds
	leases   *leases
}

func (g *greeter) greet(st *stream) {
	switch hello := st.hello; {
	case hello.Death != nil:
		g.onDeath(st, hello.Death)
	case st.link.origin.Member && hello.Peer.GetUser() == "":
		st.refuse(wire.Errorf(wire.Code_PERMISSION_DENIED, "a member's certificate opens no session; use its local socket, or `chubby credentials issue`"))
	case hello.Session == 0:
		g.open(st)
	case hello.Term > g.term.Number():
		// Either this master has been replaced, and the round fails, or the client's term is that of a
		// cell from before a restore, whose daemon had this same socket.
		g.rounds.confirm(st, func() { st.refuse(errExpired) })
	default:
		// A master that has been replaced may not know of the session, and must not call it expired.
		g.rounds.confirm(st, func() { g.resume(st) })
	}
}

// caller says who a Hello is from. The principal comes from the connection's certificate and from the
// relay, never from what the client says.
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
func (g *greeter) open(st *stream) {
	if err := wire.CheckLease(time.Duration(st.hello.LeaseMs) * time.Millisecond); err != nil {
		st.refuse(err)
		return
	}
	g.proposer.propose(&wire.Command{Op: &wire.Command_OpenSession{OpenSession: st.caller()}}, func(result *wire.Result) {
		if s := g.leases.sessions[result.Session]; s != nil && !s.expiring {
			s.arrived = true
			g.welcome(st, s, &wire.Renewal{})
		} else if result.Error != nil {
			st.refuse(result.Error)
		} else {
			st.close() // its credentials were revoked in the same entry, as its next Hello will hear
		}
	})
}

func (g *greeter) resume(st *stream) {
	s, caller := g.leases.sessions[st.hello.Session], st.caller()
	switch {
	case s == nil || s.Key != caller.Key || s.Principal != caller.Principal || s.Via != caller.Via:
		st.refuse(errExpired)
	case s.expiring:
		st.refuse(errExpiring)
	case s.ending:
		st.refuse(errExpired)
	default:
		g.welcome(st, s, nil)
	}
}

func (g *greeter) welcome(st *stream, s *session, renewal *wire.Renewal) {
	peer := st.hello.Peer
	welcome := &wire.Welcome{
		Session: s.id, Term: g.term.Number(), Cell: g.config.Cell, Principal: s.Principal, Renewal: renewal, NewestVersion: wire.NewestCellVersion,
		Witnessed: s.Witnessed && peer.GetWitnessed() && peer.GetPid() == s.Pid,
	}
	if !st.link.origin.Member {
		welcome.Addresses = g.config.Host.Addresses()
	}
	st.session, st.newestVersion, st.hello = s, max(st.hello.NewestVersion, wire.CellVersion1), nil
	st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Welcome{Welcome: welcome}})
}

// onDeath ends a session on the word of the member that it was opened through.
func (g *greeter) onDeath(st *stream, death *wire.Death) {
	s, origin := g.leases.sessions[death.Session], st.link.origin
	switch {
	case s == nil:
		g.rounds.confirm(st, func() { st.refuse(errExpired) })
	case !origin.Member || !s.Witnessed || s.Via != origin.ID || s.Key != death.Key || s.Pid != death.Pid:
		st.refuse(wire.Errorf(wire.Code_PERMISSION_DENIED, "session %d is not this member's to witness", s.id))
	default:
		g.counters.Deaths++
		g.leases.end(s, func(*wire.Result) { st.refuse(errExpired) })
	}
}
