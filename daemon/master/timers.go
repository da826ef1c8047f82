package master

import (
	"time"

	"chubby/internal/wire"
)

const (
	// firstElapse gives clients a moment to find a new master before their timers are recorded.
	firstElapse = 50 * time.Millisecond
	// What passes after a master's last Elapse is lost to its successor. So a master records the time
	// after every 64th part of its term so far, within these bounds.
	shortestElapse = 10 * time.Millisecond
	longestElapse  = 500 * time.Millisecond
	// crowdedSlowdown is how much slower the recorded time passes while there is a crowd.
	crowdedSlowdown   = 6
	maxTimersPerEntry = 8192
)

// timers records the master's running timers in the replicated machine, so that a fail-over does not start
// them afresh: internal/state/timers.go has the scenario.
//
// The one danger is a lease that the record does not know of. So once a session's timer is on its way
// into the log, that session is given no lease until a later entry has stopped the timer.
type timers struct {
	*tenure
	alarms   *alarms
	proposer *proposer
	rounds   *rounds
	crowd    *crowd

	// What the next Elapse will say.
	recorded time.Duration // on the serving clock: up to when time has been recorded
	silent   []*session    // whose timers to start, if they are still silent by then
	heard    []renewal     // whose timers to stop
	others   []deadline
}

// renewal is a lease that waits for its session's timer to be stopped.
type renewal struct {
	session *session
	grant   func()
}

// deadline is the timer of a forced hold, a lock-delay or the freeze.
type deadline struct {
	id  uint64
	due time.Time
}

func (t *timers) possible() bool { return t.machine.Version() >= wire.CellVersion2 }

func (t *timers) record() { t.proposer.addLastMinute(t.takeElapse) }

// recordAfter starts to record the passing of time, for as long as any timer runs.
func (t *timers) recordAfter(wait time.Duration) {
	t.alarms.after(wait, func() {
		if t.machine.HasTimers() {
			t.record()
		}
		t.recordAfter(min(max(t.alarms.served.now()/64, shortestElapse), longestElapse))
	})
}

// proposeAfter proposes a command once a timer has run out, and goes on from an earlier master's record of it.
func (t *timers) proposeAfter(id uint64, wait time.Duration, c *wire.Command) {
	remaining, running := t.machine.Timer(id)
	if running {
		wait = remaining
	}
	due := time.Now().Add(wait)
	t.alarms.at(due, func() { t.proposer.propose(c, nil) })
	if !running && t.possible() {
		t.others = append(t.others, deadline{id, due})
		t.record()
	}
}

// start records how long a silent session has left.
func (t *timers) start(s *session) {
	if !s.timed && !s.timerQueued && t.possible() {
		s.timerQueued = true
		t.silent = append(t.silent, s)
		t.record()
	}
}

// whenRenewable runs grant once a lease is safe to give: after a quorum round, or after the commit
// that stops the session's timer, which serves as one.
func (t *timers) whenRenewable(st *stream, grant func()) {
	if !st.session.timed {
		t.rounds.confirm(st, grant)
		return
	}
	st.await(func(stopped func()) { t.heard = append(t.heard, renewal{st.session, stopped}) }, grant)
	t.record()
}

// takeElapse makes the command as its entry is put together. So it never waits behind clients' commands,
// and its figures take in every lease that has been promised.
func (t *timers) takeElapse() proposal {
	now := t.alarms.served.now()
	passed := (now - t.recorded).Truncate(time.Millisecond)
	if t.recorded += passed; t.crowd.present() {
		passed /= crowdedSlowdown
	}
	elapse := &wire.Elapse{Ms: uint64(passed.Milliseconds())}
	heard := takeFront(&t.heard, maxTimersPerEntry)
	ticket := t.proposer.lastTicket + 1
	for _, h := range heard {
		elapse.Stopped = append(elapse.Stopped, h.session.id)
	}
	for _, s := range takeFront(&t.silent, maxTimersPerEntry) {
		if s.timerQueued = false; !s.ending && s.untilSilent(now) <= 0 {
			s.timed, s.timedBy = true, ticket
			elapse.Started = append(elapse.Started, timerOf(s.id, s.deadline-now))
		}
	}
	for _, d := range takeFront(&t.others, maxTimersPerEntry) {
		elapse.Started = append(elapse.Started, timerOf(d.id, time.Until(d.due)))
	}
	if len(t.heard)+len(t.silent)+len(t.others) > 0 {
		t.record()
	}
	return t.proposer.own(&wire.Command{Op: &wire.Command_Elapse{Elapse: elapse}}, func(*wire.Result) {
		for _, h := range heard {
			h.session.timed = h.session.timedBy == ticket // this very command may have started it again
			h.grant()
		}
	})
}

// timerOf rounds up, by enough to cover the part of a millisecond that a later Elapse carries over.
func timerOf(id uint64, remaining time.Duration) *wire.Timer {
	return &wire.Timer{Id: id, RemainingMs: uint64(max(0, remaining.Milliseconds()+2))}
}

// takeFront removes and returns up to n items from the front of a queue.
func takeFront[T any](queue *[]T, n int) (front []T) {
	if len(*queue) <= n {
		front, *queue = *queue, nil
	} else {
		front, *queue = (*queue)[:n:n], (*queue)[n:]
	}
	return front
}
