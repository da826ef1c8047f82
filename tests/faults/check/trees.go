package check

import (
	"path"
	"slices"
	"strings"
	"time"

	"chubby/internal/wire"
	. "chubby/tests/faults/history" //nolint:staticcheck // its verbs are this package's vocabulary
)

// trees wants each revision to stand for one state, and revisions to rise: from a read to any later one, and from
// one copy of a follower to its next.
func (x *index) trees() error {
	byRevision, lastCopy := map[int64]*Op{}, map[int64]*Op{}
	for _, op := range x.treeOps() {
		if other := byRevision[op.Result]; other != nil && !slices.Equal(other.Items, op.Items) {
			return violation(ErrTrees, other, op)
		}
		byRevision[op.Result] = op
		if op.Verb == Copy {
			if last := lastCopy[op.Session]; last != nil && op.Result <= last.Result {
				return violation(ErrTrees, last, op)
			}
			lastCopy[op.Session] = op
		}
		for _, read := range x.byVerb[ReadTree] {
			if read.OK() && read.End < op.Begin && op.Result < read.Result {
				return violation(ErrTrees, read, op)
			}
		}
	}
	return nil
}

// treeOps returns the reads of trees that were answered, and the copies.
//
// A copy may trail the cell, so it counts as a read that began earlier than it did. But it is no older than the
// start of its follower, than the follower's copy before, or than any write that it shows.
func (x *index) treeOps() (ops []*Op) {
	written := map[string]time.Duration{}
	for _, op := range slices.Concat(x.byVerb[Write], x.byVerb[Commit], x.byVerb[Create]) {
		written[op.Value] = op.Begin
	}
	oldest := map[int64]time.Duration{} // by session
	for _, op := range x.Ops {
		switch {
		case op.Verb == FollowTree:
			oldest[op.Session] = op.Begin
		case op.Verb == ReadTree && (op.OK() || op.Code == wire.Code_NOT_FOUND):
			ops = append(ops, op)
		case op.Verb == Copy:
			for _, item := range op.Items {
				_, value, _ := strings.Cut(item, "=")
				oldest[op.Session] = max(oldest[op.Session], written[value])
			}
			earlier := *op
			earlier.Begin = min(op.End, oldest[op.Session])
			ops = append(ops, &earlier)
		}
	}
	return ops
}

// addTrees enters each tree into the partition of every directory, as a read of all that directory's files.
func (x *index) addTrees(parts partitions) {
	for _, op := range x.treeOps() {
		for dir := range parts {
			part := *op
			part.Path, part.Items = dir, slices.DeleteFunc(slices.Clone(op.Items), func(item string) bool { return path.Dir(item) != dir })
			parts.add(x, dir, &part)
		}
	}
}

// items returns a directory's files as a tree shows them.
func (d directory) items(dir string) (items []string) {
	for _, name := range d.names() {
		items = append(items, dir+"/"+name+"="+d.files[slot(name)].value)
	}
	return items
}
