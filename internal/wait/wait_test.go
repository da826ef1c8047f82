package wait

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestSleepEndsAtTheFirstOfItsCauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		wake, began := make(chan struct{}, 1), time.Now()
		Wake(wake)
		Wake(wake) // counts as the same
		for _, want := range []struct {
			sleep, until time.Duration
			live         bool
		}{{time.Minute, 0, true}, {time.Minute, time.Minute, true}, {2 * time.Hour, time.Hour, false}, {0, time.Hour, false}} {
			if live := SleepOrWake(ctx, want.sleep, wake); live != want.live || time.Since(began) != want.until {
				t.Errorf("%+v: got %v after %v", want, live, time.Since(began))
			}
		}
	})
}

func TestASignalWakesOnlyThoseWhoAskedBeforeIt(t *testing.T) {
	var s Signal
	s.Fire()
	first, second := s.Next(), s.Next()
	if IsClosed(first) {
		t.Error("an earlier Fire counted")
	}
	s.Fire()
	if !IsClosed(first) || !IsClosed(second) || IsClosed(s.Next()) {
		t.Error("Fire must wake both, and nobody who comes later")
	}
}
