package client

import (
	"context"
	"iter"

	"chubby/internal/subtree"
	"chubby/internal/wire"
)

// Tree is a path and all that is under it, at one instant. It never changes, and is safe for use from many
// goroutines. It leaves out each node that the principal may not read.
type Tree struct {
	Path string
	// Revision rises with every change at or under the path, and to the access lists that govern it. It never
	// repeats. It is 0 if nothing is at the path.
	Revision uint64
	// Partial says that ReadTree has left out some node. A follower's tree does not tell.
	Partial bool

	nodes *subtree.Tree
}

// Node is a file or a directory of a Tree.
type Node struct {
	Path string // in full
	Data []byte // shared: do not change it
	Stat Stat
}

func treeOf(nodes *subtree.Tree) *Tree {
	return &Tree{Path: nodes.Root(), Revision: nodes.Revision(), nodes: nodes}
}

func nodeOf(n *subtree.Node) Node {
	return Node{n.Path, n.Data, Stat{
		n.Instance, n.Generation, n.ACLGeneration, uint64(len(n.Data)), n.Checksum, n.IsDir, n.Owner != 0,
		modifiedAt(n.ModifiedUnixMs), n.ModifiedBy, n.Owner,
	}}
}

// Len returns the number of files and directories, the one at the tree's own path included.
func (t *Tree) Len() int { return t.nodes.Len() }

// Get returns the node with a full, clean path.
func (t *Tree) Get(path string) (Node, bool) {
	n, ok := t.nodes.Get(path)
	return nodeOf(&n), ok
}

// All yields the files and directories in order of path, so each directory comes before what is in it.
func (t *Tree) All() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		t.nodes.Scan("", func(n subtree.Node) bool { return yield(nodeOf(&n)) })
	}
}

// Files yields the path and contents of each file, in order of path.
func (t *Tree) Files() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		t.nodes.Scan("", func(n subtree.Node) bool { return n.IsDir || yield(n.Path, n.Data) })
	}
}

// ReadTree reads a directory and all that is under it, or a file, as they were at one instant during the call.
// A tree of more than 64 MiB, which is about 300,000 small files, gives ErrLimitExceeded. It is never cached.
func (s *Session) ReadTree(ctx context.Context, path string) (*Tree, error) {
	path, invalid := wire.CleanPath(path)
	if invalid != nil {
		return nil, invalid
	}
	ctx, cancel := s.opts.bound(ctx)
	defer cancel()
	received := subtree.NewCopy(path)
	for before, done := uint64(0), false; !done; {
		answer, err := s.query(ctx, &wire.Query{Kind: wire.Query_TREE, Path: path, AfterNumber: before})
		if err != nil {
			return nil, err
		}
		if _, done, invalid = received.Take(answer); invalid != nil {
			return nil, invalid
		}
		before = answer.Id
	}
	tree := treeOf(received.Tree)
	if tree.Partial = received.Tree.Partial(); tree.Revision == 0 {
		return nil, wire.Errorf(wire.Code_NOT_FOUND, "%q does not exist", path)
	}
	return tree, nil
}

// ReadTree is Session.ReadTree.
func (c *Client) ReadTree(ctx context.Context, path string) (*Tree, error) {
	return inSession(ctx, c, func(ctx context.Context, s *Session) (*Tree, error) { return s.ReadTree(ctx, path) })
}
