package check

import (
	"fmt"
	"time"

	. "chubby/tests/faults/history" //nolint:staticcheck // its verbs are this package's vocabulary
)

// promptAnswers is the longest that two tries in a row may take, pause included, for the cell to count as serving.
const promptAnswers = 200 * time.Millisecond

// deadHolders wants a dead holder's lock free within its lease and 2 s, counting only the time in which the cell served.
//
// A long lease gets more. If the master changes before the holder's next KeepAlive was due, a quarter of a lease
// after the last, then nobody knew that it was silent, and the new master must give it a whole lease.
func (x *index) deadHolders() error {
	for _, d := range x.Deaths {
		allowed := d.Lease + max(2*time.Second, d.Lease/4+time.Second) + x.Slack
		if served := served(d.Refusals); served > allowed {
			return fmt.Errorf("%w: it died at %.3f with a lease of %v, and the cell then served for %v", ErrDeadHolder, d.At.Seconds(), d.Lease, served)
		}
	}
	return nil
}

func served(answers []Span) (total time.Duration) {
	for i := 1; i < len(answers); i++ {
		if answers[i].End-answers[i-1].Begin <= promptAnswers {
			total += answers[i].Begin - answers[i-1].Begin
		}
	}
	return total
}
