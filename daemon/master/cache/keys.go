package cache

import (
	"iter"

	"chubby/internal/wire"
)

// Keys is one cache key, or with Subtree that key and every key under its path.
type Keys struct {
	Key     string
	Subtree bool
	Until   string // if set, all the keys from Key up to this, which is left out
}

// Include reports whether the keys take in the entry that has the given key and is about path.
func (k Keys) Include(path, key string) bool {
	return k.Key == key || k.Subtree && wire.Within(path, k.Key) || k.Key < key && key < k.Until
}

// Tree is what Altered needs to know of the files.
type Tree interface {
	// FirstMissing returns the first node that creating a path would make, or "" if the path exists.
	FirstMissing(path string) string
	// LeastSequential returns a path that sorts at or before that of every file which a sequential step can still make.
	LeastSequential(step *wire.Step) string
}

// Altered yields the entries that a step would alter if it applied now.
//
// The tree may have changed by the time that the step does apply. Say that it writes /a/b, which exists,
// and that a delete of /a gets in first. The write then also makes /a, and alters the listing of the root.
// That is safe: the delete has invalidated that listing, and while the write is pending, its caller
// asks this again before it lets anything be cached.
func Altered(step *wire.Step, tree Tree) iter.Seq[Keys] {
	return func(yield func(Keys) bool) {
		subtreeAndListing := func(path string) {
			_ = yield(Keys{Key: path, Subtree: true}) && yield(Keys{Key: wire.ListKey(wire.Parent(path))})
		}
		switch step.Kind {
		case wire.Step_CHECK, wire.Step_SET_QUOTA:
		case wire.Step_SET_ACL, wire.Step_CLEAR_ACL: // a relay keeps each answer with the list that governs it, absence too
			yield(Keys{Key: step.Path, Subtree: true})
		case wire.Step_DELETE, wire.Step_CLOSE:
			subtreeAndListing(step.Path)
		default:
			if made := tree.FirstMissing(step.Path); made != "" {
				subtreeAndListing(made)
			} else if step.Sequence != nil { // whose name is not known yet, and may be that of any cached absence further on
				_ = yield(Keys{Key: wire.ListKey(step.Path)}) &&
					yield(Keys{Key: tree.LeastSequential(step), Until: wire.Join(step.Path, wire.SequenceEnd(*step.Sequence))})
			} else {
				yield(Keys{Key: wire.NodeKey(step.Path)})
			}
		}
	}
}
