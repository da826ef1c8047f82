package state

import (
	"cmp"

	"chubby/internal/wire"
)

// ephemeral ties a file to the command that created it. It never changes.
type ephemeral struct {
	session  uint64
	seq      uint64
	instance uint64
	path     string
}

func (e *ephemeral) less(other *ephemeral) bool {
	return cmp.Or(cmp.Compare(e.session, other.session), cmp.Compare(e.seq, other.seq), cmp.Compare(e.instance, other.instance)) < 0
}

func (m *Machine) accountEphemeral(e *ephemeral, sign int64) {
	if sign > 0 {
		m.ephemerals.Set(e)
	} else {
		m.ephemerals.Delete(e)
	}
	if s := m.sessions[e.session]; s != nil {
		s.files += int32(sign)
	}
}

// orphanFiles leaves to a sweep the files that a range of a session's commands created.
// It asks goOn before each, and reports whether it got to the end.
func (m *Machine) orphanFiles(session, firstSeq, lastSeq uint64, goOn func() bool) (finished bool) {
	finished = true
	m.ephemerals.Ascend(&ephemeral{session: session, seq: firstSeq}, func(e *ephemeral) bool {
		if e.session != session || e.seq > lastSeq {
			return false
		}
		if _, known := m.orphans.Get(e.instance); !known {
			if finished = goOn(); !finished {
				return false
			}
			orphan := &wire.Orphan{Path: e.path, Instance: e.instance, Session: session}
			m.orphans.Set(e.instance, orphan)
			m.recordOrphan(orphan)
			m.effects.Orphans = append(m.effects.Orphans, orphan)
		}
		return true
	})
	return finished
}

// sweep deletes an orphan, unless somebody has deleted or replaced it meanwhile.
func (m *Machine) sweep(instance uint64) {
	orphan, ok := m.orphans.Delete(instance)
	if !ok {
		return
	}
	if n := m.find(orphan.Path).node; n.isEphemeral(orphan.Session, instance) {
		m.replace(orphan.Path, nil)
		revise(m.trail, m.nextRevision())
		m.announceDeletion(orphan.Path, n)
		m.journalise(m.effects.Changes[len(m.effects.Changes)-1:], m.Revision())
	}
}

func (n *node) isEphemeral(session, instance uint64) bool {
	return n != nil && n.instance == instance && n.ephemeral != nil && n.ephemeral.session == session
}

// filesMadeBy counts the ephemeral files of one command.
func (m *Machine) filesMadeBy(session, seq uint64) (count int) {
	m.ephemerals.Ascend(&ephemeral{session: session, seq: seq}, func(e *ephemeral) bool {
		if e.session != session || e.seq != seq {
			return false
		}
		count++
		return true
	})
	return count
}
