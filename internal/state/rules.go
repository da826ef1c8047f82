package state

import (
	"cmp"
	"iter"
	"strings"

	"github.com/tidwall/btree"

	"chubby/internal/wire"
)

// In version 1 each node has access lists, which it copies from its parent when it is made. So whoever may delete a
// protected directory can make it again, open to all. From version 2 the lists belong to paths. A path's rule governs it
// and all below it that has no rule of its own, whether or not nodes are there.

// ruleOverheadBytes is what a path in the tree of rules costs against quotas, besides its name and its lists.
const ruleOverheadBytes = 192

// rule is one path in the tree of rules, which has those with lists or a quota and the paths that lead to them.
// It never changes: a change copies every rule above it. The methods accept nil, for a path that is not in the tree.
type rule struct {
	acl      *ACL   // nil if the path has no lists of its own
	quota    uint64 // 0 for none
	children btree.Map[string, *rule]
	below    size // of the rules under it
}

func (r *rule) child(name string) (child *rule) {
	if r != nil {
		child, _ = r.children.Get(name)
	}
	return child
}

func (r *rule) hasChildren() bool { return r != nil && r.children.Len() > 0 }

// own returns what has been set for the rule's very path.
func (r *rule) own() (acl *ACL, quota uint64) {
	if r == nil {
		return nil, 0
	}
	return r.acl, r.quota
}

func (r *rule) size(name string) (s size) {
	if r == nil {
		return s
	}
	s = r.below
	if s.add(size{nodes: 1, bytes: int64(ruleOverheadBytes + len(name))}, +1); r.acl != nil {
		s.bytes += int64(len(r.acl.key))
	}
	return s
}

// with returns a copy that has other settings where some names with slashes between them lead.
func (r *rule) with(names string, acl *ACL, quota uint64) *rule {
	changed := &rule{}
	if r != nil {
		*changed = *r // by value, since Copy writes to its receiver
		changed.children = *changed.children.Copy()
	}
	if names == "" {
		changed.acl, changed.quota = acl, quota
	} else {
		name, rest, _ := strings.Cut(names, "/")
		changed.setChild(strings.Clone(name), r.child(name).with(rest, acl, quota))
	}
	if changed.acl == nil && changed.quota == 0 && !changed.hasChildren() {
		return nil
	}
	return changed
}

// setChild is for a rule that is still being made.
func (r *rule) setChild(name string, child *rule) {
	r.below.add(r.child(name).size(name), -1)
	if r.below.add(child.size(name), +1); child == nil {
		r.children.Delete(name)
	} else {
		r.children.Set(name, child)
	}
}

// scan yields the rules under r that have settings, parents first: those after the one that some names lead to,
// or with "" all.
func (r *rule) scan(path, after string, yield func(string, *rule) bool) bool {
	if r == nil {
		return true
	}
	more := true
	first, rest, _ := strings.Cut(after, "/")
	r.children.Ascend(first, func(name string, child *rule) bool {
		if path := wire.Join(path, name); name == first {
			more = child.scan(path, rest, yield)
		} else {
			more = (child.acl == nil && child.quota == 0 || yield(path, child)) && child.scan(path, "", yield)
		}
		return more
	})
	return more
}

// scope is how the rules stand at one path. It is zero in version 1.
type scope struct {
	acl  *ACL  // that governs the path
	rule *rule // the path's place in the tree of rules, or nil
}

// descend follows names with slashes between them.
func (s scope) descend(names string) scope {
	for names != "" && s.rule != nil {
		var name string
		name, names, _ = strings.Cut(names, "/")
		if s.rule = s.rule.child(name); s.rule != nil {
			s.acl = cmp.Or(s.rule.acl, s.acl)
		}
	}
	return s
}

// aclOf returns the ACL that governs a node at the scope's path.
func (s scope) aclOf(n *node) *ACL { return cmp.Or(s.acl, n.acl) }

func (i *image) scopeAt(path string) scope {
	if i.version < wire.CellVersion2 {
		return scope{}
	}
	return scope{i.rules.acl, i.rules}.descend(strings.TrimPrefix(path, "/"))
}

// rulesAlong yields the part of the tree of rules that lies between the root, which is left out, and a path.
func (m *Machine) rulesAlong(path string) iter.Seq2[string, *rule] {
	return func(yield func(string, *rule) bool) {
		for r, rest := m.scopeAt("/").rule, path[1:]; rest != ""; {
			name, below, _ := strings.Cut(rest, "/")
			if r = r.child(name); r == nil || !yield(path[:len(path)-len(rest)+len(name)], r) {
				return
			}
			rest = below
		}
	}
}

// setRule replaces what has been set for a path.
func (m *Machine) setRule(path string, acl *ACL, quota uint64) {
	old, _ := m.scopeAt(path).rule.own()
	m.storedBytes -= m.rules.below.bytes
	m.rules = m.rules.with(path[1:], acl, quota)
	m.storedBytes += m.rules.below.bytes
	if acl != nil {
		m.accountACL(acl, +1)
	}
	if old != nil {
		m.accountACL(old, -1)
	}
}

// ruleSet is a whole tree of rules that no machine has yet.
type ruleSet struct {
	root  *rule
	users map[*ACL]int64
}

func ruleSetOf(root *rule) *ruleSet {
	set := &ruleSet{root: root, users: map[*ACL]int64{}}
	set.count(root)
	return set
}

func (set *ruleSet) count(r *rule) {
	if r.acl != nil {
		set.users[r.acl]++
	}
	for _, child := range r.children.Scan {
		set.count(child)
	}
}

// installRules gives a machine its first tree of rules.
func (m *Machine) installRules(set *ruleSet) {
	for _, acl := range m.acls { // which the nodes have had so far
		m.storedBytes, acl.users = m.storedBytes-acl.CostBytes(), 0
	}
	clear(m.acls)
	m.rules, m.storedBytes = set.root, m.storedBytes+set.root.below.bytes
	for acl, users := range set.users {
		m.accountACL(acl, +1)
		acl.users = users
	}
}

// rulesOfTree returns the rules under which every path has the lists that it had in version 1: one for each node
// whose lists differ from those above it.
func rulesOfTree(root *node) *ruleSet { return ruleSetOf(leafRules{}.rulesOf(root, nil)) }

// leafRules has the one rule for all the nodes with the same lists and no rule below. A directory that was closed
// after it had been filled may have millions of those.
type leafRules map[*ACL]*rule

// rulesOf returns nil if there is no rule at or under n.
func (leaves leafRules) rulesOf(n *node, above *ACL) *rule {
	if !n.isMixed() {
		return leaves.ruleOf(n, above)
	}
	r := &rule{}
	if n.acl != above {
		r.acl = n.acl
	}
	for name, child := range n.dir.children.Scan {
		if below := leaves.rulesOf(child, n.acl); below != nil {
			r.children.Load(name, below)
			r.below.add(below.size(name), +1)
		}
	}
	if !r.hasChildren() {
		return leaves.ruleOf(n, above)
	}
	return r
}

func (leaves leafRules) ruleOf(n *node, above *ACL) *rule {
	if n.acl == above {
		return nil
	}
	if leaves[n.acl] == nil {
		leaves[n.acl] = &rule{acl: n.acl}
	}
	return leaves[n.acl]
}

// writeChecks has the write lists that one transaction's recursive deletes have checked. Reading 100,000 of the
// longest would stop every replica for 200 ms, so the transaction fails once there have been too many entries.
type writeChecks struct {
	verdicts map[*ACL]bool
	entries  int
}

func (c *writeChecks) tooMany() bool { return c.entries > wire.MaxCheckedWriters }

func (c *writeChecks) allows(s *session, acl *ACL) bool {
	allowed, known := c.verdicts[acl]
	if !known {
		if c.verdicts == nil {
			c.verdicts = map[*ACL]bool{}
		}
		c.entries += len(acl.Write)
		allowed = s.has(mayWrite, acl.Acl)
		c.verdicts[acl] = allowed
	}
	return allowed
}

// mayWriteRuled is mayWriteBelow from version 2. It looks for a rule's node only where that can matter, since there
// may be millions.
func (s *session) mayWriteRuled(dir *node, r *rule, checks *writeChecks) bool {
	if !r.hasChildren() || dir.dir == nil {
		return true
	}
	var passed *ACL
	for name, child := range rulesToCheck(dir.dir, r) {
		allowed := child.acl == nil || child.acl == passed || checks.allows(s, child.acl)
		if checks.tooMany() {
			return false
		}
		if allowed {
			if passed = cmp.Or(child.acl, passed); !child.hasChildren() {
				continue
			}
		}
		if n, exists := dir.dir.children.Get(name); exists && (!allowed || !s.mayWriteRuled(n, child, checks)) {
			return false
		}
	}
	return true
}

// rulesToCheck yields the children of a directory's rule, or if they are far more than its nodes, those that have
// one. Rules outlast their nodes, so one transaction could make and delete a small directory 500 times under a
// million of them.
func rulesToCheck(dir *directory, r *rule) iter.Seq2[string, *rule] {
	const stepsInALookUp = 8
	return func(yield func(string, *rule) bool) {
		if r.children.Len() <= stepsInALookUp*dir.children.Len() {
			r.children.Scan(yield)
			return
		}
		dir.children.Scan(func(name string, _ *node) bool {
			child := r.child(name)
			return child == nil || yield(name, child)
		})
	}
}
