package master

import (
	"container/heap"
	"time"
)

// pulseInterval is the longest that the timer is ever set for.
const pulseInterval = 100 * time.Millisecond

// alarms runs a reign's timed work, under the lock and never early.
type alarms struct {
	timer *time.Timer
	due   time.Time
	queue alarmHeap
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

func (r *reign) startAlarms() {
	r.due = time.Now().Add(pulseInterval)
	r.timer = time.AfterFunc(pulseInterval, r.ring)
}

func (r *reign) at(when time.Time, run func()) {
	heap.Push(&r.alarms.queue, alarm{when, run})
	if when.Before(r.due) {
		r.wakeAt(when)
	}
}

func (r *reign) wakeAt(when time.Time) {
	now := time.Now()
	if r.due.Before(now) {
		return // the timer is firing
	}
	r.due = latest(when, now)
	r.timer.Reset(r.due.Sub(now))
}

func (r *reign) ring() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended() {
		return
	}
	now := time.Now()
	r.served.pulse(now)
	queue := &r.alarms.queue
	for queue.Len() > 0 && !(*queue)[0].when.After(now) {
		heap.Pop(queue).(alarm).run()
	}
	r.due = time.Now().Add(pulseInterval)
	if queue.Len() > 0 && (*queue)[0].when.Before(r.due) {
		r.due = (*queue)[0].when
	}
	r.timer.Reset(time.Until(r.due))
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
