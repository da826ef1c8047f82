package state

import (
	"io"
	"math"
	"strings"

	"chubby/internal/wire"
)

// Restore reads a snapshot to its end. Unless the reader itself fails, an error is one of
// ErrNotSnapshot, ErrNewerFormat, ErrTruncated and ErrDamaged.
func Restore(r io.Reader) (*Machine, error) {
	blocks, err := newBlockReader(r)
	if err != nil {
		return nil, err
	}
	l := &loader{decoder: decoder{blocks: blocks}, m: blank(blocks.version), spelled: map[string]bool{}}
	l.load()
	if err := l.close(); err != nil {
		return nil, err
	}
	return l.m, nil
}

// loader builds a machine from a snapshot, and checks all that the machine relies on.
type loader struct {
	decoder
	m       *Machine
	acls    []*ACL
	spelled map[string]bool // their keys
	authors []string
}

func (l *loader) load() {
	m := l.m
	m.index, m.counter, m.frozen = l.number(), l.upTo(math.MaxInt64), l.flag()
	roster := &wire.Roster{}
	l.message(roster)
	saved := roster.SavedRules
	roster.SavedRules = nil
	m.setRoster(roster)
	for range l.each {
		a := admission{member: l.text(maxIDBytes), invitation: &wire.Invitation{}}
		l.message(a.invitation)
		m.admissions = append(m.admissions, a)
	}
	for range l.each {
		l.session()
	}
	for range l.each {
		l.request()
	}
	for range l.each {
		orphan := &wire.Orphan{}
		l.message(orphan)
		l.require(isClean(orphan.Path), "an orphan has a bad path")
		m.orphans.Set(orphan.Instance, orphan)
	}
	m.root = l.node("", "")
	l.require(m.root.dir != nil, "the root is not a directory")
	if !m.since(wire.CellVersion2) {
		if len(saved) > 0 {
			l.takeSavedRules(saved)
		}
		return
	}
	if rules := l.rule(wire.MaxPathBytes); l.require(rules.acl != nil, "the root has no rule") {
		m.installRules(ruleSetOf(rules))
	}
	m.servedMs = l.number()
	for range l.each {
		id, end := l.number(), l.number()
		l.require(m.mayTime(id), "a timer belongs to nothing")
		m.timers.Set(id, end)
	}
	for range l.each {
		l.task()
	}
	for range l.each {
		m.caching.Insert(l.number())
	}
	l.past()
}

func (l *loader) task() {
	t := task{
		kind: taskKind(l.upTo(uint64(taskCollect))), session: l.issued(), seq: l.number(), next: l.number(),
		until: l.issued(), count: l.number(), path: l.text(wire.MaxPathBytes), failed: l.flag(),
	}
	switch t.kind {
	case taskEndSession:
		if s := l.m.sessions[t.session]; l.require(s != nil && s.expiring && !s.ending, "a session that is ending is not there") {
			s.ending = true
		}
	case taskCollect:
		if l.require(isClean(t.path), "a deleted subtree has a bad path") {
			t.trash = l.node(wire.Parent(t.path), nameOf(t.path))
		}
	}
	l.m.putOff(t)
}

// issued reads a number that came from the counter.
func (l *loader) issued() uint64 { return l.upTo(l.m.counter) }

func isClean(path string) bool {
	clean, err := wire.CleanPath(path)
	return err == nil && clean == path
}

func (l *loader) session() {
	s := &sessionRecord{id: l.issued(), info: &wire.OpenSession{}}
	l.message(s.info)
	s.sinceUnixMs, s.caching, s.expiring, s.nextSeq = int64(l.number()), l.flag(), l.flag(), l.upTo(math.MaxInt64)
	for range l.each {
		if s.calls == nil {
			s.calls = map[uint64]*wire.Result{}
		}
		seq, result := l.number(), unseen
		switch l.upTo(callAnswered) {
		case callPending:
			result = pending
		case callAnswered:
			result = &wire.Result{}
			l.message(result)
		}
		s.calls[seq] = result
		l.require(seq < s.nextSeq && len(s.calls) <= maxOpenCalls, "a session has impossible calls")
	}
	if last, _, _ := l.m.sessionLog.Max(); l.require(s.id > last, "the sessions are out of order") {
		l.m.addSession(s)
	}
}

func (l *loader) request() {
	r := &requestRecord{
		number: l.issued(), phase: phase(l.upTo(uint64(delayed))), session: l.issued(), seq: l.number(),
		token: l.issued(), sinceUnixMs: int64(l.number()), path: l.text(wire.MaxPathBytes), note: l.bytes(wire.MaxNoteBytes),
		shared: l.flag(), limit: uint32(l.upTo(math.MaxUint32)), delayMs: uint32(l.upTo(math.MaxUint32)),
	}
	last, _, _ := l.m.requestLog.Max()
	l.require(r.number > last && isClean(r.path), "a lock request is out of order or has a bad path")
	if r.phase != delayed {
		s := l.m.sessions[r.session]
		l.require(s != nil && s.mayOwn(r.seq), "a lock request does not fit its session")
	}
	if r.phase != waiting && r.phase != evicted {
		queue, _ := l.m.locks.Get(r.path)
		l.require(r.token != 0 && l.m.tokens[r.token] == nil, "a hold has no token of its own")
		l.require(queue == nil || queue.waiters() == 0 && queue.admits(r.shared, r.limit), "the holds of a lock conflict")
	}
	if l.err == nil {
		l.m.addRequest(r)
	}
}

// mayOwn reports whether seq has been applied and names no request yet.
func (s *session) mayOwn(seq uint64) bool {
	result, open := s.calls[seq]
	return seq < s.nextSeq && (!open || result != unseen) && s.request(seq) == nil
}

// node reads a node and all below it. The root's directory and name are empty.
func (l *loader) node(dir, name string) *node {
	n := &node{instance: l.issued()}
	n.generation = n.instance + l.upTo(l.m.counter-n.instance)
	n.aclGeneration = n.instance + l.upTo(l.m.counter-n.instance)
	if l.m.since(wire.CellVersion2) {
		n.revision, n.modifiedUnixMs, n.modifiedBy = l.upTo(math.MaxInt64), int64(l.number()), l.author()
	} else {
		n.acl = l.acl()
	}
	switch l.upTo(kindDirectory) {
	case kindDirectory:
		l.m.account(name, &node{acl: n.acl, dir: &directory{}}, +1)
		n.dir = l.directory(wire.Join(dir, name), n.acl)
		return n
	case kindEphemeral:
		n.ephemeral = &ephemeral{session: l.issued(), seq: l.number(), instance: n.instance, path: wire.Join(dir, name)}
		_, twin := l.m.ephemerals.Get(n.ephemeral)
		l.require(!twin, "two files are the same instance")
	}
	n.setData(l.bytes(wire.MaxFileBytes))
	l.m.account(name, n, +1)
	return n
}

func (l *loader) directory(path string, acl *ACL) *directory {
	dir, last := &directory{}, ""
	if l.m.since(wire.CellVersion2) {
		dir.revision = l.upTo(math.MaxInt64)
	}
	room := wire.MaxPathBytes - len(wire.Join(path, ""))
	for range l.each {
		name := l.text(wire.MaxNameBytes)
		if l.require(name > last && len(name) <= room && !strings.Contains(name, "/"), "a directory has a bad name in it") {
			child := l.node(path, name)
			dir.children.Load(name, child)
			dir.below.add(child.size(wire.Join(path, name)), +1)
			dir.mixed = dir.mixed || child.acl != acl || child.isMixed()
		}
		last = name
	}
	return dir
}

func (l *loader) acl() *ACL {
	number := int(l.upTo(uint64(len(l.acls))))
	if number == len(l.acls) {
		acl := &wire.Acl{}
		l.message(acl)
		shared := l.m.share(acl)
		l.require(!l.spelled[shared.key], "two access lists are the same")
		l.acls, l.spelled[shared.key] = append(l.acls, shared), true
	}
	return l.acls[number]
}

func (l *loader) author() string {
	number := int(l.upTo(uint64(len(l.authors))))
	if number == len(l.authors) {
		l.authors = append(l.authors, l.text(maxFieldBytes))
	}
	return l.authors[number]
}
