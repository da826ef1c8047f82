package state

import "chubby/internal/wire"

// A deleted subtree is gone for every reader as soon as it is unhooked from its parent. Taking its
// nodes out of the totals and indexes is what takes time, so for a large one that is a task.
// Until the task is done, its nodes still count against the quota.

func (n *node) removalWork() int {
	if n.ephemeral != nil {
		return ephemeralWork
	}
	return nodeWork
}

// affordsRemoval reports whether the budget covers all that is below a node, and spends what it looked at.
func (m *Machine) affordsRemoval(n *node) bool {
	if !m.since(wire.CellVersion2) || !n.hasChildren() {
		return true
	}
	affords := true
	n.dir.children.Scan(func(_ string, child *node) bool {
		affords = m.spend(child.removalWork()) && m.affordsRemoval(child)
		return affords
	})
	return affords
}

func (m *Machine) collect(t *task) (finished bool) {
	if t.trash = m.emptyOut(t.trash); t.trash.hasChildren() {
		return false
	}
	m.account(nameOf(t.path), t.trash, -1)
	return true
}

// emptyOut removes a node's descendants for as long as the budget lasts, and returns what is left.
func (m *Machine) emptyOut(n *node) *node {
	if !n.hasChildren() {
		return n
	}
	n = m.current(n)
	for n.hasChildren() {
		name, child, _ := n.dir.children.Max()
		if child = m.emptyOut(child); child.hasChildren() || !m.spend(2*child.removalWork()) {
			n.dir.children.Set(name, child)
			break
		}
		n.dir.children.PopMax()
		m.account(name, child, -1)
	}
	return n
}
