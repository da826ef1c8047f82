package client

import "sync"

// State is how a session stands with its cell.
type State int

// A session goes between Safe and Jeopardy until it is Expired or Closed.
const (
	Safe     State = iota // its lease is running
	Jeopardy              // its lease has run out here, but the cell may still have it
	Expired
	Closed
)

func (s State) String() string { return [...]string{"safe", "jeopardy", "expired", "closed"}[s] }

// status is a session's state, and the telling of it.
type status struct {
	mu      *sync.Mutex // the session's
	onState func(State) // may be nil

	state   State
	err     error         // why the session ended; nil until it has
	done    chan struct{} // closed when it has
	changed chan struct{} // closed and replaced when the state or a hold changes
	news    []State       // for onState; the first is being delivered

	frozen bool // the session was welcomed in the minute after a restore, and has had no sign of its end
}

func (s *status) ended() bool { return s.err != nil }

func (s *status) set(state State) {
	s.state = state
	s.announce()
	if s.onState != nil {
		if s.news = append(s.news, state); len(s.news) == 1 {
			go s.deliverNews(state)
		}
	}
}

// deliverNews runs without the mutex, since the program's function may call the session.
func (s *status) deliverNews(state State) {
	for more := true; more; {
		s.onState(state)
		s.mu.Lock()
		s.news = s.news[1:]
		if more = len(s.news) > 0; more {
			state = s.news[0]
		}
		s.mu.Unlock()
	}
}

// announce wakes those who wait for a hold to change.
func (s *status) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}
