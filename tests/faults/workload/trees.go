package workload

import (
	"cmp"
	"path"
	"slices"
	"time"

	. "chubby/tests/faults/history" //nolint:staticcheck // its verbs are this package's vocabulary
)

// ballastBytes is more than a page of a follower's update.
const ballastBytes = 40 << 10

// treeItems returns the Items of a ReadTree or a Copy.
func treeItems(paths, values []string) (items []string) {
	latest := -1
	for i, file := range paths {
		switch {
		case path.Base(file) == Ballast:
		case !IsOnce(file):
			items = append(items, file+"="+values[i])
		case latest < 0 || cmp.Or(len(file)-len(paths[latest]), cmp.Compare(file, paths[latest])) > 0: // values count up
			latest = i
		}
	}
	if latest >= 0 {
		items = append(items, paths[latest]+"="+values[latest])
	}
	return items
}

func (t *thread) readTree() {
	if t.client.Trees {
		t.ask(Request{Verb: ReadTree, Path: t.root()})
	}
}

// sampleCopy records the follower's copy if that has changed, and returns its revision. One thread at a time calls it.
func (s *session) sampleCopy() int64 {
	if !s.following {
		return 0
	}
	q := Request{Verb: Copy, Path: s.root()}
	op := &Op{Client: s.client.Name, Session: s.id, Request: q, Reply: s.client.Call(q)}
	if op.OK() && (s.lastCopy == nil || s.lastCopy.Result != op.Result || !slices.Equal(s.lastCopy.Items, op.Items)) {
		s.lastCopy = op
		s.record(op)
	}
	return op.Result
}

// awaitCopy reports whether the follower catches up with a read.
func (s *session) awaitCopy() bool {
	if !s.following {
		return true
	}
	read := s.call(Request{Verb: ReadTree, Path: s.root(), TimeoutMs: calmTimeoutMs})
	for read.OK() && s.sampleCopy() < read.Result {
		if s.overdue() || !s.alive() {
			return false
		}
		time.Sleep(s.Pace / 4)
	}
	return read.OK()
}
