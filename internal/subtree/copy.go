package subtree

import (
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"chubby/internal/wire"
)

const (
	nodeBytes = 128 // as at the master, so that a tree within the limit there is about that size here
	// degree is low, since each update copies the parts of the index that lead to its nodes.
	degree     = 12
	indexBytes = 2 << 10 // of those parts, for one node
)

// Tree is a subtree that has been received. It never changes, and shares most of its memory with the one before.
type Tree struct {
	root     string
	revision uint64
	partial  bool
	bytes    int
	nodes    btree.Map[string, *Node]
}

func emptyTree(root string) *Tree {
	return &Tree{root: root, nodes: *btree.NewMap[string, *Node](degree)}
}

// Root implements Source.
func (t *Tree) Root() string { return t.root }

// Revision implements Source.
func (t *Tree) Revision() uint64 { return t.revision }

// Bytes implements Source.
func (t *Tree) Bytes() int { return t.bytes }

// Freeze implements Source.
func (t *Tree) Freeze() {}

// Len returns the number of nodes.
func (t *Tree) Len() int { return t.nodes.Len() }

// Partial reports whether nodes were left out as unreadable, if the tree came whole.
func (t *Tree) Partial() bool { return t.partial }

// Get implements Source.
func (t *Tree) Get(path string) (Node, bool) {
	if n, ok := t.nodes.Get(path); ok {
		return *n, true
	}
	return Node{}, false
}

// Scan implements Source. The order is that of the paths.
func (t *Tree) Scan(after string, yield func(Node) bool) {
	t.nodes.Ascend(after+"\x00", func(_ string, n *Node) bool { return yield(*n) })
}

// bytes accepts nil.
func (n *Node) bytes() int {
	if n == nil {
		return 0
	}
	return nodeBytes + len(n.Path) + len(n.Data)
}

// Diff is one node before and after. Either may be nil.
type Diff struct{ Old, New *Node }

// Path returns the node's.
func (d Diff) Path() string {
	if d.New != nil {
		return d.New.Path
	}
	return d.Old.Path
}

// Discarded returns about the memory that only earlier trees still use.
func (d Diff) Discarded() uint64 { return uint64(d.Old.bytes() + indexBytes) }

// Record adds the difference to a journal.
func (d Diff) Record(j *Journal, revision uint64) {
	if d.Old != nil && (d.New == nil || !sameReaders(d.Old, d.New)) {
		j.Add(Change{Revision: revision, Kind: Hidden, Path: d.Old.Path, Readers: d.Old.Readers})
	}
	if d.New != nil {
		j.Add(Change{Revision: revision, Kind: Put, Path: d.New.Path, Version: d.New.Version()})
	}
}

func sameReaders(a, b *Node) bool {
	return a.Readers == b.Readers || slices.Equal(a.Readers.GetNames(), b.Readers.GetNames())
}

// Copy is the receiving end of a Feed.
type Copy struct {
	Tree *Tree // as of the last update that has come in full

	next  *Tree // nil between updates
	diffs []Diff
	kept  int                         // of Tree's paths, that a whole update has had so far
	lists map[string]*wire.Principals // one of each, by its encoding
}

// NewCopy returns an empty copy of the subtree at root.
func NewCopy(root string) *Copy { return &Copy{Tree: emptyTree(root)} }

// Bytes returns about the memory that the copy takes, with any update that is under way.
func (c *Copy) Bytes() int {
	if c.next == nil {
		return c.Tree.bytes
	}
	return c.Tree.bytes + c.next.bytes
}

// Take adds a page. After an update's last it replaces Tree, and returns the differences in the order that they apply.
func (c *Copy) Take(answer *wire.Answer) (diffs []Diff, done bool, err *wire.Error) {
	page := answer.GetTree()
	if page.GetFirst() {
		c.begin(page.Whole)
	}
	if page == nil || c.next == nil || !c.apply(answer) {
		c.next, c.diffs = nil, nil
		return nil, false, wire.Errorf(wire.Code_INTERNAL, "a page of the tree %q makes no sense; is the member a newer version?", c.Tree.root)
	}
	if c.next.partial = c.next.partial || page.Partial; !page.Last {
		return nil, false, nil
	}
	if page.Whole && c.kept < c.Tree.Len() {
		for path, old := range c.Tree.nodes.Scan {
			if _, ok := c.next.nodes.Get(path); !ok {
				c.diffs = append(c.diffs, Diff{Old: old})
			}
		}
	}
	c.next.revision, diffs = page.Revision, c.diffs
	c.Tree, c.next, c.diffs = c.next, nil, nil
	return diffs, true, nil
}

func (c *Copy) begin(whole bool) {
	if c.diffs, c.kept = nil, 0; whole {
		c.next, c.lists = emptyTree(c.Tree.root), nil
		return
	}
	next := *c.Tree // by value, since Copy writes to its receiver
	next.nodes, next.partial, c.next = *next.nodes.Copy(), false, &next
}

func (c *Copy) apply(answer *wire.Answer) (ok bool) {
	r := pageReader{unread: answer.Tree.Records, data: answer.Data, lists: c.share(answer.Tree.Lists)}
	for len(r.unread) > 0 {
		switch kind, n := r.next(); {
		case r.broken:
			return false
		case n != nil:
			c.put(n, answer.Tree.Whole)
		case kind == recordDeepRemoval:
			c.removeBelow(r.path)
			fallthrough
		default:
			c.remove(r.path)
		}
	}
	return true
}

// share keeps a thousand updates from leaving a thousand copies of one list.
func (c *Copy) share(lists []*wire.Principals) []*wire.Principals {
	shared := make([]*wire.Principals, len(lists))
	for i, list := range lists {
		key := strings.Join(list.Names, "\n")
		if c.lists == nil {
			c.lists = map[string]*wire.Principals{}
		}
		if c.lists[key] == nil {
			c.lists[key], c.next.bytes = list, c.next.bytes+2*len(key)
		}
		shared[i] = c.lists[key]
	}
	return shared
}

func (c *Copy) put(n *Node, whole bool) {
	if !whole {
		old, _ := c.next.nodes.Set(n.Path, n)
		c.next.bytes, c.diffs = c.next.bytes+n.bytes()-old.bytes(), append(c.diffs, Diff{old, n})
		return
	}
	old, known := c.Tree.nodes.Get(n.Path)
	if known {
		c.kept++
	}
	if known && old.Stat == n.Stat && sameReaders(old, n) {
		n = old
	} else {
		c.diffs = append(c.diffs, Diff{old, n})
	}
	c.next.nodes.Load(n.Path, n)
	c.next.bytes += n.bytes()
}

func (c *Copy) remove(path string) {
	if old, ok := c.next.nodes.Delete(path); ok {
		c.next.bytes, c.diffs = c.next.bytes-old.bytes(), append(c.diffs, Diff{Old: old})
	}
}

func (c *Copy) removeBelow(dir string) {
	var below []string
	prefix := wire.Join(dir, "")
	c.next.nodes.Ascend(prefix, func(path string, _ *Node) bool {
		within := strings.HasPrefix(path, prefix)
		if within {
			below = append(below, path)
		}
		return within
	})
	for _, path := range slices.Backward(below) {
		c.remove(path)
	}
}
