package state

import (
	"time"

	"chubby/internal/wire"
)

// The machine keeps timers for the master, and never acts on them itself.
//
// Say that a holder with a lease of 12 s dies, and that no master then lasts longer than 5 s. If each
// gave it a full lease, its lock would never be freed. So a master records here how long a silent
// session has left, and how much time has passed since. The next master goes on from there. Forced
// holds, lock-delays and the freeze after a restore are timed in the same way.

// FreezeTimer is the ID of the timer that ends the freeze after a restore.
const FreezeTimer = 0

// maxTimerMs bounds each figure of an Elapse, so that no sum of them overflows.
const maxTimerMs = uint64(time.Hour / time.Millisecond)

// Timer returns what is left of a timer, if that is running. It is negative once the timer has run out.
func (m *Machine) Timer(id uint64) (remaining time.Duration, running bool) {
	end, running := m.timers.Get(id)
	return time.Duration(int64(end-m.servedMs)) * time.Millisecond, running
}

// HasTimers reports whether any timer is running.
func (m *Machine) HasTimers() bool { return m.timers.Len() > 0 }

func (m *Machine) elapse(e *wire.Elapse) {
	m.servedMs += min(e.GetMs(), maxTimerMs)
	for _, id := range e.GetStopped() {
		m.timers.Delete(id)
	}
	for _, timer := range e.GetStarted() {
		if m.mayTime(timer.GetId()) {
			m.timers.Set(timer.GetId(), m.servedMs+min(timer.GetRemainingMs(), maxTimerMs))
		}
	}
}

// mayTime reports whether an ID names something that has a timer. All come from the one counter, so
// no ID names two things.
func (m *Machine) mayTime(id uint64) bool {
	request, _ := m.requestLog.Get(id)
	holder := m.tokens[id]
	return id == FreezeTimer && m.frozen || m.sessions[id] != nil ||
		request != nil && request.phase == forced || holder != nil && holder.phase == delayed
}
