package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"chubby/internal/wire"
	. "chubby/tests/faults/history" //nolint:staticcheck // its verbs are this package's vocabulary
)

func (x *index) replicas() error {
	if err := cmp.Or(first(ErrRaft, x.Breaches), first(ErrFiles, x.StaleReads)); err != nil {
		return err
	}
	for _, r := range x.Replicas {
		if first := x.Replicas[0]; r.Index != first.Index || r.Digest != first.Digest {
			return fmt.Errorf("%w: %+v and %+v", ErrDiverged, first, r)
		}
	}
	return nil
}

// progress also refuses the errors that no fault explains.
func (x *index) progress() error {
	if len(x.Stuck) > 0 {
		return fmt.Errorf("%w: %v", ErrProgress, slices.Compact(x.Stuck))
	}
	unexplained := []wire.Code{wire.Code_INTERNAL, wire.Code_INVALID_ARGUMENT, wire.Code_PERMISSION_DENIED, wire.Code_LIMIT_EXCEEDED}
	for _, op := range x.Ops {
		if slices.Contains(unexplained, op.Code) {
			return violation(ErrProgress, op)
		}
	}
	return nil
}

// expiry allows a session to expire by order, or after jeopardy if it was kept from the master for
// a third of its lease or had a grace period. The loss of members, or of the quorum, is no cause.
func (x *index) expiry() error {
	for _, op := range x.byVerb[State] {
		s := x.session(op.Session)
		if op.Text != "expired" && op.Text != Dropped || s.ordered < op.End {
			continue
		}
		lease := time.Duration(s.connect.Number) * time.Millisecond
		gaveUp := s.connect.DelayMs > 0
		// On real time, a client that was paused may hear of its expiry before it looks at its clock.
		if op.Text == Dropped && x.Slack == 0 || !gaveUp && x.severed(op.Client, s.safe-lease, op.End)+x.Slack < lease/3 {
			return violation(ErrExpiry, s.connect, op)
		}
	}
	return nil
}

func (x *index) severed(client string, from, to time.Duration) (total time.Duration) {
	for _, f := range x.Faults {
		if slices.Contains(f.Severs, client) {
			total += max(0, min(f.End, to)-max(f.Begin, from))
		}
	}
	return total
}
