package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	. "chubby/tests/faults/history" //nolint:staticcheck // its verbs are this package's vocabulary
)

// searchLimit bounds the search in one partition. Real histories take milliseconds.
var searchLimit = time.Minute

// step is an operation with the latest time at which it can have applied.
type step struct {
	*Op
	latest time.Duration
}

// partitions are parts of a history that have no bearing on each other.
type partitions map[string][]porcupine.Operation

// add enters an operation. One that may apply after its return lasts until it is settled.
func (p partitions) add(x *index, key string, op *Op) {
	s := step{op, op.End}
	if op.Unknown() || op.Verb == Release || op.Verb == Drop {
		s.latest = x.settled(op)
	}
	p[key] = append(p[key], porcupine.Operation{Input: s, Call: int64(op.Begin), Return: int64(s.latest)})
}

// linearize checks each partition against a model, which starts from the zero state and gives
// every state that a step can lead to.
func linearize[S comparable](kind error, parts partitions, next func(S, step) []S) error {
	nondeterministic := porcupine.NondeterministicModel{
		Init: func() []any { return []any{*new(S)} },
		Step: func(state, input, _ any) (states []any) {
			for _, s := range next(state.(S), input.(step)) {
				states = append(states, s)
			}
			return states
		},
	}
	model := nondeterministic.ToModel()
	for key, ops := range parts {
		switch porcupine.CheckOperationsTimeout(model, ops, searchLimit) {
		case porcupine.Unknown:
			return fmt.Errorf("%w: %s, with %d operations", ErrUndecided, key, len(ops))
		case porcupine.Illegal:
			return fmt.Errorf("%s: %w", key, violation(kind, firstStuck(model, ops)))
		}
	}
	return nil
}

// firstStuck returns the operation that returns first among those that the longest linearization leaves out.
func firstStuck(model porcupine.Model, ops []porcupine.Operation) *Op {
	_, info := porcupine.CheckOperationsVerbose(model, ops, searchLimit)
	var longest []int
	for _, partial := range slices.Concat(info.PartialLinearizations()...) {
		if len(partial) > len(longest) {
			longest = partial
		}
	}
	stuck := step{ops[0].Input.(step).Op, Never}
	for i, op := range ops {
		if s := op.Input.(step); s.latest < stuck.latest && !slices.Contains(longest, i) {
			stuck = s
		}
	}
	return stuck.Op
}

// only returns the state if the condition holds, and otherwise none.
func only[S any](condition bool, state S) []S {
	if condition {
		return []S{state}
	}
	return nil
}
