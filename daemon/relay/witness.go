package relay

import (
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
// process may die while it has none. Relay.mu guards it.
type witnessed struct {
	key         sessionKey
	process     *local.Process
	place       *descriptors.Place // for the process's descriptor
	connections int
	absence     *time.Timer // runs while it has no connection
	dead        bool
	reportedOn  *uplink // where its report is waiting for an answer
}

// witness takes over process, and counts one more connection of the session. It returns nil after Stop.
func (r *Relay) witness(key sessionKey, process *local.Process) *witnessed {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.witnessed[key]
	switch {
	case r.ctx.Err() != nil:
		go process.Close() // in the background, for the reason in forgetLocked
		return nil
	case w != nil:
		go process.Close()
	default:
		w = &witnessed{key: key, process: process, place: r.config.budget.Charge(1)}
		r.witnessed[key] = w
		go r.awaitDeath(w)
	}
	w.connections++
	w.stopAbsenceLocked()
	return w
}

func (w *witnessed) stopAbsenceLocked() {
	if w.absence != nil {
		w.absence.Stop()
		w.absence = nil
	}
}

func (r *Relay) awaitDeath(w *witnessed) {
	if w.process.Wait() {
		r.update(w, func() {
			w.dead = true
			r.reportLocked(w)
		})
	}
}

// update runs change under the lock, unless the session has been forgotten.
func (r *Relay) update(w *witnessed, change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.witnessed[w.key] == w {
		change()
	}
}

func (r *Relay) forgetLocked(w *witnessed) {
	delete(r.witnessed, w.key)
	w.stopAbsenceLocked()
	// Closing waits for awaitDeath to wake. The master's mutex may be held here, for thousands of sessions at once.
	go func() {
		w.process.Close()
		w.place.Leave()
	}()
}

func (r *Relay) sessionEnded(key sessionKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if w := r.witnessed[key]; w != nil {
		r.forgetLocked(w)
	}
}

// disconnected counts one connection less. A session that has none may expire, and no refusal would come this
// way to say so. A timer therefore forgets it in the end.
func (r *Relay) disconnected(w *witnessed) {
	r.update(w, func() {
		if w.connections--; w.connections == 0 {
			w.absence = time.AfterFunc(r.config.timing.absent, func() { r.update(w, func() { r.checkAbsentLocked(w) }) })
		}
	})
}

// checkAbsentLocked forgets a session that must have expired by now. No session expires while the cell has no
// master, so only time under the present uplink counts.
func (r *Relay) checkAbsentLocked(w *witnessed) {
	switch absent := r.config.timing.absent; {
	case w.absence == nil:
	case r.uplink != nil && time.Since(r.uplink.since) >= absent && !w.dead:
		r.forgetLocked(w)
	default:
		w.absence.Reset(absent)
	}
}

// reportLocked tells the current master of a death, unless it is being told already.
func (r *Relay) reportLocked(w *witnessed) {
	if !w.dead || r.uplink == nil || w.reportedOn == r.uplink {
		return
	}
	w.reportedOn = r.uplink
	death := &wire.Death{Session: w.key.session, Key: w.key.key, Pid: w.key.pid}
	p := &report{relay: r, session: w, uplink: r.uplink}
	p.number = r.uplink.open(p, &wire.Hello{Version: wire.Version, Death: death})
}

// report is the stream that carries one Death.
type report struct {
	relay   *Relay
	session *witnessed
	uplink  *uplink
	number  uint32 // guarded by Relay.mu
}

// deliver takes any refusal as the last word: the session is gone, or the report does not count.
func (p *report) deliver(payload []byte) {
	if decode(payload).GetRefusal() == nil {
		return
	}
	p.relay.update(p.session, func() { p.relay.forgetLocked(p.session) })
	p.uplink.hangUp(p.number)
}

// end repeats a report that the master closed without an answer. If the uplink broke, setUplink does that.
func (p *report) end(broken bool) {
	if broken {
		return
	}
	time.AfterFunc(reportPause, func() {
		p.relay.update(p.session, func() {
			if p.session.reportedOn == p.uplink {
				p.session.reportedOn = nil
				p.relay.reportLocked(p.session)
			}
		})
	})
}
