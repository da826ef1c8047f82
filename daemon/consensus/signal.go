package consensus

import (
	"context"
	"sync"
	"time"
)

// signal wakes all that wait for it, any number of times. Take the channel before testing the condition.
type signal struct {
	mu sync.Mutex
	ch chan struct{}
}

func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// sleep waits for d, or until wake (which may be nil) is ready. It reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// acquire takes a lock that is a channel with room for one, unless ctx ends first. Receive from it to unlock.
func acquire(ctx context.Context, lock chan<- struct{}) bool {
	select {
	case lock <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// offer sends v unless the channel is full.
func offer[T any](ch chan<- T, v T) {
	select {
	case ch <- v:
	default:
	}
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
