package master

import "slices"

// confirmedAtOnce is how many of those who waited for a round are served without letting go of the mutex.
const confirmedAtOnce = 512

// rounds shares quorum rounds: all that arrives during one waits together for the next.
type rounds struct {
	waiting []func()
	wake    chan struct{}
}

func newRounds() rounds { return rounds{wake: make(chan struct{}, 1)} }

// confirm runs then for a stream, once a majority has shown that this member was still master
// after the call. It never runs if the stream or the reign ends first.
func (r *reign) confirm(st *stream, then func()) {
	if !st.owe(0) {
		return
	}
	r.waiting = append(r.waiting, st.later(then))
	select {
	case r.rounds.wake <- struct{}{}:
	default:
	}
}

func (r *reign) confirmLoop() {
	defer r.resign()
	for {
		select {
		case <-r.rounds.wake:
		case <-r.ctx.Done():
			return
		}
		r.mu.Lock()
		waiting := r.waiting
		r.waiting = nil
		r.mu.Unlock()
		if len(waiting) == 0 {
			continue
		}
		if r.term.Confirm() != nil {
			return
		}
		for some := range slices.Chunk(waiting, confirmedAtOnce) {
			r.mu.Lock()
			for _, then := range some {
				then()
			}
			r.mu.Unlock()
		}
	}
}
