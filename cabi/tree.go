package main

// #include "call.h"
import "C"

import (
	"context"
	"slices"
	"sync"

	"chubby/client"
)

func readTree(c *call, a *C.read_tree_args) error {
	path, s := text("path", a.path), connected(c)
	return start(c, s, func(ctx context.Context) (*client.Tree, error) { return s.client.ReadTree(ctx, path) })
}

func takeTree(c *call, a *C.take_tree_args) error {
	return take(c, func(tree *client.Tree) { *a.tree = newWholeTree(tree) })
}

func newWholeTree(tree *client.Tree) *C.chubby_tree {
	out := newTree(tree, slices.AppendSeq(make([]client.Node, 0, tree.Len()), tree.All()))
	out.whole = 1
	return out
}

func newTree(tree *client.Tree, nodes []client.Node) *C.chubby_tree {
	count := max(1, len(nodes)) // an empty list needs an address too
	size := sizeOf[C.chubby_tree](1) + sizeOf[C.chubby_node](count)
	for i := range nodes {
		size += len(nodes[i].Path) + len(nodes[i].Data) + 2 // a NUL after each
	}
	b := newBlock(size)
	out, list := &cut[C.chubby_tree](b, 1)[0], cut[C.chubby_node](b, count)
	*out = C.chubby_tree{
		revision: C.uint64_t(tree.Revision), nodes: &list[0], count: C.size_t(len(nodes)), block_size: C.size_t(size), partial: bit(tree.Partial),
	}
	for i := range nodes {
		n := &nodes[i]
		list[i] = C.chubby_node{path: cutText(b, n.Path), path_length: C.size_t(len(n.Path)), data: cutText(b, n.Data), details: detailsOf(&n.Stat)}
	}
	return out
}

// minKeptChanges is how many changed paths the follower of even a small tree remembers.
const minKeptChanges = 1024

// treeFollower remembers the latest changes, so that each of its readers can be given only those that it lacks.
// It forgets them once they outnumber the nodes, when the whole tree is the cheaper answer.
type treeFollower struct {
	*client.TreeFollower

	mu       sync.Mutex // guards the rest. It is never held together with the package's.
	revision uint64
	steps    []treeStep // that led to revision, oldest first
	kept     int        // the steps and their paths
}

type treeStep struct {
	from    uint64 // a revision
	changed []string
}

func followTree(c *call, a *C.follow_tree_args) error {
	return startFollowing(c, a.path, func(conn client.Conn, ctx context.Context, path string) (*treeFollower, error) {
		f, err := conn.FollowTree(ctx, path)
		return &treeFollower{TreeFollower: f}, err
	})
}

// since returns the latest tree, and the paths that have changed since a revision if it knows them.
func (f *treeFollower) since(revision uint64) (latest client.FollowedTree, changed []string, known bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if latest = f.Poll(); latest.Revision != f.revision || len(latest.Changed) > 0 {
		f.steps, f.kept = append(f.steps, treeStep{f.revision, latest.Changed}), f.kept+1+len(latest.Changed)
		f.revision = latest.Revision
	}
	for f.kept > max(minKeptChanges, latest.Len()) {
		f.kept -= 1 + len(f.steps[0].changed)
		f.steps[0], f.steps = treeStep{}, f.steps[1:]
	}
	if revision == 0 {
		return latest, nil, false
	}
	at := f.revision
	for i := len(f.steps) - 1; i >= 0 && at != revision; i-- {
		at, changed = f.steps[i].from, append(changed, f.steps[i].changed...)
	}
	slices.Sort(changed)
	return latest, slices.Compact(changed), at == revision
}

func followNodes(c *call, a *C.follow_nodes_args) error {
	_, f := findCopy[*treeFollower](c, "tree")
	latest, changed, known := f.since(uint64(a.since))
	putOptional(a.stale, C.int(bit(latest.Stale)))
	if !known {
		*a.tree = newWholeTree(latest.Tree)
		return nil
	}
	nodes := make([]client.Node, len(changed))
	for i, path := range changed {
		nodes[i], _ = latest.Get(path)
		nodes[i].Path = path
	}
	*a.tree = newTree(latest.Tree, nodes)
	return nil
}
