package cache

import (
	"iter"

	"chubby/internal/wire"
)

// Keys is one cache key, or with Subtree that key and every key under its path.
type Keys struct {
	Key     string
	Subtree bool
}

// Include reports whether the keys take in the entry that has the given key and is about path.
func (k Keys) Include(path, key string) bool {
	return k.Key == key || k.Subtree && wire.Within(path, k.Key)
}

// Tree is what Altered needs to know of the files.
type Tree interface {
	// FirstMissing returns the first node that creating a path would make, or "" if the path exists.
	FirstMissing(path string) string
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
			_ = yield(Keys{path, true}) && yield(Keys{Key: wire.ListKey(wire.Parent(path))})
		}
		switch step.Kind {
		case wire.Step_CHECK:
		case wire.Step_SET_ACL: // a node's lists also govern the missing paths under it, whose absence is cached
			yield(Keys{step.Path, true})
		case wire.Step_DELETE, wire.Step_CLOSE:
			subtreeAndListing(step.Path)
		default:
			if made := tree.FirstMissing(step.Path); made != "" {
				subtreeAndListing(made)
			} else {
				yield(Keys{Key: wire.NodeKey(step.Path)})
			}
		}
	}
}
