// Package wait has the small ways in which goroutines wait for time and for each other.
package wait

import (
	"context"
	"sync"
	"time"
)

// Sleep waits for d, or until ctx ends. It reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool { return SleepOrWake(ctx, d, nil) }

// SleepOrWake is a Sleep that also ends when it can receive from wake.
func SleepOrWake(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Offer sends a value, unless the channel is full. On a channel with room for one, the first of many offers wins.
func Offer[T any](ch chan<- T, value T) {
	select {
	case ch <- value:
	default:
	}
}

// Wake tells the one goroutine that receives from ch that it has work. The channel must have room for one
// element. However many calls come while that goroutine is busy, it then looks once more.
func Wake(ch chan<- struct{}) { Offer(ch, struct{}{}) }

// UntilClosed returns a context that also ends when a channel is closed.
func UntilClosed(ctx context.Context, ch <-chan struct{}) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-ch:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// IsClosed reports whether a channel has been closed. Nothing may ever be sent on it.
func IsClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// Signal tells any number of goroutines that something has changed, any number of times. The zero value is ready.
//
// A change may come just after a goroutine has looked at the thing. So it calls Next first, then looks, and then waits.
type Signal struct {
	mu   sync.Mutex // guards next
	next chan struct{}
}

// Next returns a channel that the next Fire closes.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Fire wakes all who have called Next.
func (s *Signal) Fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}
