package state

import "chubby/internal/wire"

// maxLoad is the work that the master puts into one entry, in the units of backlog.go. The work of
// tasks comes on top of it, and has its own budget.
const maxLoad = 1 << 19

// Load is the master's estimate of what an entry will cost to apply. An entry is bounded in bytes, but a
// megabyte holds 100,000 commands, each of which may cost a thousand times its size. Unlike the budget of
// tasks, this estimate decides no result and is no part of a version's rules.
type Load struct {
	work    int
	made    int // no fewer than the nodes that the entry makes
	setsACL bool
}

// Add counts a command in and returns its work, unless the entry has no room for it. There is always room for one.
func (l *Load) Add(m *Machine, c *wire.Command) (work int, fits bool) {
	work = l.workOf(m, c)
	if l.work > 0 && l.work+work > maxLoad {
		return 0, false
	}
	l.work += work
	return work, true
}

func (l *Load) workOf(m *Machine, c *wire.Command) int {
	work := commandWork + 2*len(c.Acks)
	s := m.sessions[c.Session]
	if s != nil {
		work += s.callsWork(m, c)
	}
	switch op := c.Op.(type) {
	case *wire.Command_Edit:
		work += l.workOfEdit(m, s, op.Edit)
	case *wire.Command_Acquire:
		work += lockWork(op.Acquire.Path)
	case *wire.Command_Release:
		work += s.requestWork(op.Release.GetRequest())
	case *wire.Command_SetNote:
		work += s.requestWork(op.SetNote.Request)
	case *wire.Command_Abandon:
		work += s.requestWork(op.Abandon.GetSeq()) + orphanWork*m.filesMadeBy(c.Session, op.Abandon.GetSeq())
	case *wire.Command_Evict:
		work += m.sessions[op.Evict.GetSession()].requestWork(op.Evict.GetRequest())
	case *wire.Command_Sweep, *wire.Command_EndDelay, *wire.Command_ForceRelease, *wire.Command_Elapse, *wire.Command_SetCaching:
		work += 2 * c.SizeVT()
	case *wire.Command_AddInvitation, *wire.Command_RevokeInvitation, *wire.Command_AddCredential, *wire.Command_Enrol,
		*wire.Command_RecordKeys, *wire.Command_Rebind, *wire.Command_RotateKeys:
		work += len(m.roster.Members) + len(m.roster.Credentials) + len(m.roster.Invitations)
	case *wire.Command_RevokeCredential, *wire.Command_RemoveMember, *wire.Command_Absences, *wire.Command_RaiseVersion, *wire.Command_Checkpoint:
		work = maxLoad
	}
	return work
}

// callsWork is for opening the numbers up to the command's, and for copying the calls after a snapshot.
func (s *session) callsWork(m *Machine, c *wire.Command) (work int) {
	highest := max(c.Seq, c.GetAbandon().GetSeq())
	for _, seq := range c.Acks {
		highest = max(highest, seq)
	}
	if highest > s.nextSeq {
		work = 4 * int(min(highest-s.nextSeq, maxOpenCalls))
	}
	if s.callsEpoch != m.epoch {
		work += len(s.calls) / 4
	}
	return work
}

// requestWork may be asked of a session or a request that is not there.
func (s *session) requestWork(seq uint64) int {
	if s == nil || s.request(seq) == nil {
		return 0
	}
	return lockWork(s.request(seq).path)
}

func (l *Load) workOfEdit(m *Machine, s *session, edit *wire.Edit) int {
	const stepWork, nameWork, aclWork = 32, 24, maxLoad / 128
	work := stepWork*(len(edit.Steps)+len(edit.Guards)) + nameWork*namesIn(edit)
	for _, step := range edit.Steps {
		switch {
		case step.Kind == wire.Step_SET_ACL, step.Kind > wire.Step_CLOSE: // which copy the rules above, and may copy long lists
			work, l.setsACL = work+aclWork, true
		case step.Kind != wire.Step_DELETE:
			if l.made += wire.Depth(step.Path); step.Sequence != nil {
				work, l.made = work+stepWork+nameWork*wire.Depth(step.Path), l.made+1
			}
		case step.Recursive && s != nil && !s.info.Admin && work <= maxLoad:
			if m.since(wire.CellVersion2) {
				const listBytesPerWork = 4 // the shortest entries have three
				rules := m.scopeAt(step.Path).rule.size("")
				work += nodeWork*int(rules.nodes) + int(min(maxLoad, (rules.bytes-ruleOverheadBytes*rules.nodes)/listBytesPerWork))
			} else if dir := m.find(step.Path).node; l.setsACL || dir.isMixed() {
				work += l.made + l.listChecks(dir, maxLoad-work)
			}
		}
	}
	return work
}

// listChecks is for a recursive delete in version 1, which must see whether it may write every node. It counts the children
// of each directory that has, or may by then have, a list of its own below it. It gives up past the limit.
func (l *Load) listChecks(dir *node, limit int) (work int) {
	if dir == nil || dir.dir == nil || !dir.isMixed() && !l.setsACL {
		return 0
	}
	dir.dir.children.Scan(func(_ string, child *node) bool {
		work += 1 + l.listChecks(child, limit-work)
		return work <= limit
	})
	return work
}
