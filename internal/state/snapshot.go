package state

import (
	"io"
	"maps"
	"slices"

	"chubby/internal/wire"
)

// What a node is, and how far a call has come, as snapshots store them.
const (
	kindFile = iota
	kindEphemeral
	kindDirectory
)

const (
	callUnseen = iota
	callPending
	callAnswered
)

// Snapshot captures the present state without copying it. The result may be written on any
// goroutine, and any number of times, while the machine goes on. Equal states give equal bytes.
func (m *Machine) Snapshot() io.WriterTo {
	m.epoch++
	m.treeEpoch++
	captured := m.image
	captured.sessionLog = *m.sessionLog.Copy()
	captured.requestLog = *m.requestLog.Copy()
	captured.orphans = *m.orphans.Copy()
	captured.timers = *m.timers.Copy()
	captured.caching = *m.caching.Copy()
	captured.backlog = *m.backlog.Copy()
	captured.past = m.past.capture()
	return snapshot{image: &captured, format: m.version}
}

// Backup is a Snapshot that a build which knows only that version can read. The backup command loads
// what it has fetched in order to check it, and may run from cron on a host that nobody has upgraded.
// What version 1 cannot hold is timers, the backlog and relays' flags, which a restore drops anyway,
// the history, and when and by whom nodes were modified.
func (m *Machine) Backup(newestVersion uint32) io.WriterTo {
	backup := m.Snapshot().(snapshot)
	backup.format = min(backup.format, newestVersion)
	return backup
}

type snapshot struct {
	*image
	format uint32 // the version that it is written in
}

func (s snapshot) WriteTo(w io.Writer) (int64, error) {
	e := &encoder{blockWriter: newBlockWriter(w, s.format), version: s.format, acls: map[*ACL]int{}, authors: map[string]int{}}
	e.number(s.index)
	e.number(s.counter)
	e.flag(s.frozen)
	if s.format == wire.CellVersion1 && s.version > s.format {
		e.message(s.rosterWithRules())
	} else {
		e.message(s.roster)
	}
	e.count(len(s.admissions))
	for _, a := range s.admissions {
		e.text(a.member)
		e.message(a.invitation)
	}
	e.count(s.sessionLog.Len())
	for _, record := range s.sessionLog.Scan {
		e.session(record)
	}
	e.count(s.requestLog.Len())
	for _, record := range s.requestLog.Scan {
		e.request(record)
	}
	e.count(s.orphans.Len())
	for _, orphan := range s.orphans.Scan {
		e.message(orphan)
	}
	e.node(s.root, s.scopeAt("/"))
	if s.format >= wire.CellVersion2 {
		e.rule(s.rules)
		e.number(s.servedMs)
		e.count(s.timers.Len())
		for id, end := range s.timers.Scan {
			e.number(id)
			e.number(end)
		}
		e.count(s.backlog.Len())
		for _, t := range s.backlog.Scan {
			e.task(t)
		}
		e.count(s.caching.Len())
		for relay := range s.caching.Scan {
			e.number(relay)
		}
		e.past(&s.past)
	}
	e.close()
	return e.written, e.err
}

func (e *encoder) task(t task) {
	for _, n := range []uint64{uint64(t.kind), t.session, t.seq, t.next, t.until, t.count} {
		e.number(n)
	}
	e.text(t.path)
	e.flag(t.failed)
	if t.kind == taskCollect {
		e.node(t.trash, scope{})
	}
}

func (e *encoder) session(s *sessionRecord) {
	e.number(s.id)
	e.message(s.info)
	e.number(uint64(s.sinceUnixMs))
	e.flag(s.caching)
	e.flag(s.expiring)
	e.number(s.nextSeq)
	e.count(len(s.calls))
	for _, seq := range slices.Sorted(maps.Keys(s.calls)) {
		e.number(seq)
		switch result := s.calls[seq]; result {
		case unseen:
			e.number(callUnseen)
		case pending:
			e.number(callPending)
		default:
			e.number(callAnswered)
			e.message(result)
		}
	}
}

func (e *encoder) request(r *requestRecord) {
	e.number(r.number)
	e.number(uint64(r.phase))
	e.number(r.session)
	e.number(r.seq)
	e.number(r.token)
	e.number(uint64(r.sinceUnixMs))
	e.text(r.path)
	e.bytes(r.note)
	e.flag(r.shared)
	e.number(uint64(r.limit))
	e.number(uint64(r.delayMs))
}

// acl writes an ACL's number, and spells it out where it first appears.
func (e *encoder) acl(acl *ACL) {
	if number, known := e.acls[acl]; known {
		e.count(number)
	} else {
		e.count(len(e.acls))
		e.text(acl.key)
		e.acls[acl] = len(e.acls)
	}
}

// node writes a node and all below it.
func (e *encoder) node(n *node, at scope) {
	e.number(n.instance)
	e.number(n.generation - n.instance)
	e.number(n.aclGeneration - n.instance)
	if e.version >= wire.CellVersion2 {
		e.signature(n)
	} else {
		e.acl(at.aclOf(n))
	}
	switch {
	case n.dir != nil:
		if e.number(kindDirectory); e.version >= wire.CellVersion2 {
			e.number(n.dir.revision)
		}
		e.count(n.dir.children.Len())
		n.dir.children.Scan(func(name string, child *node) bool {
			e.text(name)
			e.node(child, at.descend(name))
			return e.err == nil
		})
	case n.ephemeral != nil:
		e.number(kindEphemeral)
		e.number(n.ephemeral.session)
		e.number(n.ephemeral.seq)
		e.bytes(n.data)
	default:
		e.number(kindFile)
		e.bytes(n.data)
	}
}

// signature writes when and by whom a node was changed. Authors are numbered as ACLs are.
func (e *encoder) signature(n *node) {
	e.number(n.revision)
	e.number(uint64(n.modifiedUnixMs))
	if number, known := e.authors[n.modifiedBy]; known {
		e.count(number)
	} else {
		e.count(len(e.authors))
		e.text(n.modifiedBy)
		e.authors[n.modifiedBy] = len(e.authors)
	}
}
