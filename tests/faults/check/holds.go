package check

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"time"

	"chubby/internal/wire"
	. "chubby/tests/faults/history" //nolint:staticcheck // its verbs are this package's vocabulary
)

// overlap compares each grant with the earlier holds that their owners saw valid afterwards,
// or so shortly before that their lock-delay must still have been running.
func (x *index) overlap() error {
	earlier := map[string][]*request{}
	for _, token := range slices.Sorted(maps.Keys(x.holds)) {
		next := x.holds[token]
		var valid, delayed []*request
		for _, r := range earlier[next.Path] {
			if r.valid > next.End {
				valid = append(valid, r)
			} else if r.valid+time.Duration(r.DelayMs)*time.Millisecond > next.End && x.failed(r, next.End) {
				delayed = append(delayed, r)
			}
		}
		if !admits(valid, next.Limit) {
			return violation(ErrOverlap, valid[0].Op, next.Op)
		}
		if !admits(append(valid, delayed...), next.Limit) {
			return violation(ErrLockDelay, delayed[0].Op, next.Op)
		}
		earlier[next.Path] = append(earlier[next.Path], next)
	}
	return nil
}

// failed reports whether only the failure of its session can have ended a hold by then.
func (x *index) failed(r *request, by time.Duration) bool {
	return (r.release == nil || r.release.Begin > by) && x.session(r.Session).closed > by && !x.forced(r, by)
}

// tokens wants each token and generation above all that had been returned when it was asked for.
func (x *index) tokens() error {
	numbered := slices.DeleteFunc(slices.Clone(x.Ops), func(op *Op) bool { return !op.Numbered() })
	slices.SortFunc(numbered, func(a, b *Op) int { return cmp.Compare(a.Result, b.Result) })
	var youngest *Op // to begin, of those with lower numbers
	for i, op := range numbered {
		switch {
		case op.Result <= x.Floor:
			return violation(ErrTokens, op)
		case i > 0 && op.Result == numbered[i-1].Result:
			return violation(ErrTokens, numbered[i-1], op)
		case i > 0 && op.End < youngest.Begin:
			return violation(ErrTokens, op, youngest)
		case i == 0 || op.Begin > youngest.Begin:
			youngest = op
		}
	}
	return nil
}

// order wants a waiter served before those listed behind it, and before those who came after the listing.
func (x *index) order() error {
	for _, listing := range x.byVerb[Waiters] {
		tokens := x.granted(listing.Items)
		if slices.Reverse(tokens); !slices.IsSorted(tokens) {
			return violation(ErrOrder, listing)
		}
		for _, late := range x.byVerb[Lock] {
			if len(tokens) > 0 && late.OK() && late.Path == listing.Path && late.Begin > listing.End && late.Result < slices.Max(tokens) {
				return violation(ErrOrder, listing, late)
			}
		}
	}
	return nil
}

// gone returns when a request has surely left the queue.
func (x *index) gone(r *request) time.Duration {
	switch {
	case !r.OK():
		return x.settled(r.Op)
	case r.release != nil:
		return x.settled(r.release)
	}
	return Never
}

// orphans finds a request that is listed after its caller let go, a lock that is busy with nobody
// in it, and whatever is left for the auditor.
func (x *index) orphans() error {
	for _, listing := range slices.Concat(x.byVerb[Holders], x.byVerb[Waiters]) {
		for _, note := range listing.Items {
			if r := x.requests[note]; r == nil || x.gone(r) < listing.Begin {
				return violation(ErrOrphan, listing)
			}
		}
	}
	for _, try := range x.byVerb[Lock] {
		if try.TimeoutMs == 0 && try.Code == wire.Code_LOCK_BUSY && !x.contended(try) {
			return violation(ErrOrphan, try)
		}
	}
	last := map[string]*Op{}
	for _, op := range x.Ops {
		if op.Client == Auditor {
			last[string(op.Verb)+op.Path] = op
		}
	}
	for _, op := range last {
		if op.Verb != List && len(op.Items) > 0 || op.Verb == Read && path.Base(op.Path) == EphemeralName && op.OK() {
			return violation(ErrOrphan, op)
		}
	}
	return nil
}

func (x *index) contended(try *Op) bool {
	return slices.ContainsFunc(x.byVerb[Lock], func(op *Op) bool {
		if op == try || op.Path != try.Path || op.Begin > try.End {
			return false
		}
		r := x.requests[op.Value]
		gone := x.gone(r)
		return gone > try.Begin || x.forced(r, gone) || x.session(r.Session).ordered < gone
	})
}
