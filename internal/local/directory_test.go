package local

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestDirectoryNeverGuessesAName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slow, failing = "(slow)", "(failing)"
		var answer atomic.Value
		d := newDirectory(func(ctx context.Context, _ string) (string, error) {
			switch name := answer.Load().(string); name {
			case slow:
				<-ctx.Done()
				fallthrough
			case failing:
				return "", ErrDirectory
			default:
				return name, nil
			}
		})
		for _, step := range []struct {
			after    time.Duration
			answer   string
			resuming bool
			want     string // empty for an error
			wait     time.Duration
		}{
			{0, slow, false, "", lookUpTimeout},
			{0, failing, true, "", 0},
			{0, "", false, "7", 0},
			{answerKept, "alice@example.org", false, "alice%example.org", 0},
			{0, slow, false, "alice%example.org", 0},
			{answerKept, slow, false, "", lookUpTimeout}, // the number may be another's by now
			{0, slow, true, "alice%example.org", 0},
			{0, "", false, "", 0}, // as when the server is down
			{0, "", true, "alice%example.org", 0},
			{0, "bob", false, "bob", 0},
		} {
			synctest.Wait()
			time.Sleep(step.after)
			answer.Store(step.answer)
			began := time.Now()
			got, err := d.nameOf(t.Context(), "7", step.resuming)
			if got != step.want || errors.Is(err, ErrDirectory) != (got == "") || time.Since(began) != step.wait {
				t.Fatalf("%+v: got %q (%v) after %v", step, got, err, time.Since(began))
			}
		}
	})
}

func TestLookUpsAreFewAndShared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int32
		stuck := make(chan struct{}) // beyond any time limit
		defer close(stuck)
		d := newDirectory(func(_ context.Context, number string) (string, error) {
			if started.Add(1); number != "quick" {
				<-stuck
			}
			return "alice", nil
		})
		var clients sync.WaitGroup
		connect := func(number string) {
			clients.Go(func() {
				if name, err := d.nameOf(t.Context(), number, false); !errors.Is(err, ErrDirectory) {
					t.Errorf("got %q, %v", name, err)
				}
			})
		}
		for range 100 {
			connect("crowd")
		}
		synctest.Wait()
		if name, err := d.nameOf(t.Context(), "quick", false); name != "alice" || started.Load() != 2 {
			t.Errorf("beside one user's crowd, another gets %q (%v) after %d look-ups", name, err, started.Load())
		}
		for i := range 100 {
			connect(fmt.Sprint(i))
		}
		if clients.Wait(); started.Load() != 1+maxLookUps {
			t.Errorf("%d look-ups were started", started.Load())
		}
	})
}
