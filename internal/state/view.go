package state

import (
	"strings"

	"chubby/internal/subtree"
	"chubby/internal/wire"
)

// copiedBytes is about what a change copies of each directory above it, when a view shares that.
const copiedBytes = 2 << 10

// View is the subtree at a path, as a subtree.Source. It is valid until the next Apply, or once frozen for ever.
type View struct {
	m        *Machine
	path     string
	top      *node // nil if there is none
	scope    scope
	revision uint64
	size     size
}

// View returns the subtree at a clean path.
func (m *Machine) View(path string) *View {
	p := m.find(path)
	return &View{m: m, path: path, top: p.node, scope: p.scope, revision: m.revisionAt(path), size: p.node.size(path)}
}

// Journal returns the latest changes to the tree. Every replica has them, so that a new master can tell a follower
// what it missed.
func (m *Machine) Journal() *subtree.Journal { return &m.journal }

// Discarded returns, in all, about the bytes that have left the tree and that a frozen view may keep in memory.
func (m *Machine) Discarded() uint64 { return m.discarded }

// Check refuses a subtree that is past the limits on reading one as a whole.
func (v *View) Check() *wire.Error {
	switch depth := wire.Depth(v.path); {
	case depth > wire.MaxPathDepth:
		return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the path %.200q is %d names deep, and the limit for the top of a tree is %d", v.path, depth, wire.MaxPathDepth)
	case v.Bytes() > wire.MaxTreeBytes:
		return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the tree %q comes to %d bytes in %d files and directories, and the limit for reading or following one as a whole is %d (64 MiB); take its parts one at a time",
			v.path, v.Bytes(), v.size.nodes, wire.MaxTreeBytes)
	}
	return nil
}

// Empty returns a view of the same path with nothing at it.
func (v *View) Empty() *View { return &View{m: v.m, path: v.path} }

// Root implements subtree.Source.
func (v *View) Root() string { return v.path }

// Revision implements subtree.Source.
func (v *View) Revision() uint64 { return v.revision }

// Bytes implements subtree.Source.
func (v *View) Bytes() int { return int(v.size.bytes + v.size.pathBytes) }

// Freeze implements subtree.Source.
func (v *View) Freeze() { v.m.treeEpoch++ }

// relative returns the names that lead from the top to a path within the view.
func (v *View) relative(path string) string { return strings.TrimPrefix(path[len(v.path):], "/") }

// Get implements subtree.Source.
func (v *View) Get(path string) (subtree.Node, bool) {
	if v.top == nil {
		return subtree.Node{}, false
	}
	n, missing := v.top.nearest(v.relative(path))
	if missing != "" {
		return subtree.Node{}, false
	}
	return n.export(path, v.scope.descend(v.relative(path))), true
}

// Scan implements subtree.Source. A directory comes before what is in it.
func (v *View) Scan(after string, yield func(subtree.Node) bool) {
	switch {
	case v.top == nil:
	case after != "":
		v.top.scanBelow(v.path, v.scope, v.relative(after), yield)
	case yield(v.top.export(v.path, v.scope)):
		v.top.scanBelow(v.path, v.scope, "", yield)
	}
}

// scanBelow yields the descendants that come after the one which some names lead to, or with "" all of them.
func (n *node) scanBelow(path string, at scope, after string, yield func(subtree.Node) bool) bool {
	if n.dir == nil {
		return true
	}
	more := true
	first, rest, _ := strings.Cut(after, "/")
	n.dir.children.Ascend(first, func(name string, child *node) bool {
		if path, at := wire.Join(path, name), at.descend(name); name == first {
			more = child.scanBelow(path, at, rest, yield)
		} else {
			more = yield(child.export(path, at)) && child.scanBelow(path, at, "", yield)
		}
		return more
	})
	return more
}

func (n *node) export(path string, at scope) subtree.Node {
	return subtree.Node{Path: path, Data: n.data, Readers: at.acl.readers, Stat: subtree.Stat{
		Instance: n.instance, Generation: n.generation, ACLGeneration: n.aclGeneration, Owner: n.owner(),
		ModifiedUnixMs: n.modifiedUnixMs, ModifiedBy: n.modifiedBy, Checksum: n.checksum, IsDir: n.dir != nil,
	}}
}

// journalise adds the changes of one revision to the journal.
func (m *Machine) journalise(changes []Change, revision uint64) {
	if !m.since(wire.CellVersion2) {
		return
	}
	before := m.journal.Len()
	for i := range changes {
		c := &changes[i]
		entry := subtree.Change{Revision: revision, Path: c.Path}
		switch {
		case c.Kind == wire.Event_RESYNC:
			continue
		case c.Kind == wire.Event_DELETED:
			entry.Kind, entry.Readers, entry.Mixed = subtree.Deleted, c.ACL.readers, c.rule.hasChildren()
		case c.Kind == wire.Event_NONE: // which is no revision of any subtree
			entry.Revision = 0
		case c.Kind == wire.Event_CHANGED && c.node.dir != nil:
			entry.Kind = subtree.Relisted
		default:
			if c.OldACL != nil {
				m.journal.Add(subtree.Change{Revision: revision, Path: c.Path, Kind: subtree.Hidden, Readers: c.OldACL.readers})
			}
			entry.Kind, entry.Version = subtree.Put, max(c.node.generation, c.node.aclGeneration)
		}
		m.journal.Add(entry)
	}
	m.effects.Journalised += m.journal.Len() - before
}
