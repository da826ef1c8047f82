package check

import (
	"slices"
	"time"

	"chubby/internal/wire"
	. "chubby/tests/faults/history" //nolint:staticcheck // its verbs are this package's vocabulary
)

func (x *index) missed() error {
	for _, watch := range x.byVerb[Watch] {
		if watch.OK() {
			if err := x.missedBy(watch); err != nil {
				return err
			}
		}
	}
	return nil
}

// missedBy wants news of each change from the watch's start to the last one that it is known to
// have reached, and wants a file that was written once to be there after its event.
func (x *index) missedBy(watch *Op) error {
	first, last := map[string]*Op{}, map[string]time.Duration{}
	for _, poll := range x.byVerb[Poll] {
		for _, path := range poll.Items {
			if poll.Session != watch.Session {
				break
			}
			if last[path] = poll.End; first[path] == nil {
				first[path] = poll
			}
		}
	}
	var reached time.Duration
	for _, write := range x.byVerb[Write] {
		if IsOnce(write.Path) && first[write.Path] != nil {
			reached = max(reached, write.Begin)
		}
	}
	for _, change := range slices.Concat(x.byVerb[Write], x.byVerb[Commit], x.byVerb[Create], x.byVerb[Delete]) {
		if change.OK() && change.Begin > watch.End && change.End < reached && max(last[change.Path], last[Resync]) < change.Begin {
			return violation(ErrMissed, watch, change)
		}
	}
	for _, read := range x.byVerb[Read] {
		if poll := first[read.Path]; poll != nil && IsOnce(read.Path) && read.Begin > poll.End && read.Code == wire.Code_NOT_FOUND {
			return violation(ErrMissed, poll, read)
		}
	}
	return nil
}
