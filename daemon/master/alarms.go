package master

import (
	"container/heap"
	"time"
)

const (
	// pulseInterval is the longest that the timer is ever set for.
	pulseInterval = 100 * time.Millisecond
	// longestRing is how long alarms that are due together may keep the mutex, before others get a turn.
	longestRing = 5 * time.Millisecond
)

// alarms runs a leader's timed work, under the server's mutex and never early.
type alarms struct {
	*tenure
	timer  *time.Timer
	due    time.Time // what the timer is set for
	queue  alarmHeap
	served servingClock
}

type alarm struct {
	when time.Time
	run  func()
}

type alarmHeap []alarm

func (h alarmHeap) Len() int           { return len(h) }
func (h alarmHeap) Less(i, j int) bool { return h[i].when.Before(h[j].when) }
func (h alarmHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *alarmHeap) Push(x any)        { *h = append(*h, x.(alarm)) }

func (h *alarmHeap) Pop() any {
	last := len(*h) - 1
	a := (*h)[last]
	(*h)[last], *h = alarm{}, (*h)[:last]
	return a
}

func startAlarms(t *tenure) *alarms {
	now := time.Now()
	a := &alarms{tenure: t, due: now.Add(pulseInterval), served: servingClock{lastPulse: now}}
	a.timer = time.AfterFunc(pulseInterval, a.ring)
	return a
}

func (a *alarms) after(wait time.Duration, run func()) { a.at(time.Now().Add(wait), run) }

func (a *alarms) at(when time.Time, run func()) {
	heap.Push(&a.queue, alarm{when, run})
	// A timer that is past due is firing now, and will be set again by ring.
	if now := time.Now(); when.Before(a.due) && !a.due.Before(now) {
		a.due = now.Add(max(0, when.Sub(now)))
		a.timer.Reset(a.due.Sub(now))
	}
}

func (a *alarms) ring() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ended() {
		return
	}
	now := time.Now()
	a.served.pulse(now)
	for a.queue.Len() > 0 && !a.queue[0].when.After(now) && time.Since(now) < longestRing {
		heap.Pop(&a.queue).(alarm).run()
	}
	a.due = time.Now().Add(pulseInterval)
	if a.queue.Len() > 0 && a.queue[0].when.Before(a.due) {
		a.due = a.queue[0].when
	}
	a.timer.Reset(time.Until(a.due))
}
