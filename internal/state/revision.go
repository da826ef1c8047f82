package state

import (
	"strings"

	"chubby/internal/wire"
)

// From version 2, each transaction or sweep that changes the tree has a revision, above that of every earlier
// one. A subtree's revision is that of the last change to any node in it, or to the access lists that govern it.
//
// A revision takes no number from the counter, but is never below it. So when a restore makes the counter leap past
// all that the old cell may have handed out, revisions leap with it.

// Revision returns that of the whole tree.
func (m *Machine) Revision() uint64 { return max(m.root.revision, m.root.dir.revision) }

// nextRevision is 0 in version 1.
func (m *Machine) nextRevision() uint64 {
	if !m.since(wire.CellVersion2) {
		return 0
	}
	return max(m.Revision()+1, m.counter)
}

// revisionAt returns the revision of the subtree at a clean path, or 0 if there is none.
func (m *Machine) revisionAt(path string) uint64 {
	n, revision := m.root, m.root.revision
	for rest := path[1:]; rest != ""; revision = max(revision, n.revision) {
		var name string
		if name, rest, _ = strings.Cut(rest, "/"); n.dir == nil {
			return 0
		}
		if n, _ = n.dir.children.Get(name); n == nil {
			return 0
		}
	}
	if n.dir != nil {
		return max(revision, n.dir.revision)
	}
	return revision
}

// revise gives a revision to the directories above some changes.
func revise(dirs []*directory, revision uint64) {
	for _, dir := range dirs {
		dir.revision = revision
	}
}

// reviseAll raises the revision of every subtree.
func (m *Machine) reviseAll() {
	root := *m.root
	root.revision = m.nextRevision()
	m.root = &root
}

// checkRevision applies a step's condition on a subtree, if it has one.
func (e *editor) checkRevision(step *wire.Step) *wire.Error {
	if step.IfRevision == nil || !e.since(wire.CellVersion2) {
		return nil
	}
	if err := e.by.need(mayRead, e.find(step.Path)); err != nil {
		return err
	}
	switch got, want := e.revisionAt(step.Path), *step.IfRevision; {
	case got == want:
		return nil
	case got == 0:
		return wire.Errorf(wire.Code_CONFLICT, "%q does not exist, so it is not at revision %d", step.Path, want)
	case want == 0:
		return wire.Errorf(wire.Code_CONFLICT, "%q exists already, at revision %d", step.Path, got)
	default:
		return wire.Errorf(wire.Code_CONFLICT, "the tree %q is at revision %d, not %d; read it again", step.Path, got, want)
	}
}
