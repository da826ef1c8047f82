package master

import (
	"slices"
	"time"
)

// confirmedAtOnce is how many of those who waited for a round are served without letting go of the mutex.
const confirmedAtOnce = 512

// rounds shares quorum rounds: all that arrives during one waits together for the next.
type rounds struct {
	*tenure
	served  *servingClock
	waiting []func()
	wake    wakeup
}

// confirm runs then for a stream, once a majority has shown that this member was still the master
// after the call. It never runs if the stream or the term ends first.
func (r *rounds) confirm(st *stream, then func()) {
	st.await(func(confirmed func()) { r.waiting = append(r.waiting, confirmed) }, then)
	r.wake.send()
}

// run returns when a round fails or the term ends.
func (r *rounds) run() {
	for {
		select {
		case <-r.wake:
		case <-r.ctx.Done():
			return
		}
		r.mu.Lock()
		waiting := r.waiting
		if r.waiting = nil; len(waiting) > 0 {
			r.served.roundBegan = time.Now()
		}
		r.mu.Unlock()
		if len(waiting) == 0 {
			continue
		}
		if r.term.Confirm() != nil {
			return
		}
		for some := range slices.Chunk(waiting, confirmedAtOnce) {
			r.mu.Lock()
			r.served.roundBegan = time.Time{}
			for _, then := range some {
				then()
			}
			r.mu.Unlock()
		}
	}
}

// wakeup tells a goroutine that there is work for it. Several before it looks count as one.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

func (w wakeup) send() {
	select {
	case w <- struct{}{}:
	default:
	}
}
