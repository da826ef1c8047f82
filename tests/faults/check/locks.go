package check

import (
	"slices"

	"chubby/internal/wire"
	. "chubby/tests/faults/history" //nolint:staticcheck // its verbs are this package's vocabulary
)

// holders is the state of one lock: the tokens that stand, from the highest down, and then zeros.
// A request that was never seen granted is not in it.
type holders [32]int64

func (h holders) tokens() []int64 { return h[:slices.Index(h[:], 0)] }

func (h holders) with(token int64) holders {
	copy(h[1:], h[:len(h)-2])
	h[0] = token
	return h
}

func (h holders) without(token int64) holders {
	if i := slices.Index(h.tokens(), token); i >= 0 {
		copy(h[i:], h[i+1:])
	}
	return h
}

func (x *index) locks() error {
	parts := partitions{}
	for _, op := range x.Ops {
		switch {
		case op.Verb == Release, op.Verb == Force && op.Unknown(), op.OK() && (op.Verb == Lock || op.Verb == Force || op.Verb == Holders):
			parts.add(x, op.Path, op)
		case op.Sequencer != "" && op.Answered():
			guard, _ := wire.ParseSequencer(op.Sequencer)
			parts.add(x, guard.Path, op)
		}
	}
	return linearize(ErrLocks, parts, x.stepLock)
}

// stepLock lets the hold of a failed session go only when a step needs it gone.
func (x *index) stepLock(h holders, s step) []holders {
	mortal := func(token int64) bool { return x.mortal(x.holds[token].Session) <= s.latest }
	switch s.Verb {
	case Lock:
		return x.grant(h, s, mortal)
	case Release:
		return []holders{h.without(s.Number)}
	case Force:
		return append(only(s.Unknown(), h), holders{})
	case Holders:
		for _, token := range h.tokens() {
			if !slices.Contains(s.Items, x.holds[token].Value) && mortal(token) {
				h = h.without(token)
			}
		}
		return only(slices.Equal(h.tokens(), x.granted(s.Items)), h)
	}
	guard, _ := wire.ParseSequencer(s.Sequencer)
	token := int64(guard.Token)
	stands := slices.Contains(h.tokens(), token)
	if s.Code == wire.Code_STALE_SEQUENCER {
		return only(!stands || mortal(token), h.without(token))
	}
	return only(stands, h)
}

// granted returns the known tokens of the requests with those notes, last first.
func (x *index) granted(notes []string) (tokens []int64) {
	for _, note := range slices.Backward(notes) {
		if r := x.requests[note]; r != nil && r.OK() {
			tokens = append(tokens, r.Result)
		}
	}
	return tokens
}

func (x *index) grant(h holders, s step, mortal func(int64) bool) (states []holders) {
	var others []*request
	for _, token := range h.tokens() {
		others = append(others, x.holds[token])
	}
	if admits(others, s.Limit) {
		return only(s.Result > h[0], h.with(s.Result))
	}
	for _, token := range h.tokens() {
		if mortal(token) {
			states = append(states, x.grant(h.without(token), s, mortal)...)
		}
	}
	return states
}

// admits reports whether a request with that limit may hold beside the others.
func admits(others []*request, limit int) bool {
	fits := func(limit int) bool { return limit == Shared || len(others) < max(limit, 1) }
	return fits(limit) && !slices.ContainsFunc(others, func(r *request) bool { return !fits(r.Limit) })
}
