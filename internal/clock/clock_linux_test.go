package clock

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"chubby/tests/failcall"
)

func TestFailedReadingIsPastEveryDeadline(t *testing.T) {
	deadline := Now() + 100*365*24*time.Hour
	var reading time.Duration
	failcall.During(t, unix.SYS_CLOCK_GETTIME, unix.CLOCK_BOOTTIME, unix.EPERM, func() { reading = Now() })
	if reading < deadline {
		t.Fatalf("a failed reading gives %v", reading)
	}
	if Now() >= deadline || Now() < reading+time.Minute || reading < reading+time.Minute {
		t.Fatal("the clock does not recover, or a lease that is counted from a failed reading runs")
	}
}
