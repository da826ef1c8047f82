package relay

import (
	"cmp"
	"time"

	"chubby/internal/descriptors"
	"chubby/internal/local"
	"chubby/internal/wire"
)

const reportPause = 50 * time.Millisecond // before a report that got no answer is repeated

// sessionKey is what a report of death must name.
type sessionKey struct {
	session, key uint64
	pid          uint32
}

// witnessed is a session whose process the relay holds. It outlives the session's connections, since a
// process may die while it has none.
type witnessed struct {
	key         sessionKey
	process     *local.Process
	place       *descriptors.Place // for the process's descriptor
	connections int
	absence     *time.Timer // runs while it has no connection
	dead        bool
	reportedOn  *uplink // where its report is waiting for an answer
}

// notice sees a message from the master before the client does, and follows its session's beginning and end.
// It accepts nil.
func (c *client) notice(m *wire.ServerMessage) {
	r, key := c.relay, sessionKey{session: c.hello.Session, key: c.hello.Key, pid: c.hello.Pid}
	switch welcome := m.GetWelcome(); {
	case !c.hello.Peer.Witnessed:
	case welcome.GetWitnessed() && c.process != nil:
		key.session = welcome.Session
		c.witnessed, c.process = r.witness(key, c.process), nil
		c.place.Keep(1)
	case m.GetRefusal().GetCode() == wire.Code_SESSION_EXPIRED:
		if w := cmp.Or(c.witnessed, r.witnessed[key]); w != nil && r.isWitnessed(w) {
			r.forgetWitnessed(w)
		}
	}
}

// noticeAdopted is notice for the master's server. It takes the mutex.
func (c *client) noticeAdopted(m *wire.ServerMessage) {
	if m.GetWelcome() != nil || m.GetRefusal() != nil {
		c.relay.mu.Lock()
		defer c.relay.mu.Unlock()
		c.notice(m)
	}
}

// witness takes over process, and counts one more connection of the session. It returns nil after Stop.
func (r *Relay) witness(key sessionKey, process *local.Process) *witnessed {
	w := r.witnessed[key]
	switch {
	case r.ctx.Err() != nil:
		go process.Close() // in the background, for the reason in forgetWitnessed
		return nil
	case w != nil:
		go process.Close()
	default:
		w = &witnessed{key: key, process: process, place: r.config.descriptors.Charge(1)}
		r.witnessed[key] = w
		go r.awaitDeath(w)
	}
	w.connections++
	w.stopAbsence()
	return w
}

func (w *witnessed) stopAbsence() {
	if w.absence != nil {
		w.absence.Stop()
		w.absence = nil
	}
}

// awaitDeath takes the mutex.
func (r *Relay) awaitDeath(w *witnessed) {
	if !w.process.Wait() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isWitnessed(w) {
		w.dead = true
		r.caches.onDeath(w.key.session)
		r.report(w)
	}
}

func (r *Relay) isWitnessed(w *witnessed) bool { return r.witnessed[w.key] == w }

func (r *Relay) forgetWitnessed(w *witnessed) {
	delete(r.witnessed, w.key)
	w.stopAbsence()
	// Closing waits for awaitDeath to wake. The master's mutex may be held here, for thousands of sessions at once.
	go func() {
		w.process.Close()
		w.place.Leave()
	}()
}

// disconnected counts one connection less. A session that has none may expire, and no refusal would come this
// way to say so. A timer therefore forgets it in the end.
func (r *Relay) disconnected(w *witnessed) {
	if w.connections--; w.connections == 0 && r.isWitnessed(w) {
		w.absence = r.after(r.config.timing.absent, func() { r.checkAbsent(w) })
	}
}

// checkAbsent forgets a session that must have expired by now. No session expires while the cell has no
// master, so only time under the present uplink counts.
func (r *Relay) checkAbsent(w *witnessed) {
	switch absent := r.config.timing.absent; {
	case w.absence == nil:
	case r.uplink != nil && time.Since(r.uplink.since) >= absent && !w.dead:
		r.forgetWitnessed(w)
	default:
		w.absence.Reset(absent)
	}
}

// report tells the current master of a death, unless it is being told already.
func (r *Relay) report(w *witnessed) {
	if !w.dead || r.uplink == nil || w.reportedOn == r.uplink {
		return
	}
	w.reportedOn = r.uplink
	death := &wire.Death{Session: w.key.session, Key: w.key.key, Pid: w.key.pid}
	p := &report{relay: r, session: w, uplink: r.uplink}
	p.number = r.uplink.open(p, helloMessage(&wire.Hello{Version: wire.Version, Death: death}))
}

// report is the stream that carries one Death.
type report struct {
	relay   *Relay
	session *witnessed
	uplink  *uplink
	number  uint32
}

// deliver takes any refusal as the last word: the session is gone, or the report does not count.
func (p *report) deliver(payload []byte) {
	if decode(payload).GetRefusal() == nil {
		return
	}
	if p.relay.isWitnessed(p.session) {
		p.relay.forgetWitnessed(p.session)
	}
	p.uplink.hangUp("", p.number)
}

// end repeats a report that the master closed without an answer. If the uplink broke, takeUplink does that.
func (p *report) end(broken bool) {
	if broken {
		return
	}
	p.relay.after(reportPause, func() {
		if p.relay.isWitnessed(p.session) && p.session.reportedOn == p.uplink {
			p.session.reportedOn = nil
			p.relay.report(p.session)
		}
	})
}
