package check

import (
	"fmt"
	"slices"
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
		allowed := d.Lease + max(2*time.Second, d.Lease/4+1500*time.Millisecond) + x.Slack
		heard := x.lastWord(d)
		refusals := slices.DeleteFunc(slices.Clone(d.Refusals), func(r Span) bool { return r.Begin < heard })
		if served := served(refusals); served > allowed {
			return fmt.Errorf("%w: it died at %.3f with a lease of %v, and the cell then served for %v", ErrDeadHolder, d.At.Seconds(), d.Lease, served)
		}
	}
	return nil
}

// holdingFaults may keep a message between members until they end.
var holdingFaults = []string{"partition", "isolate", "one-way", "flap", "split", "strand", "pause", "pause follower"}

// lastWord returns when a dead holder's last KeepAlive may have reached the master. If the holder's replica was cut off just
// then, that comes when the link is back, and the master cannot tell that it is old.
func (x *index) lastWord(d Death) time.Duration {
	at := d.At
	for _, f := range x.Faults {
		if f.Begin <= d.At+promptAnswers && slices.Contains(holdingFaults, f.Kind) {
			at = max(at, f.End)
		}
	}
	return at
}

// served leaves out the time in which a try waited longer than the quickest, as it does through an election.
func served(answers []Span) (total time.Duration) {
	quickest := promptAnswers
	for _, a := range answers {
		quickest = min(quickest, a.End-a.Begin)
	}
	for i := 1; i < len(answers); i++ {
		if answers[i].End-answers[i-1].Begin <= promptAnswers {
			total += answers[i].Begin - answers[i-1].End + quickest
		}
	}
	return total
}
