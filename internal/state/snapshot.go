package state

import (
	"io"
	"maps"
	"slices"
)

// What a node is, and how far a call has come, as snapshots store them.
const (
	kindFile = iota
	kindEphemeral
	kindDirectory
)

const (
	callUnseen = iota
	callParked
	callAnswered
)

// Snapshot captures the present state in constant time. The result may be written on any
// goroutine, and any number of times, while the machine goes on. Equal states give equal bytes.
func (m *Machine) Snapshot() io.WriterTo {
	m.epoch++
	captured := m.image
	captured.sessionLog = *m.sessionLog.Copy()
	captured.requestLog = *m.requestLog.Copy()
	captured.orphans = *m.orphans.Copy()
	return snapshot{&captured}
}

type snapshot struct{ *image }

func (s snapshot) WriteTo(w io.Writer) (int64, error) {
	e := &encoder{blockWriter: newBlockWriter(w)}
	e.number(s.index)
	e.number(s.counter)
	e.flag(s.frozen)
	e.message(s.roster)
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
	e.node(s.root, map[*sharedACL]int{})
	e.close()
	return e.written, e.err
}

func (e *encoder) session(s *sessionRecord) {
	e.number(s.id)
	e.message(s.info)
	e.number(uint64(s.sinceUnixMs))
	e.flag(s.caching)
	e.flag(s.doomed)
	e.number(s.nextSeq)
	e.count(len(s.calls))
	for _, seq := range slices.Sorted(maps.Keys(s.calls)) {
		e.number(seq)
		switch result := s.calls[seq]; result {
		case unseen:
			e.number(callUnseen)
		case parked:
			e.number(callParked)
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

// node writes a node and all below it. ACLs are numbered, and spelled out where they first appear.
func (e *encoder) node(n *node, acls map[*sharedACL]int) {
	e.number(n.instance)
	e.number(n.generation - n.instance)
	e.number(n.aclGeneration - n.instance)
	if number, known := acls[n.acl]; known {
		e.count(number)
	} else {
		e.count(len(acls))
		e.text(n.acl.key)
		acls[n.acl] = len(acls)
	}
	switch {
	case n.dir != nil:
		e.number(kindDirectory)
		e.count(n.dir.children.Len())
		n.dir.children.Scan(func(name string, child *node) bool {
			e.text(name)
			e.node(child, acls)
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
