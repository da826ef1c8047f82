package state

import (
	"iter"
	"slices"

	"chubby/internal/wire"
)

// This file has the steps that change rules and quotas, and the check of quotas.

// oldRule is what undoes one change to the tree of rules.
type oldRule struct {
	path  string
	acl   *ACL
	quota uint64
}

// putRule changes the rules in a way that can be undone.
func (e *editor) putRule(p place, acl *ACL, quota uint64) *wire.Error {
	if depth := wire.Depth(p.path); depth > wire.MaxPathDepth && p.node == nil && p.rule == nil {
		return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "cannot set anything for %.200q: the path is %d names deep, and the limit is %d", p.path, depth, wire.MaxPathDepth)
	}
	old := oldRule{path: p.path}
	old.acl, old.quota = p.rule.own()
	e.oldRules = append(e.oldRules, old)
	e.setRule(p.path, acl, quota)
	return nil
}

func (e *editor) undoRules() {
	for _, old := range slices.Backward(e.oldRules) {
		e.setRule(old.path, old.acl, old.quota)
	}
}

// setLists gives a path a rule. The lists that the change leaves out are those that have governed the path so far.
func (e *editor) setLists(p place, change *wire.AclChange) (*node, *wire.Error) {
	acl := e.share(changedACL(p.acl.Acl, change))
	if e.aclBytes += len(acl.key); e.aclBytes > wire.MaxEditBytes {
		return nil, wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the transaction's access lists come to more than the limit of %d bytes (4 MiB), so split it", wire.MaxEditBytes)
	}
	return e.replaceLists(p, acl)
}

func (e *editor) clearLists(p place) (*node, *wire.Error) {
	if p.path == "/" {
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "the root's rule cannot be cleared, since there is none above it; set its lists instead")
	}
	if own, _ := p.rule.own(); own == nil {
		return p.node, nil
	}
	return e.replaceLists(p, nil)
}

func (e *editor) replaceLists(p place, own *ACL) (*node, *wire.Error) {
	_, quota := p.rule.own()
	if err := e.putRule(p, own, quota); err != nil {
		return nil, err
	}
	now := e.scopeAt(p.path)
	change := Change{Path: p.path, ACL: now.acl}
	if p.node != nil {
		n := *p.node
		n.aclGeneration, n.revision = e.nextNumber(), e.revision
		e.put(p.path, &n)
		p.node, change = &n, n.change(wire.Event_CHANGED, p.path, now)
	}
	if now.acl != p.acl {
		change.OldACL = p.acl
	}
	e.effects.Changes = append(e.effects.Changes, change)
	if p.node != nil && p.node.hasChildren() && !slices.Equal(now.acl.Read, p.acl.Read) {
		// To some watchers, the nodes below have just appeared, and there may be a million of those.
		e.effects.Changes = append(e.effects.Changes, Change{Kind: wire.Event_RESYNC, Path: p.path, ACL: now.acl})
	}
	return p.node, nil
}

// setQuota needs the admin list of the path's parent. So a team can share out its own tree, and cannot lift its quota.
func (e *editor) setQuota(p place, bytes uint64) *wire.Error {
	if err := e.by.need(mayAdmin, e.find(wire.Parent(p.path))); err != nil {
		return err
	}
	if p.path == "/" {
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "the root has the cell's quota; change that with the replicas' `quota` setting")
	}
	own, _ := p.rule.own()
	return e.putRule(p, own, bytes)
}

// usedBytes returns what counts against a quota at the place: the nodes there, the rules below, and long lock requests.
func (m *Machine) usedBytes(p place) uint64 {
	bytes := p.node.size(p.path).bytes + m.usage.longLockBytesAt[p.path]
	if p.rule != nil {
		bytes += p.rule.below.bytes
	}
	return uint64(bytes)
}

// quotasAlong yields the places with a quota that lie between the root and a path. It goes down the nodes beside the
// rules: a transaction may pass 64,000 quotas, and to find each from the root would take half a second.
func (m *Machine) quotasAlong(path string) iter.Seq[place] {
	return func(yield func(place) bool) {
		n, reached := m.root, 0 // the node at the last quota, if there is one, and the length of that path
		for above, r := range m.rulesAlong(path) {
			if r.quota == 0 {
				continue
			}
			if n != nil {
				var missing string
				if n, missing = n.nearest(above[reached+1:]); missing != "" {
					n = nil
				}
			}
			if reached = len(above); !yield(place{path: above, node: n, scope: scope{rule: r}}) {
				return
			}
		}
	}
}

// quotaUse is what a subtree with a quota had before a transaction.
type quotaUse struct {
	pathBytes int // how much of the step's path leads to it
	bytes     uint64
}

// quotasOver returns the quotas at or above the path of each step, outermost first. It is nil if there are none.
func (e *editor) quotasOver(steps []*wire.Step) (uses [][]quotaUse) {
	for i, step := range steps {
		for p := range e.quotasAlong(step.Path) {
			if uses == nil {
				uses = make([][]quotaUse, len(steps))
			}
			uses[i] = append(uses[i], quotaUse{len(p.path), e.usedBytes(p)})
		}
	}
	return uses
}

// checkQuotas refuses a transaction that has made a subtree grow, and leaves it past its quota.
func (e *editor) checkQuotas(steps []*wire.Step, before [][]quotaUse) *wire.Error {
	for i, uses := range before {
		for p := range e.quotasAlong(steps[i].Path) {
			for len(uses) > 0 && uses[0].pathBytes < len(p.path) { // the transaction has lifted that one
				uses = uses[1:]
			}
			if len(uses) > 0 && uses[0].pathBytes == len(p.path) && e.usedBytes(p) > max(p.rule.quota, uses[0].bytes) {
				return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the change would take %q to %d bytes, past its quota of %d; delete files there, or have the quota raised with `chubby quota`",
					p.path, e.usedBytes(p), p.rule.quota)
			}
		}
	}
	return nil
}
