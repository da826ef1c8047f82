package state

import "chubby/internal/wire"

var (
	cancelled   = failure(wire.Code_CANCELLED, "the lock request was released before it was granted")
	unknownHold = failure(wire.Code_LOCK_LOST, "the session does not hold that lock; it may have been released already")
)

// WouldWait reports whether a request would be left in the queue if it applied now. A try never is.
func (m *Machine) WouldWait(a *wire.Acquire) bool { return !a.GetTry() && m.busy(a) }

func (m *Machine) busy(a *wire.Acquire) bool {
	l, _ := m.locks.Get(a.GetPath())
	return m.frozen || l != nil && (l.waiters() > 0 || !l.admits(a.GetShared(), a.GetLimit()))
}

func (m *Machine) acquire(s *session, seq uint64, a *wire.Acquire) *wire.Result {
	if err := m.checkAcquire(s, a); err != nil {
		return &wire.Result{Error: err}
	}
	r := m.addRequest(&requestRecord{
		epoch: m.epoch, number: m.nextNumber(), session: s.id, seq: seq, sinceUnixMs: m.unixMs,
		path: a.Path, note: a.Note, shared: a.Shared, limit: a.Limit, delayMs: a.LockDelayMs,
	})
	m.unsettle(r.lock, false)
	return pending
}

func (m *Machine) checkAcquire(s *session, a *wire.Acquire) *wire.Error {
	p := m.find(a.Path)
	if err := s.need(mayWrite, p); err != nil {
		return err
	}
	if err := p.needInstance(a.Instance); err != nil {
		return err
	}
	if s.requests.Len() >= wire.MaxLockRequests {
		return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "cannot lock %q: the session holds or awaits its limit of %d locks; release some first", a.Path, wire.MaxLockRequests)
	}
	switch {
	case a.Try && m.frozen && m.since(wire.CellVersion2):
		// Each host of a cron job skips it on LOCK_BUSY, believing that another host is running it. During
		// a freeze or a lock-delay none is, so the job would be skipped everywhere in silence.
		return wire.Frozen(a.Path)
	case a.Try && m.busy(a):
		return wire.Errorf(wire.Code_LOCK_BUSY, "the lock %q is busy: %s", a.Path, m.whyBusy(a.Path))
	}
	return m.checkRoomForRequest(s, a)
}

// Frozen reports whether the cell has just been restored, and grants no lock yet.
func (m *Machine) Frozen() bool { return m.frozen }

// whyBusy names no holder, since the caller need not have read permission.
func (m *Machine) whyBusy(path string) string {
	switch l, _ := m.locks.Get(path); {
	case m.frozen:
		return wire.WhyFrozen
	case l.delays == l.holders:
		return "its holder failed, and the lock-delay has not yet passed"
	case l.waiters() > 0:
		return "it is held, and others are waiting for it"
	}
	return "it is held"
}

func (m *Machine) release(s *session, seq uint64) *wire.Result {
	r := s.request(seq)
	if r == nil {
		if result, open := s.calls[seq]; open && result == unseen {
			m.answer(s, seq, cancelled) // it overtook its Acquire, which must not take the lock later
		}
		return unknownHold
	}
	result := done
	if r.phase == waiting {
		m.answer(s, seq, cancelled)
	} else if !r.stands() {
		result = r.lost()
	}
	m.withdraw(r, s.expiring)
	return result
}

func (r *request) lost() *wire.Result {
	if r.phase == held {
		return failure(wire.Code_LOCK_LOST, "the lock %q was lost: its session expired", r.path)
	}
	return failure(wire.Code_LOCK_LOST, "the lock %q was lost: an administrator released it by force", r.path)
}

// withdraw removes a request. The hold of an owner that failed keeps its place for its lock-delay.
//
// So does a forced hold, from version 2. The library confirms a forced release within milliseconds, when
// the program may not even have noticed, so that says nothing of whether its work has stopped.
func (m *Machine) withdraw(r *request, failed bool) {
	failed = failed || r.phase == forced && m.since(wire.CellVersion2)
	m.recordWithdrawal(r)
	m.removeRequest(r)
	if failed && r.delayMs > 0 && (r.phase == held || r.phase == forced) {
		kept := m.addRequest(&requestRecord{
			epoch: m.epoch, phase: delayed, number: r.number, token: r.token,
			path: r.path, shared: r.shared, limit: r.limit, delayMs: r.delayMs,
		})
		m.effects.Delays = append(m.effects.Delays, kept.delay())
	}
}

func (m *Machine) endDelay(path string, token uint64) {
	if r := m.holder(path, token); r != nil && r.phase == delayed {
		m.removeRequest(r)
	}
}

// holder returns what has that place among the path's holders, if anything.
func (m *Machine) holder(path string, token uint64) *request {
	if r := m.tokens[token]; r != nil && r.path == path {
		return r
	}
	return nil
}

func (m *Machine) setNote(s *session, op *wire.SetNote) *wire.Result {
	r := s.request(op.Request)
	switch {
	case r == nil:
		return unknownHold
	case r.phase != waiting && !r.stands():
		return r.lost()
	}
	if err := m.checkRoomForNote(r.path, longLockBytes(r.path, op.Note)-longLockBytes(r.path, r.note)); err != nil {
		return &wire.Result{Error: err}
	}
	m.unsettle(r.lock, r.phase == held && string(r.note) != string(op.Note))
	m.ownRequest(r)
	m.usage.countRequest(r.requestRecord, -1)
	r.note = op.Note
	m.usage.countRequest(r.requestRecord, +1)
	return done
}

func (m *Machine) forceRelease(s *session, seq uint64, op *wire.ForceRelease) *wire.Result {
	if err := s.need(mayAdmin, m.find(op.Path)); err != nil {
		return &wire.Result{Error: err}
	}
	if op.Token == 0 {
		return m.start(task{kind: taskForce, session: s.id, seq: seq, path: op.Path, until: m.counter})
	}
	r := m.holder(op.Path, op.Token)
	if r == nil || r.phase != held {
		return done
	}
	m.force(r)
	return &wire.Result{Count: 1}
}

func (m *Machine) forceHolders(t *task) (finished bool) {
	l, ok := m.locks.Get(t.path)
	if !ok {
		return true
	}
	finished = true
	l.queue.Ascend(t.next, func(number uint64, r *request) bool {
		if r.phase == waiting || r.token > t.until {
			return false
		}
		if finished = m.spend(grantWork); finished && r.phase == held {
			m.force(r)
			t.count++
		}
		t.next = number
		return finished
	})
	return finished
}

func (m *Machine) force(r *request) {
	m.ownRequest(r)
	r.phase = forced
	r.owner.noteForced(r.seq, true)
	m.unsettle(r.lock, true)
	m.effects.Forced = append(m.effects.Forced, r.forced())
}

func (m *Machine) evict(session, seq uint64) {
	s := m.sessions[session]
	if s == nil {
		return
	}
	if r := s.request(seq); r != nil && r.phase == forced {
		m.withdraw(r, true)
		m.addRequest(&requestRecord{epoch: m.epoch, phase: evicted, number: m.nextNumber(), session: session, seq: seq, path: r.path})
	}
}

func (m *Machine) thaw() {
	if !m.frozen {
		return
	}
	m.frozen = false
	m.timers.Delete(FreezeTimer)
	m.start(task{kind: taskThaw})
}

func (m *Machine) unsettleAll(t *task) (finished bool) {
	finished = true
	m.locks.Ascend(successor(t.path), func(path string, l *lock) bool {
		if finished = m.spend(lockWork(path) + grantWork); finished {
			m.unsettle(l, false)
			t.path = path
		}
		return finished
	})
	return finished
}

func (m *Machine) checkGuard(s *session, g *wire.Guard) *wire.Error {
	if err := s.need(mayRead, m.find(g.Path)); err != nil {
		return err
	}
	switch r := m.holder(g.Path, g.Token); {
	case r == nil || !r.stands():
		return wire.Errorf(wire.Code_STALE_SEQUENCER, "the sequencer is stale: token %d does not hold the lock %q", g.Token, g.Path)
	case g.Exclusive && r.shared:
		return wire.Errorf(wire.Code_STALE_SEQUENCER, "the sequencer will not do: token %d holds the lock %q shared, not exclusively", g.Token, g.Path)
	}
	return nil
}
