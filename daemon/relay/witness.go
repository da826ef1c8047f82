package relay

import (
	"time"

	"chubby/internal/descriptors"
	"chubby/internal/local"
	"chubby/internal/wire"
)

const reportPause = 50 * time.Millisecond // before a report that got no answer is repeated

type watchKey struct {
	session, key uint64
	pid          uint32
}

// watch is a session whose process is witnessed. It outlives the session's
// connections. Dropping one is always safe: the session then ends by its lease.
// Relay.mu guards it.
type watch struct {
	key         watchKey
	process     *local.Process
	place       *descriptors.Place // for the hold on the process
	connections int
	absence     *time.Timer // runs while it has no connection
	dead        bool
	reportedOn  *trunk // where its report is waiting for an answer
}

// witness takes over process, and counts one more connection of the session.
func (r *Relay) witness(key watchKey, process *local.Process) *watch {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.watches[key]
	switch {
	case r.ctx.Err() != nil:
		process.Close()
		return nil
	case w != nil:
		process.Close()
	default:
		w = &watch{key: key, process: process, place: r.config.budget.Charge(1)}
		r.watches[key] = w
		go r.awaitDeath(w)
	}
	w.connections++
	w.stopAbsence()
	return w
}

func (w *watch) stopAbsence() {
	if w.absence != nil {
		w.absence.Stop()
		w.absence = nil
	}
}

func (r *Relay) awaitDeath(w *watch) {
	if w.process.Wait() {
		r.update(w, func() {
			w.dead = true
			r.reportLocked(w)
		})
	}
}

// update runs change under the lock, unless the watch has been dropped.
func (r *Relay) update(w *watch, change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watches[w.key] == w {
		change()
	}
}

func (r *Relay) dropLocked(w *watch) {
	delete(r.watches, w.key)
	w.process.Close()
	w.place.Leave()
	w.stopAbsence()
}

func (r *Relay) sessionEnded(key watchKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if w := r.watches[key]; w != nil {
		r.dropLocked(w)
	}
}

// disconnected starts the clock on a session that may end with nobody here to be told.
func (r *Relay) disconnected(w *watch) {
	r.update(w, func() {
		if w.connections--; w.connections == 0 {
			w.absence = time.AfterFunc(r.config.timing.absent, func() { r.update(w, func() { r.checkAbsentLocked(w) }) })
		}
	})
}

// checkAbsentLocked counts only time under one master, since an outage ends no session.
func (r *Relay) checkAbsentLocked(w *watch) {
	switch absent := r.config.timing.absent; {
	case w.absence == nil:
	case r.trunk != nil && time.Since(r.trunk.since) >= absent && !w.dead:
		r.dropLocked(w)
	default:
		w.absence.Reset(absent)
	}
}

// reportLocked tells the current master of a death, unless it is being told already.
func (r *Relay) reportLocked(w *watch) {
	if !w.dead || r.trunk == nil || w.reportedOn == r.trunk {
		return
	}
	w.reportedOn = r.trunk
	death := &wire.Death{Session: w.key.session, Key: w.key.key, Pid: w.key.pid}
	p := &report{relay: r, watch: w, trunk: r.trunk}
	p.number = r.trunk.open(p, &wire.Hello{Version: wire.Version, Death: death})
}

// report is the stream that carries one Death.
type report struct {
	relay  *Relay
	watch  *watch
	trunk  *trunk
	number uint32 // guarded by Relay.mu
}

// deliver takes any refusal as the last word: the session is gone, or the report does not count.
func (p *report) deliver(payload []byte) {
	if decodeVerdict(payload).GetRefusal() == nil {
		return
	}
	p.relay.update(p.watch, func() { p.relay.dropLocked(p.watch) })
	p.trunk.hangUp(p.number)
}

// end leaves a broken trunk's reports to the next trunk.
func (p *report) end(broken bool) {
	if broken {
		return
	}
	time.AfterFunc(reportPause, func() {
		p.relay.update(p.watch, func() {
			if p.watch.reportedOn == p.trunk {
				p.watch.reportedOn = nil
				p.relay.reportLocked(p.watch)
			}
		})
	})
}
