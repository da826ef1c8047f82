package check

import (
	"errors"
	"testing"
	"time"

	. "chubby/tests/faults/history"
)

func TestOnlyTimeInServiceCountsAgainstADeadHolder(t *testing.T) {
	const tenth = 100 * time.Millisecond
	for _, test := range []struct {
		lease  time.Duration
		spells int // of a second each, with outages of five between them
		want   error
	}{{time.Second, 3, nil}, {time.Second, 4, ErrDeadHolder}, {12 * time.Second, 16, nil}, {12 * time.Second, 17, ErrDeadHolder}} {
		death := Death{Lease: test.lease}
		for i := range 11 * test.spells {
			begin := time.Duration(i/11)*6*time.Second + time.Duration(i%11)*tenth
			death.Refusals = append(death.Refusals, Span{Begin: begin, End: begin + time.Millisecond})
		}
		if err := All(&History{Deaths: []Death{death}}); !errors.Is(err, test.want) {
			t.Errorf("%d s of service on a lease of %v gave %v", test.spells, test.lease, err)
		}
		for kind, want := range map[string]error{"partition": nil, "hand-overs": test.want} {
			if err := All(&History{Deaths: []Death{death}, Faults: []Fault{{Kind: kind, End: 2 * time.Second}}}); !errors.Is(err, want) {
				t.Errorf("the same with %s for the first second gave %v", kind, err)
			}
		}
	}
}
