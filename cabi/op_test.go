package main

import (
	"context"
	"slices"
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

func TestReleaseFollowsTheWithdrawalOfAFreedWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, order := &session{running: map[*op]struct{}{}}, make(chan string, 2)
		_, write := launch(t, s, job{run: func(ctx context.Context) (result, error) {
			<-ctx.Done()
			time.Sleep(time.Millisecond)
			order <- "withdrawn"
			return result{}, errCancelled
		}})
		if err := opFree(write); err != nil {
			t.Fatal(err)
		}
		launch(t, s, job{prompt: true, run: func(context.Context) (result, error) {
			order <- "released"
			return result{}, nil
		}})
		if got := []string{<-order, <-order}; !slices.Equal(got, []string{"withdrawn", "released"}) {
			t.Fatalf("the order was %v", got)
		}
	})
}

// slowGain takes long to give back, as when the cell is out of reach.
type slowGain struct{ owned }

func (*slowGain) handleType() handleType { return typeHandle }
func (*slowGain) discard()               { time.Sleep(time.Minute) }

func gainWhenCancelled(ctx context.Context) (result, error) {
	<-ctx.Done()
	return result{gained: &slowGain{}}, nil
}

func TestReleaseWaitsForNoCleaningUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := &session{running: map[*op]struct{}{}}, time.Now()
		freed, c := launch(t, s, job{run: gainWhenCancelled})
		if err := opFree(c); err != nil {
			t.Fatal(err)
		}
		release, _ := launch(t, s, job{prompt: true, run: func(context.Context) (result, error) { return result{}, nil }})
		if <-release.finished; time.Since(start) != 0 {
			t.Errorf("it waited %v", time.Since(start))
		}
		<-freed.finished
	})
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
