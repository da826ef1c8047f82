package state

import (
	"strings"

	"chubby/internal/wire"
)

// ruleWork is for looking at one rule or one directory, in the units of backlog.go.
const ruleWork = 8

// showsLists lets those who may set lists see them, beside those who may read.
func (p *page) showsLists(s *session, acl *ACL) bool {
	return p.grants(s, mayRead, acl) || p.grants(s, mayAdmin, acl)
}

// Rules yields what has been set for the paths at and under a clean path, parents first. There is none in version 1.
func (i *image) Rules(path string, yield func(*wire.Rule) bool) {
	i.scanRules(path, "", func(path string, r *rule) bool { return yield(r.describe(path)) })
}

// scanRules goes on after a path that it has yielded, or with "" begins.
func (i *image) scanRules(path, after string, yield func(string, *rule) bool) {
	top := i.scopeAt(path).rule
	if acl, quota := top.own(); after == "" && (acl != nil || quota != 0) && !yield(path, top) {
		return
	}
	top.scan(path, strings.TrimPrefix(strings.TrimPrefix(after, path), "/"), yield)
}

func (r *rule) describe(path string) *wire.Rule {
	described := &wire.Rule{Path: path, QuotaBytes: r.quota}
	if r.acl != nil {
		described.Acl = r.acl.Acl
	}
	return described
}

// listRules leaves out the rules that the session may not see. It names those that a listing would name as nodes,
// so that whoever means to change a whole subtree learns that a part of it is out of reach.
func (m *Machine) listRules(s *session, q *wire.Query, a *page) {
	m.scanRules(q.Path, q.After, func(path string, r *rule) bool {
		described := r.describe(path)
		if !a.showsLists(s, m.scopeAt(path).acl) {
			if described = nil; r.acl != nil && a.grants(s, mayRead, m.scopeAt(wire.Parent(path)).acl) {
				described = &wire.Rule{Path: path}
			}
		} else if r.acl == nil {
			described = nil
		}
		if described != nil && a.fits(described.SizeVT()) {
			a.Rules = append(a.Rules, described)
		}
		a.lastPath = path
		return a.looked(ruleWork * wire.Depth(path))
	})
}

// governing returns the rule that governs a path.
func (m *Machine) governing(path string) *wire.Rule {
	found, at := m.rules, "/"
	for path, r := range m.rulesAlong(path) {
		if r.acl != nil {
			found, at = r, path
		}
	}
	return found.describe(at)
}

func (m *Machine) usageAt(p place) *wire.Usage {
	_, quota := p.rule.own()
	return &wire.Usage{Path: p.path, Nodes: uint64(p.node.size(p.path).nodes), Bytes: m.usedBytes(p), QuotaBytes: quota}
}

// listUsage leaves out the directories that the session may not read. It has the quotas above the path whoever may
// read those, since they limit the session's writes.
func (m *Machine) listUsage(s *session, p place, q *wire.Query, a *page) {
	if !q.Recursive {
		a.Usages = []*wire.Usage{m.usageAt(p)}
		for above := range m.quotasAlong(wire.Parent(p.path)) {
			a.Usages = append(a.Usages, m.usageAt(above))
		}
		return
	}
	if p.node == nil || p.node.dir == nil {
		return
	}
	p.node.dir.children.Ascend(successor(nameOf(q.After)), func(name string, n *node) bool {
		child := place{path: wire.Join(p.path, name), node: n, scope: p.descend(name)}
		if n.dir != nil && a.grants(s, mayRead, child.acl) {
			if usage := m.usageAt(child); a.fits(usage.SizeVT()) {
				a.Usages = append(a.Usages, usage)
			}
		}
		a.lastPath = child.path
		return a.looked(ruleWork)
	})
}
