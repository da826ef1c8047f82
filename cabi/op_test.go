package main

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"chubby/internal/wire"
)

// launch starts a job, and returns its operation and a call on it.
func launch(t *testing.T, s *session, j job) (*op, *call) {
	t.Helper()
	c := new(call)
	if err := s.start(c, j); err != nil {
		t.Fatal(err)
	}
	c.handle = c.made
	return lookup[*op](c), c
}

// slowGain takes long to give back, as when the cell is out of reach.
type slowGain struct{ owned }

func (*slowGain) handleType() handleType  { return typeHandle }
func (*slowGain) discard(context.Context) { time.Sleep(time.Minute) }

func gainWhenCancelled(ctx context.Context) (result, error) {
	<-ctx.Done()
	return result{gained: &slowGain{}}, nil
}

func TestCancelThatComesTooLateSaysWhetherAChangeMayRemain(t *testing.T) {
	for changes, want := range map[bool]wire.Code{false: wire.Code_CANCELLED, true: wire.Code_OUTCOME_UNKNOWN} {
		synctest.Test(t, func(t *testing.T) {
			o, c := launch(t, &session{running: map[*op]struct{}{}}, job{changes: changes, run: gainWhenCancelled})
			if err := opCancel(c); err != nil {
				t.Fatal(err)
			}
			if <-o.finished; wire.CodeOf(o.err) != want {
				t.Fatalf("got %v, want %v", o.err, want)
			}
		})
	}
}
