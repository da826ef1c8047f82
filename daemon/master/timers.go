package master

import (
	"time"

	"chubby/internal/wire"
)

// The master records its running timers in the replicated machine, so that a fail-over does not start
// them afresh: internal/state/timers.go has the scenario.
//
// The one danger is a lease that the record does not know of. So once a session's timer is on its way
// into the log, that session is given no lease until a later entry has stopped the timer.

const (
	// firstElapse gives clients a moment to find a new master before their timers are recorded.
	firstElapse = 50 * time.Millisecond
	// What passes after a master's last Elapse is lost to its successor. So a master records the time
	// after every 64th part of its reign so far, within these bounds.
	shortestElapse = 10 * time.Millisecond
	longestElapse  = 500 * time.Millisecond
	// crowdedSlowdown is how much slower the recorded time passes while clients queue to reconnect.
	crowdedSlowdown   = 6
	maxTimersPerEntry = 8192
)

// timers is what the next Elapse will say.
type timers struct {
	wanted   bool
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

func (r *reign) keepsTimers() bool { return r.machine.Version() >= wire.CellVersion2 }

func (r *reign) wantElapse() {
	r.timers.wanted = true
	r.wakeProposer()
}

func (r *reign) recordTimeAfter(wait time.Duration) {
	r.at(time.Now().Add(wait), func() {
		if r.machine.HasTimers() {
			r.wantElapse()
		}
		r.recordTimeAfter(min(max(r.served.now()/64, shortestElapse), longestElapse))
	})
}

// decideAfter proposes a command once a timer has run out, and goes on from an earlier master's record of it.
func (r *reign) decideAfter(id uint64, wait time.Duration, c *wire.Command) {
	remaining, running := r.machine.Timer(id)
	if running {
		wait = remaining
	}
	due := time.Now().Add(wait)
	r.at(due, func() { r.decide(c, nil) })
	if !running && r.keepsTimers() {
		r.timers.others = append(r.timers.others, deadline{id, due})
		r.wantElapse()
	}
}

func (r *reign) startTimer(s *session) {
	if !s.timed && !s.timerQueued && r.keepsTimers() {
		s.timerQueued = true
		r.timers.silent = append(r.timers.silent, s)
		r.wantElapse()
	}
}

// whenRenewable runs grant once a lease is safe to give: after a quorum round, or after the commit
// that stops the session's timer, which serves as one.
func (r *reign) whenRenewable(st *stream, grant func()) {
	if !st.session.timed {
		r.confirm(st, grant)
	} else if st.owe(0) {
		r.timers.heard = append(r.timers.heard, renewal{st.session, st.later(grant)})
		r.wantElapse()
	}
}

// takeElapse makes the command as its entry is put together. So it never waits behind clients' commands,
// and its figures take in every lease that has been promised.
func (r *reign) takeElapse() proposal {
	t, now := &r.timers, r.served.now()
	passed := (now - t.recorded).Truncate(time.Millisecond)
	if t.recorded += passed; r.crowded() {
		passed /= crowdedSlowdown
	}
	elapse := &wire.Elapse{Ms: uint64(passed.Milliseconds())}
	heard := take(&t.heard, maxTimersPerEntry)
	ticket := r.lastTicket + 1
	for _, h := range heard {
		elapse.Stopped = append(elapse.Stopped, h.session.id)
	}
	for _, s := range take(&t.silent, maxTimersPerEntry) {
		if s.timerQueued = false; !s.ending && r.untilSilent(s) <= 0 {
			s.timed, s.timedBy = true, ticket
			elapse.Started = append(elapse.Started, timerOf(s.id, s.deadline-now))
		}
	}
	for _, d := range take(&t.others, maxTimersPerEntry) {
		elapse.Started = append(elapse.Started, timerOf(d.id, time.Until(d.due)))
	}
	t.wanted = len(t.heard)+len(t.silent)+len(t.others) > 0
	return r.own(&wire.Command{Op: &wire.Command_Elapse{Elapse: elapse}}, func(*wire.Result) {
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

// take removes and returns up to n items from the front of a queue.
func take[T any](queue *[]T, n int) (front []T) {
	if len(*queue) <= n {
		front, *queue = *queue, nil
	} else {
		front, *queue = (*queue)[:n:n], (*queue)[n:]
	}
	return front
}
