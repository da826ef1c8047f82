package state

import (
	"hash/crc32"
	"strings"

	"github.com/tidwall/btree"

	"chubby/internal/wire"
)

// What a node costs against the quota besides its name and contents: about the memory it takes.
const (
	fileOverheadBytes = 128
	dirOverheadBytes  = 256
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// node is a file or a directory. Once in the tree it never changes, but is replaced by a copy.
type node struct {
	data          []byte
	instance      uint64
	generation    uint64
	aclGeneration uint64
	acl           *ACL       // counts only in version 1
	dir           *directory // nil for a file
	ephemeral     *ephemeral // nil for a permanent node
	checksum      uint32

	// Zero for what happened in version 1.
	revision       uint64 // of the last change to the node itself, which also counts for all below it
	modifiedUnixMs int64
	modifiedBy     string
}

// directory holds a node's children. It may change only in the tree's epoch that it was made in.
type directory struct {
	epoch    uint64
	revision uint64 // of the last change below
	below    size
	children btree.Map[string, *node]
	// In version 1, mixed is false only if every descendant has this directory's ACL. It spares a recursive delete the
	// check of each, and is not stored: replicas may differ in it, so it must never decide a result.
	mixed bool
}

func (m *Machine) newNode(acl *ACL) *node {
	number := m.nextNumber()
	return &node{instance: number, generation: number, aclGeneration: number, acl: acl}
}

func (n *node) setData(data []byte) {
	n.data, n.checksum = data, crc32.Checksum(data, castagnoli)
}

func (n *node) hasChildren() bool { return n.dir != nil && n.dir.children.Len() > 0 }

func (n *node) isMixed() bool { return n != nil && n.dir != nil && n.dir.mixed }

func (n *node) stat() *wire.Stat {
	if n == nil {
		return &wire.Stat{}
	}
	return &wire.Stat{
		Instance: n.instance, Generation: n.generation, AclGeneration: n.aclGeneration,
		Size: uint64(len(n.data)), Checksum: n.checksum, IsDir: n.dir != nil, Ephemeral: n.ephemeral != nil,
		ModifiedUnixMs: n.modifiedUnixMs, ModifiedBy: n.modifiedBy, Owner: n.owner(),
	}
}

// owner is 0 for a permanent node.
func (n *node) owner() uint64 {
	if n.ephemeral == nil {
		return 0
	}
	return n.ephemeral.session
}

// size is the totals of some nodes.
type size struct {
	nodes     int64
	bytes     int64 // against the quota
	pathBytes int64
}

func (s *size) add(other size, sign int64) {
	s.nodes += sign * other.nodes
	s.bytes += sign * other.bytes
	s.pathBytes += sign * other.pathBytes
}

// size returns the totals of the node at a path, which may be nil, and of all below it.
func (n *node) size(path string) (s size) {
	if n == nil {
		return s
	}
	if n.dir != nil {
		s = n.dir.below
	}
	s.add(size{1, n.costBytes(nameOf(path)), int64(len(path))}, +1)
	return s
}

// place is where a path leads.
type place struct {
	path    string
	node    *node  // nil if there is none
	nearest *node  // that node, or else its nearest ancestor, which may be a file
	scope          // whose acl is, in version 1, that of the nearest node
	missing string // the end of the path that does not exist, without a leading slash
}

// find follows a clean path.
func (m *Machine) find(path string) place {
	n, missing := m.root.nearest(strings.TrimPrefix(path, "/"))
	p := place{path: path, nearest: n, scope: m.scopeAt(path), missing: missing}
	if p.acl = p.aclOf(n); missing == "" {
		p.node = n
	}
	return p
}

// nearest follows names with slashes between them as far as it can, and returns those that are left.
func (n *node) nearest(rest string) (_ *node, missing string) {
	for rest != "" && n.dir != nil {
		name, below, _ := strings.Cut(rest, "/")
		child, ok := n.dir.children.Get(name)
		if !ok {
			break
		}
		n, rest = child, below
	}
	return n, rest
}

// Exists reports whether there is a node at a clean path.
func (m *Machine) Exists(path string) bool { return m.find(path).node != nil }

// FirstMissing returns the first node that creating a clean path would make, or "" if the path exists.
func (m *Machine) FirstMissing(path string) string {
	p := m.find(path)
	if p.node != nil {
		return ""
	}
	name, _, _ := strings.Cut(p.missing, "/")
	return path[:len(path)-len(p.missing)+len(name)]
}

// markMixed notes that the node at path has been given an ACL of its own.
func (m *Machine) markMixed(path string) {
	for n, rest := m.root, path[1:]; n != nil && n.dir != nil; {
		n.dir.mixed = true
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		n, _ = n.dir.children.Get(name)
	}
}

func nameOf(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

func (p place) notFound() *wire.Error {
	return wire.Errorf(wire.Code_NOT_FOUND, "%q does not exist", p.path)
}

// needInstance checks that a handle's node is still there. Instance 0 stands for no handle.
func (p place) needInstance(instance uint64) *wire.Error {
	if instance == 0 || p.node != nil && p.node.instance == instance {
		return nil
	}
	return wire.Errorf(wire.Code_NOT_FOUND, "%q was deleted or replaced after it was opened; open it again", p.path)
}

// replace puts n, with all below it, at a path whose parent is a directory. A nil n deletes.
// It returns what was there.
func (m *Machine) replace(path string, n *node) (old *node) {
	old = m.relink(path, n)
	if old != nil && n != nil && old.instance == n.instance { // the same children and owner
		m.storedBytes += int64(len(n.data) - len(old.data))
		m.accountNodeACL(n, +1)
		m.accountNodeACL(old, -1)
		return old
	}
	m.account(nameOf(path), old, -1)
	m.account(nameOf(path), n, +1)
	return old
}

// relink is replace without the cell's totals and indexes. It leaves the directories above the path in m.trail.
func (m *Machine) relink(path string, n *node) (old *node) {
	m.trail = emptied(m.trail)
	switch {
	case path == "/":
		old, m.root = m.root, n
	case n == nil:
		old, _ = m.ownDirectory(wire.Parent(path)).children.Delete(nameOf(path))
	default:
		old, _ = m.ownDirectory(wire.Parent(path)).children.Set(strings.Clone(nameOf(path)), n)
	}
	growth := n.size(path)
	growth.add(old.size(path), -1)
	m.discarded += uint64(copiedBytes * (len(m.trail) + 1))
	if old != nil && (n == nil || n.dir == nil) {
		m.discarded += uint64(old.size(path).bytes)
	}
	for _, dir := range m.trail {
		dir.below.add(growth, +1)
	}
	return old
}

// ownDirectory returns the directory at path, safe to change, and adds it and those above it to m.trail.
func (m *Machine) ownDirectory(path string) *directory {
	m.root = m.current(m.root)
	dir := m.root.dir
	m.trail = append(m.trail, dir)
	for rest := path[1:]; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		child, _ := dir.children.Get(name)
		owned := m.current(child)
		if owned != child {
			dir.children.Set(strings.Clone(name), owned)
		}
		dir, m.trail = owned.dir, append(m.trail, owned.dir)
	}
	return dir
}

// current returns a directory's node, or a copy of it where a snapshot may share it.
func (m *Machine) current(n *node) *node {
	if n.dir.epoch == m.treeEpoch {
		return n
	}
	clone, dir := *n, *n.dir // by value, since Copy writes to its receiver
	dir.epoch, dir.children = m.treeEpoch, *dir.children.Copy()
	clone.dir = &dir
	return &clone
}

// account counts a node and all below it in (+1) or out (-1) of the totals and indexes.
func (m *Machine) account(name string, n *node, sign int64) {
	if n == nil {
		return
	}
	m.nodes += sign
	m.storedBytes += sign * n.costBytes(name)
	m.accountNodeACL(n, sign)
	if n.ephemeral != nil {
		m.accountEphemeral(n.ephemeral, sign)
	}
	if n.dir != nil {
		n.dir.children.Scan(func(name string, child *node) bool {
			m.account(name, child, sign)
			return true
		})
	}
}

func (m *Machine) accountNodeACL(n *node, sign int64) {
	if !m.since(wire.CellVersion2) {
		m.accountACL(n.acl, sign)
	}
}

func (n *node) costBytes(name string) int64 {
	switch {
	case n.dir != nil:
		return int64(dirOverheadBytes + len(name))
	case n.ephemeral != nil:
		return int64(fileOverheadBytes + len(name) + len(n.data) + len(n.ephemeral.path))
	}
	return int64(fileOverheadBytes + len(name) + len(n.data))
}
