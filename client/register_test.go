package client

import (
	"runtime"
	"testing"
)

// Two goroutines that keep calling Set may never leave the registration without a pending value.
func TestASetThatHasReturnedIsForgotten(t *testing.T) {
	r := &Registration{conn: New(Options{}), path: "/a", ctx: t.Context()}
	results := make(chan error, 2)
	var last *newValue
	for range 10 {
		go func() { results <- r.Set(t.Context(), nil) }()
		for r.pendingValue() == last {
			runtime.Gosched()
		}
		if last != nil {
			r.settle(last, nil)
			if err := <-results; err != nil {
				t.Fatal(err)
			}
		}
		last = r.pendingValue()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(last.waiting) != 1 {
		t.Fatalf("%d calls count as waiting", len(last.waiting))
	}
}
