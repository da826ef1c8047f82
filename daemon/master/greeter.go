package master

import (
	"cmp"
	"strings"
	"time"

	"chubby/internal/wire"
)

// greeter answers the Hellos that only a master can: it opens sessions, resumes them, and takes reports of death.
type greeter struct {
	*tenure
	proposer *proposer
	rounds   *rounds
	timers   *timers
	leases   *leases

	unattached map[callerKey]*opening
}

// opening is a new session until its client attaches it. A client that finds one member slow says the same Hello
// to the next, and they must not each open a session.
type opening struct {
	done   signal // fires once the command that opens the session has applied
	result *wire.Result
}

type callerKey struct {
	key            uint64
	principal, via string
}

func keyOf(caller *wire.OpenSession) callerKey {
	return callerKey{caller.Key, caller.Principal, caller.Via}
}

func (g *greeter) greet(st *stream) {
	switch hello := st.hello; {
	case hello.Death != nil:
		g.onDeath(st, hello.Death)
	case st.link.origin.Member && hello.Peer.GetUser() == "":
		st.refuse(wire.Errorf(wire.Code_PERMISSION_DENIED, "a member's certificate opens no session; use its local socket, or `chubby credentials issue`"))
	case st.link.origin.Member && !st.link.origin.Replica && hello.Peer.Credentials != "":
		st.refuse(wire.Errorf(wire.Code_PERMISSION_DENIED, "an agent cannot vouch for credentials; connect to a replica"))
	case hello.Session == 0:
		g.open(st)
	case hello.Term > g.term.Number():
		// Either this master has been replaced, and the round fails, or the client's term is that of a
		// cell from before a restore, whose daemon had this same socket.
		g.rounds.confirm(st, func() { st.refuse(errExpired) })
	default:
		// A master that has been replaced may not know of the session, and must not call it expired.
		g.rounds.confirm(st, func() {
			if s := g.find(st); s != nil {
				g.welcome(st, s, nil)
			}
		})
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
	switch peer := hello.Peer; {
	case origin.Replica && peer.GetCredentials() != "":
		caller.Principal, caller.Admin, caller.Via = peer.User, peer.Privileged, peer.Credentials
	case origin.Member:
		caller.Principal = shorten(peer.GetUser()) + "@" + origin.Name
		caller.Admin = peer.GetPrivileged() && origin.Replica
		caller.Host, caller.Pid, caller.Witnessed = origin.Name, peer.GetPid(), peer.GetWitnessed()
	}
	return caller
}

func shorten(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), wire.MaxNameBytes)], "?")
}

// open starts a session. Its commit is the quorum round for its first lease.
func (g *greeter) open(st *stream) {
	caller := st.caller()
	if err := cmp.Or(wire.CheckLease(time.Duration(caller.LeaseMs)*time.Millisecond), g.leases.checkRoom(caller.Principal)); err != nil {
		g.meter.countConnect(caller, err.Code)
		st.refuse(err)
		return
	}
	if first := g.unattached[keyOf(caller)]; first != nil {
		g.join(st, first)
		return
	}
	o := &opening{}
	g.unattached[keyOf(caller)] = o
	g.proposer.propose(&wire.Command{Op: &wire.Command_OpenSession{OpenSession: caller}}, func(result *wire.Result) {
		o.result = result
		g.meter.countConnect(caller, result.Error.GetCode())
		if s := g.opened(st, result); s != nil {
			s.arrived = true
			g.welcome(st, s, &wire.Renewal{})
		} else {
			delete(g.unattached, keyOf(caller))
		}
		o.done.fire()
	})
}

// join gives a repeated Hello the session that the first has opened. Its lease counts from later, so it is a renewal.
func (g *greeter) join(st *stream, first *opening) {
	done := newCountdown(func() {
		if s := g.opened(st, first.result); s != nil && !st.closed {
			st.session = s
			g.leases.extend(s, s.lease())
			g.timers.whenRenewable(st, func() {
				if g.opened(st, first.result) != nil {
					g.welcome(st, s, &wire.Renewal{})
				}
			})
		}
	})
	if first.result == nil {
		first.done.holdUp(done)
	}
	done.done()
}

// opened returns the session of a result, or else ends the stream.
func (g *greeter) opened(st *stream, result *wire.Result) *session {
	switch s := g.leases.sessions[result.Session]; {
	case s != nil && s.renewable():
		return s
	case result.Error != nil:
		st.refuse(result.Error)
	default:
		st.close() // its credentials have been revoked, say, as its next Hello will hear
	}
	return nil
}

// forget is for a session that has been attached, or has ended.
func (g *greeter) forget(s *session) {
	if o := g.unattached[keyOf(s.OpenSession)]; o != nil && o.result.GetSession() == s.id {
		delete(g.unattached, keyOf(s.OpenSession))
	}
}

// find returns the session that a Hello names, or else refuses the stream.
func (g *greeter) find(st *stream) *session {
	switch s := g.leases.sessions[st.hello.Session]; {
	case s == nil || !isOwner(st.caller(), s.OpenSession):
		st.refuse(errExpired)
	case s.expiring:
		st.refuse(errExpiring)
	case s.ending:
		st.refuse(errExpired)
	default:
		g.rebind(s, st.caller().Via)
		return s
	}
	return nil
}

// isOwner lets a session go on with renewed credentials: any of the same name and role. A name has no @.
func isOwner(caller, session *wire.OpenSession) bool {
	renewed := !strings.Contains(caller.Principal, "@") && caller.Admin == session.Admin
	return caller.Key == session.Key && caller.Principal == session.Principal && (caller.Via == session.Via || renewed)
}

// rebind need not wait for its command. If this master falls first, the next one finds the session again.
func (g *greeter) rebind(s *session, via string) {
	if info, _ := g.machine.Session(s.id); info.GetVia() != via && g.machine.Version() >= wire.CellVersion2 {
		g.proposer.propose(&wire.Command{Op: &wire.Command_Rebind{Rebind: &wire.Rebind{Session: s.id, Via: via}}}, nil)
	}
}

func (g *greeter) welcome(st *stream, s *session, renewal *wire.Renewal) {
	peer := st.hello.Peer
	welcome := &wire.Welcome{
		Session: s.id, Term: g.term.Number(), Cell: g.config.Cell, Principal: s.Principal, Renewal: renewal, NewestVersion: wire.NewestCellVersion,
		Witnessed: s.Witnessed && peer.GetWitnessed() && peer.GetPid() == s.Pid, Admin: s.Admin, Frozen: g.machine.Frozen(),
	}
	if !st.link.origin.Member {
		welcome.Addresses = g.config.Host.Addresses()
	}
	st.enter(s)
	st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Welcome{Welcome: welcome}})
}

// enter ends the stream's greeting.
func (st *stream) enter(s *session) {
	st.session, st.owner, st.newestVersion, st.hello = s, s.Principal, max(st.hello.NewestVersion, wire.CellVersion1), nil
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
		g.leases.end(s, true, func(*wire.Result) { st.refuse(errExpired) })
	}
}
