package state

import (
	"strconv"
	"strings"

	"chubby/internal/wire"
)

// maxSequenceSearch is how many names are looked at to find the last of a sequence.
const maxSequenceSearch = 16

// counterSpan is the part of a sequential number that is the counter's: the last 16 digits, which hold 2^53.
const counterSpan = 1e16

// LeastSequential returns a path that sorts at or before that of every file which a sequential step can still make.
func (m *Machine) LeastSequential(step *wire.Step) string {
	return wire.Join(step.Path, wire.SequentialName(step.GetSequence(), m.counter+1))
}

// named returns a sequential step as one that creates the next file of its sequence.
func (e *editor) named(step *wire.Step) (*wire.Step, *wire.Error) {
	dir := e.find(step.Path)
	if step.Kind != wire.Step_CREATE || step.Replace || strings.Contains(*step.Sequence, "/") {
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "a sequential file in %q is always a new one, so it can only be created, and without replace", dir.path)
	}
	if err := e.by.need(mayWrite, dir); err != nil {
		return nil, err
	}
	name := wire.SequentialName(*step.Sequence, numberAbove(dir.node.lastNumber(*step.Sequence), e.counter+1))
	if len(name) > len(*step.Sequence)+wire.SequenceDigits {
		return nil, wire.Errorf(wire.Code_LIMIT_EXCEEDED, "%q has a file with the highest number that a sequence can have; delete it", dir.path)
	}
	path, err := wire.CleanPath(wire.Join(dir.path, name))
	if err != nil {
		return nil, err
	}
	e.names = append(e.names, name)
	return &wire.Step{Kind: wire.Step_CREATE, Path: path, Data: step.Data, Ephemeral: step.Ephemeral}, nil
}

// numberAbove returns the number for a new name, given the last in its directory and the counter's next.
//
// That is the counter's, unless files were imported from a cell whose counter is further on. One more than the last
// would then be given again once its file was deleted. So the number still ends in the counter's, which never
// repeats, and the digits before those make it sort last.
func numberAbove(last, next uint64) uint64 {
	if next > last {
		return next
	}
	number := last - last%counterSpan + next%counterSpan
	if number <= last {
		number += counterSpan
	}
	return number
}

// lastNumber returns the highest number that a directory's names have in a sequence, or 0. The node may be nil.
func (n *node) lastNumber(sequence string) (last uint64) {
	if n == nil || n.dir == nil {
		return 0
	}
	looked := 0
	n.dir.children.Descend(wire.SequenceEnd(sequence), func(name string, _ *node) bool {
		digits, inSequence := strings.CutPrefix(name, sequence)
		if number, err := strconv.ParseUint(digits, 10, 64); inSequence && err == nil && len(digits) == wire.SequenceDigits {
			last = number
		}
		looked++
		return inSequence && last == 0 && looked < maxSequenceSearch
	})
	return last
}
