package http

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"chubby/client"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

// hold is a lock that the gateway holds for a caller.
//
// The caller cannot look at the lease, so it asks, and is promised a time. The lock must pass to no other within
// that time, though the caller may not hear of anything that happens meanwhile:
//
//   - Its connection breaks, or the gateway is told to stop. The gateway keeps the lock until the promise is over.
//   - An administrator forces the lock or expires the session. The hold lingers, so the cell waits until the gateway
//     releases it or the lease is over.
//   - The gateway dies, freezes or is cut off. No promise outlasts the lease, and the session is not witnessed.
//
// Only the caller's own release cuts a promise short.
type hold struct {
	*client.Hold
	id        string
	lockDelay time.Duration
	asked     chan struct{}   // woken at each promise
	done      context.Context // ends when the caller releases the hold
	release   context.CancelFunc
	freed     chan struct{} // closed once the cell has been told, and outcome is set
	outcome   error

	mu       sync.Mutex // guards the rest
	ended    bool       // no further promise is made
	promised time.Time  // when the last promise is surely over
}

// promise returns how long the caller may count on the hold, or false if not at all.
func (h *hold) promise(atMost time.Duration) (time.Duration, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	length := min(h.Remaining(), atMost).Truncate(time.Millisecond)
	if h.ended || h.done.Err() != nil || length < 0 || !h.Valid() {
		return 0, false
	}
	// The caller counts on its own clock, which may be 5% slower than this one.
	if until := time.Now().Add(length + length/16); until.After(h.promised) {
		h.promised = until
	}
	wait.Wake(h.asked)
	return length, true
}

// end stops the promises, and returns how long the lock must still be kept.
func (h *hold) end() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ended = true
	keep := max(0, time.Until(h.promised))
	if !h.Lost() { // the cell takes what follows for a clean release, and would skip the lock-delay
		keep += h.lockDelay
	}
	return keep
}

// holdTable has each hold from its grant until its release, which may be well after its request has ended.
type holdTable struct {
	mu       sync.Mutex // guards byID and draining
	byID     map[string]*hold
	draining bool
	kept     sync.WaitGroup
}

// add returns nil once the gateway is about to close its session.
func (t *holdTable) add(granted *client.Hold, lockDelay time.Duration) *hold {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.draining {
		return nil
	}
	h := &hold{Hold: granted, id: rand.Text(), lockDelay: lockDelay, asked: make(chan struct{}, 1), freed: make(chan struct{})}
	h.done, h.release = context.WithCancel(context.Background())
	if t.byID == nil {
		t.byID = map[string]*hold{}
	}
	t.byID[h.id] = h
	t.kept.Add(1)
	return h
}

var errNoHold = wire.Errorf(wire.Code_LOCK_LOST, "the hold no longer stands: it was released or lost, or its request has ended")

func (t *holdTable) find(id string) *hold {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[id]
}

func (t *holdTable) len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.byID)
}

// retire ends a hold for its caller at once, and releases it when the caller can no longer count on it.
func (t *holdTable) retire(h *hold) {
	keep := h.end()
	go func() {
		defer t.kept.Done()
		defer h.release()
		wait.Sleep(h.done, keep)
		h.outcome = h.Release(context.Background())
		t.mu.Lock()
		delete(t.byID, h.id)
		t.mu.Unlock()
		close(h.freed)
	}()
}

// drain returns when every hold has been released. Their requests must have been told to end.
func (t *holdTable) drain() {
	t.mu.Lock()
	t.draining = true
	t.mu.Unlock()
	t.kept.Wait()
}
