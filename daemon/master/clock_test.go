package master

import (
	"testing"
	"time"
)

func TestServingClockLeavesOutPausesButGoesOnBetweenThem(t *testing.T) {
	now := time.Now()
	c := servingClock{lastPulse: now}
	for range 10 {
		for _, gap := range []time.Duration{pulseInterval, pulseInterval, time.Minute} {
			now = now.Add(gap)
			c.pulse(now)
		}
	}
	if got, want := c.at(now.Add(time.Millisecond)), 10*(2*pulseInterval+longestPulse)+time.Millisecond; got != want {
		t.Fatalf("the clock reads %v, want %v", got, want)
	}
}
