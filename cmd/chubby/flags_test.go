package main

import (
	"testing"
	"time"
)

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "12": 12 * time.Second, "0.3": 300 * time.Millisecond, ".007": 7 * time.Millisecond, "500ms": 500 * time.Millisecond, "1h30m": 90 * time.Minute,
	} {
		var d duration
		if err := d.Set(text); err != nil || time.Duration(d) != want {
			t.Errorf("%q: got %v and %v; want %v", text, time.Duration(d), err, want)
		}
	}
	for _, text := range []string{"", "-1", "-1s", "NaN", "Inf", "1e10", "soon"} {
		if err := new(duration).Set(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
