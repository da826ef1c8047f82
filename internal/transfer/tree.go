// Package transfer carries a directory of the cell to and from folders, tar streams and backups.
package transfer

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"

	"chubby/internal/wire"
)

// Top is the name of a tree's own directory.
const Top = ""

// Tree maps names such as tls/key.pem to nodes. It has every directory that a name passes through, and Top.
type Tree map[string]Node

// Node is a file or a directory.
type Node struct {
	Dir       bool
	Data      []byte
	Ephemeral bool
	Access    *Access // nil where the source has none, or where it is that of the parent
}

// New returns an empty directory.
func New() Tree { return Tree{Top: {Dir: true}} }

// Names lists all but Top, each directory before what it holds.
func (t Tree) Names() []string { return slices.Sorted(maps.Keys(t))[1:] }

// Same reports whether two nodes have the same type and contents.
func (n Node) Same(other Node) bool { return n.Dir == other.Dir && bytes.Equal(n.Data, other.Data) }

// Same reports whether two trees have the same names, types and contents.
func (t Tree) Same(other Tree) bool { return maps.EqualFunc(t, other, Node.Same) }

// exported reports whether a tree has all that a directory of a cell had: its access rules, and names that are Ignored.
func (t Tree) exported() bool { return t[Top].Access != nil }

// Lasting returns the tree without its ephemeral files. They belong to running programs, and a copy would outlive those.
func (t Tree) Lasting() Tree {
	lasting := maps.Clone(t)
	maps.DeleteFunc(lasting, func(_ string, n Node) bool { return n.Ephemeral })
	return lasting
}

// Parent returns the directory of a name.
func Parent(name string) string { return name[:max(0, strings.LastIndexByte(name, '/'))] }

// below returns the path in the cell of a name in the tree at root.
func below(root, name string) string { return path.Join(root, name) }

// Ignored reports whether a name is, or lies in, what git or this command keeps for itself in a folder.
func Ignored(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if strings.EqualFold(part, gitFolder) || strings.EqualFold(part, SyncFolder) || strings.HasPrefix(part, ExportPrefix) {
			return true
		}
	}
	return false
}

const (
	// SyncFolder is where `chubby sync` keeps its versions.
	SyncFolder = ".chubby"
	// ExportPrefix begins the name of the folder that `chubby export` writes first. One that is killed leaves it behind.
	ExportPrefix = ".chubby-export-"
	gitFolder    = ".git"
)

// Bounds on what is read from a folder or a tar stream, so that a wrong argument such as / fails soon.
const (
	maxNodes = 1 << 19
	maxBytes = 512 << 20
)

// builder gathers a tree from names that nobody has checked.
type builder struct {
	Source
	bytes int64
}

// Source is what was read from a folder or a tar stream.
type Source struct {
	Tree    Tree
	LeftOut []string // the names that are Ignored, but for those inside another
}

func newBuilder() *builder { return &builder{Source: Source{Tree: New()}} }

// leavesOut reports whether a name is not to be imported, and records that.
func (b *builder) leavesOut(name string) bool {
	if b.Tree.exported() || !Ignored(name) {
		return false
	}
	for Ignored(Parent(name)) {
		name = Parent(name)
	}
	if n := len(b.LeftOut); n == 0 || b.LeftOut[n-1] != name {
		b.LeftOut = append(b.LeftOut, name)
	}
	return true
}

// admit checks a name and a size before the contents are read.
func (b *builder) admit(name string, size int64) error {
	if _, err := wire.CleanPath("/" + name); err != nil {
		return err
	}
	if size > wire.MaxFileBytes {
		return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "%q has %d bytes, past the limit of %d (1 MiB) a file", name, size, wire.MaxFileBytes)
	}
	if b.bytes += size + int64(len(name)); b.bytes > maxBytes || len(b.Tree) > maxNodes {
		return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "there are more than %d files or %d MiB, which is too much for one subtree", maxNodes, maxBytes>>20)
	}
	return nil
}

// add puts in a node and its missing parents.
func (b *builder) add(name string, n Node) error {
	old, exists := b.Tree[name]
	if exists && old.Dir != n.Dir {
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "%q is both a file and a directory", "./"+name)
	}
	b.Tree[name] = n
	if above := Parent(name); !b.Tree[above].Dir {
		return b.add(above, Node{Dir: true})
	}
	return nil
}
