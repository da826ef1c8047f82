package state

import (
	"slices"
	"strings"

	"chubby/internal/wire"
)

// replacement is what undoes one change to the tree.
type replacement struct {
	path    string
	old     *node
	trashed bool // old was only unhooked, and is still in the totals
}

// editor applies the steps of one Edit.
type editor struct {
	*Machine
	by       *session
	seq      uint64
	revision uint64
	names    []string // that the sequential steps have made so far
	oldRules []oldRule
	made     int // nodes, so far
	aclBytes int // of the ACLs that were set, so far
	checks   writeChecks
}

// edit applies all of the steps or none.
func (m *Machine) edit(s *session, seq uint64, edit *wire.Edit) *wire.Result {
	counter, changes := m.counter, len(m.effects.Changes)
	e := &editor{Machine: m, by: s, seq: seq, revision: m.nextRevision()}
	m.marks = append(m.marks[:0], changes)
	stats, err := e.run(edit)
	if err == nil {
		revise(m.touched, e.revision)
		m.journalise(m.effects.Changes[changes:], e.revision)
		m.recordEdit(s, edit.Steps, stats, m.marks)
	} else {
		e.names = nil
		e.undoRules()
		for _, r := range slices.Backward(m.undo) {
			if r.trashed {
				m.relink(r.path, r.old)
			} else {
				m.replace(r.path, r.old)
			}
		}
		m.counter = counter
		m.effects.Changes = slices.Delete(m.effects.Changes, changes, len(m.effects.Changes))
	}
	for _, r := range m.undo {
		if r.trashed && err == nil {
			m.putOff(task{kind: taskCollect, path: r.path, trash: r.old})
		}
	}
	m.undo, m.touched, m.trail = emptied(m.undo), emptied(m.touched), emptied(m.trail)
	return &wire.Result{Error: err, Stats: stats, Names: e.names}
}

func (e *editor) run(edit *wire.Edit) ([]*wire.Stat, *wire.Error) {
	if err := e.CheckEdit(edit); err != nil {
		return nil, err
	}
	for _, guard := range edit.Guards {
		if err := e.checkGuard(e.by, guard); err != nil {
			return nil, err
		}
	}
	for _, step := range edit.Steps {
		if err := e.checkRevision(step); err != nil {
			return nil, err
		}
	}
	before, quotas := e.storedBytes, e.quotasOver(edit.Steps)
	stats := make([]*wire.Stat, len(edit.Steps))
	for i, step := range edit.Steps {
		n, err := e.step(step)
		if err != nil {
			return nil, err
		}
		e.marks = append(e.marks, len(e.effects.Changes))
		if stats[i] = n.stat(); !e.since(wire.CellVersion2) {
			stats[i].Owner = 0 // a kept reply is part of the image
		}
	}
	if e.storedBytes > before && e.quotaUsed() > e.quotaBytes {
		return nil, wire.Errorf(wire.Code_LIMIT_EXCEEDED,
			"the change to %q would take the cell's data to %d bytes, past its quota of %d; delete files or raise the quota",
			e.lastChanged(), e.quotaUsed(), e.quotaBytes)
	}
	if err := e.checkQuotas(edit.Steps, quotas); err != nil {
		return nil, err
	}
	return stats, nil
}

// lastChanged returns a path that the edit has changed.
func (e *editor) lastChanged() string {
	if len(e.oldRules) > 0 {
		return e.oldRules[len(e.oldRules)-1].path
	}
	return e.effects.Changes[len(e.effects.Changes)-1].Path
}

// CheckEdit refuses a transaction whose paths alone would take too long to follow. No state of the
// tree could make it succeed, and no later version does.
func (m *Machine) CheckEdit(edit *wire.Edit) *wire.Error {
	if names := namesIn(edit); names > wire.MaxEditNames && m.since(wire.CellVersion2) {
		return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the transaction's paths have %d names in all; the limit is %d, so split it", names, wire.MaxEditNames)
	}
	return nil
}

func namesIn(edit *wire.Edit) (names int) {
	for _, step := range edit.Steps {
		names += wire.Depth(step.Path)
	}
	for _, guard := range edit.Guards {
		names += wire.Depth(guard.Path)
	}
	return names
}

// step returns the node that the step leaves, if any.
func (e *editor) step(step *wire.Step) (*node, *wire.Error) {
	if step.Sequence != nil && e.since(wire.CellVersion2) {
		var err *wire.Error
		if step, err = e.named(step); err != nil {
			return nil, err
		}
	}
	p := e.find(step.Path)
	if step.Kind == wire.Step_CLOSE {
		if p.node.isEphemeral(e.by.id, step.Instance) {
			e.remove(p)
		}
		return nil, nil
	}
	if step.Kind > wire.Step_CLOSE && !e.since(wire.CellVersion2) {
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "the cell does not know this step; upgrade its members")
	}
	if step.Kind == wire.Step_SET_QUOTA {
		return nil, e.setQuota(p, step.QuotaBytes)
	}
	if err := e.checkConditions(p, step); err != nil {
		return nil, err
	}
	switch step.Kind {
	case wire.Step_WRITE:
		return e.write(p, step)
	case wire.Step_CREATE:
		return e.create(p, step)
	case wire.Step_MKDIR:
		return e.mkdir(p, step)
	case wire.Step_DELETE:
		return nil, e.delete(p, step.Recursive)
	case wire.Step_SET_ACL:
		if e.since(wire.CellVersion2) {
			return e.setLists(p, step.Acl)
		}
		return e.setNodeACL(p, step.Acl)
	case wire.Step_CLEAR_ACL:
		return e.clearLists(p)
	}
	if p.node == nil && step.IfGeneration == nil && (step.IfRevision == nil || !e.since(wire.CellVersion2)) {
		return nil, p.notFound()
	}
	return p.node, nil
}

func (e *editor) checkConditions(p place, step *wire.Step) *wire.Error {
	needed := mayWrite
	switch step.Kind {
	case wire.Step_CHECK:
		needed = mayRead
	case wire.Step_SET_ACL, wire.Step_CLEAR_ACL:
		needed = mayAdmin
	}
	if err := e.by.need(needed, p); err != nil {
		return err
	}
	if err := p.needInstance(step.Instance); err != nil {
		return err
	}
	if step.IfGeneration == nil {
		return nil
	}
	return p.needGeneration(*step.IfGeneration)
}

func (p place) needGeneration(want uint64) *wire.Error {
	switch {
	case p.node == nil && want != 0:
		return wire.Errorf(wire.Code_CONFLICT, "%q does not exist, so it is not at generation %d", p.path, want)
	case p.node != nil && want == 0:
		return wire.Errorf(wire.Code_CONFLICT, "%q exists already, at generation %d", p.path, p.node.generation)
	case p.node != nil && want != p.node.generation:
		return wire.Errorf(wire.Code_CONFLICT, "%q is at generation %d, not %d; read it again", p.path, p.node.generation, want)
	}
	return nil
}

func (e *editor) write(p place, step *wire.Step) (*node, *wire.Error) {
	switch {
	case p.node == nil:
		return e.add(p, step)
	case p.node.dir != nil:
		return nil, p.notAFile()
	case p.node.ephemeral != nil && p.node.ephemeral.session != e.by.id:
		return nil, wire.Errorf(wire.Code_PERMISSION_DENIED, "%q is an ephemeral file of another session, which alone may write it; replace it instead", p.path)
	}
	n := *p.node
	n.generation = e.nextNumber()
	n.setData(step.Data)
	e.sign(&n)
	return e.update(p, &n), nil
}

func (e *editor) create(p place, step *wire.Step) (*node, *wire.Error) {
	switch {
	case p.node == nil:
		return e.add(p, step)
	case !step.Replace:
		return nil, wire.Errorf(wire.Code_ALREADY_EXISTS, "%q exists already", p.path)
	case p.node.dir != nil:
		return nil, p.notAFile()
	}
	// The new file keeps the old one's ACL: to write a file is not to choose who may read it.
	e.remove(p)
	n, err := e.build(p.path, p.node.acl, step)
	if err == nil {
		e.put(p.path, n)
	}
	return n, err
}

func (e *editor) mkdir(p place, step *wire.Step) (*node, *wire.Error) {
	switch {
	case step.Ephemeral:
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "%q cannot be an ephemeral directory; only files are ephemeral", p.path)
	case p.node == nil:
		return e.add(p, step)
	case p.node.dir == nil:
		return nil, wire.Errorf(wire.Code_ALREADY_EXISTS, "%q exists already, and is a file", p.path)
	}
	return p.node, nil
}

// add creates a missing node and its missing parents, which enter the tree as one chain.
func (e *editor) add(p place, step *wire.Step) (*node, *wire.Error) {
	end := len(p.path) - len(p.missing) - 1
	if p.nearest.dir == nil {
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "cannot create %q: %q is a file, not a directory", p.path, p.path[:end])
	}
	if err := e.checkGrowth(p); err != nil {
		return nil, err
	}
	var chain []*node
	for name := range strings.SplitSeq(p.missing, "/") {
		end += 1 + len(name)
		n, err := e.build(p.path[:end], p.nearest.acl, step)
		if err != nil {
			return nil, err
		}
		chain = append(chain, n)
	}
	path := p.path
	for i := len(chain) - 1; i > 0; i, path = i-1, wire.Parent(path) {
		parent := chain[i-1].dir
		parent.children.Set(strings.Clone(nameOf(path)), chain[i])
		parent.below = chain[i].size(path)
	}
	e.put(path, chain[0])
	return chain[len(chain)-1], nil
}

// checkGrowth counts the nodes that a step is about to make, before any of them takes memory.
func (e *editor) checkGrowth(p place) *wire.Error {
	e.made += 1 + strings.Count(p.missing, "/")
	switch depth := wire.Depth(p.path); {
	case !e.since(wire.CellVersion2):
	case depth > wire.MaxPathDepth:
		return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "cannot create %.200q: the path is %d names deep, and the limit is %d", p.path, depth, wire.MaxPathDepth)
	case e.made > wire.MaxEditNodes:
		return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the transaction would make more than its limit of %d files and directories, so split it", wire.MaxEditNodes)
	}
	return nil
}

// build makes and announces the step's node, or one of its parents.
func (e *editor) build(path string, acl *ACL, step *wire.Step) (*node, *wire.Error) {
	n := e.newNode(acl)
	e.sign(n)
	switch {
	case len(path) < len(step.Path) || step.Kind == wire.Step_MKDIR:
		n.dir = &directory{epoch: e.treeEpoch}
	case step.Ephemeral && e.by.files >= wire.MaxEphemeralFiles:
		return nil, wire.Errorf(wire.Code_LIMIT_EXCEEDED, "cannot create %q: the session has its limit of %d ephemeral files; close some first", path, wire.MaxEphemeralFiles)
	case step.Ephemeral:
		n.ephemeral = &ephemeral{session: e.by.id, seq: e.seq, instance: n.instance, path: path}
		fallthrough
	default:
		n.setData(step.Data)
	}
	e.announce(wire.Event_CREATED, path, n)
	return n, nil
}

// sign notes on a node that this edit has made or written it.
func (e *editor) sign(n *node) {
	if e.since(wire.CellVersion2) {
		n.acl, n.revision, n.modifiedUnixMs, n.modifiedBy = nil, e.revision, e.unixMs, e.by.info.Principal
	}
}

func (e *editor) delete(p place, recursive bool) *wire.Error {
	switch {
	case p.node == nil:
		return p.notFound()
	case p.path == "/":
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "the root cannot be deleted; delete what is in it")
	case !p.node.hasChildren():
	case !recursive:
		return wire.Errorf(wire.Code_NOT_EMPTY, "%q is not empty; delete it recursively, or empty it first", p.path)
	case !e.by.info.Admin && !e.by.mayWriteBelow(p, e.version, &e.checks):
		if e.checks.tooMany() {
			return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the write lists under %q have over %d entries, which is the limit for one transaction; "+
				"delete it in parts, or as an administrator", p.path, wire.MaxCheckedWriters)
		}
		return wire.Errorf(wire.Code_PERMISSION_DENIED, "%q has no write permission for something under %q, so nothing was deleted", e.by.info.Principal, p.path)
	}
	e.remove(p)
	return nil
}

// setNodeACL is for version 1.
func (e *editor) setNodeACL(p place, change *wire.AclChange) (*node, *wire.Error) {
	if p.node == nil {
		return nil, p.notFound()
	}
	n := *p.node
	n.acl, n.aclGeneration = e.share(changedACL(n.acl.Acl, change)), e.nextNumber()
	e.update(p, &n)
	if n.acl != p.node.acl {
		e.markMixed(p.path)
		e.effects.Changes[len(e.effects.Changes)-1].OldACL = p.node.acl
	}
	return &n, nil
}

func (e *editor) update(p place, n *node) *node {
	e.put(p.path, n)
	e.announce(wire.Event_CHANGED, p.path, n)
	return n
}

func (e *editor) remove(p place) {
	if e.affordsRemoval(p.node) {
		e.put(p.path, nil)
		e.announceDeletion(p.path, p.node)
		return
	}
	e.note(replacement{path: p.path, old: e.relink(p.path, nil), trashed: true})
	e.effects.Changes = append(e.effects.Changes, Change{Kind: wire.Event_RESYNC, Path: p.path})
	e.announce(wire.Event_DELETED, p.path, p.node)
}

// put changes the tree in a way that can be undone.
func (e *editor) put(path string, n *node) {
	e.note(replacement{path: path, old: e.replace(path, n)})
}

// note follows each change to the tree.
func (e *editor) note(r replacement) {
	if e.undo = append(e.undo, r); e.since(wire.CellVersion2) {
		e.touched = append(e.touched, e.trail...)
	}
}

func (p place) notAFile() *wire.Error {
	return wire.Errorf(wire.Code_INVALID_ARGUMENT, "%q is a directory, not a file; list it, or name a file in it", p.path)
}
