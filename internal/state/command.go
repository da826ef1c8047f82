package state

import (
	"slices"

	"chubby/internal/wire"
)

// done is the result of every command that succeeds with nothing to say.
var done = &wire.Result{}

// theMaster stands in for a session in the master's own commands.
var theMaster = &session{sessionRecord: &sessionRecord{info: &wire.OpenSession{Admin: true}}}

func failure(code wire.Code, format string, args ...any) *wire.Result {
	return &wire.Result{Error: wire.Errorf(code, format, args...)}
}

func (m *Machine) apply(c *wire.Command) {
	if c.Session == 0 {
		m.reply(0, c.Seq, m.runAndRecord(theMaster, c))
		return
	}
	s := m.sessions[c.Session]
	if s == nil {
		return
	}
	m.acknowledge(s, c.Acks)
	if _, closing := c.Op.(*wire.Command_CloseSession); closing {
		if !s.finished(c.Seq) {
			m.recordEnd(s, endedByOwner)
			m.endSession(s, s.expiring)
		}
		return
	}
	if !m.reach(s, c.Seq) {
		m.reply(s.id, c.Seq, tooManyCalls)
		return
	}
	switch result, open := s.calls[c.Seq]; {
	case !open, result == pending:
	case result == unseen:
		m.answer(s, c.Seq, m.runAndRecord(s, c))
	default:
		m.reply(s.id, c.Seq, result)
	}
}

func (m *Machine) runForMaster(c *wire.Command) *wire.Result {
	switch op := c.Op.(type) {
	case *wire.Command_OpenSession:
		return m.openSession(op.OpenSession)
	case *wire.Command_Enrol:
		return m.enrol(op.Enrol)
	case *wire.Command_EndSession:
		if s := m.sessions[op.EndSession.GetSession()]; s != nil {
			m.recordEnd(s, endingOf(op.EndSession))
			m.endSession(s, true)
		}
	case *wire.Command_Sweep:
		m.sweep(op.Sweep.GetInstance())
	case *wire.Command_Evict:
		m.evict(op.Evict.GetSession(), op.Evict.GetRequest())
	case *wire.Command_EndDelay:
		m.endDelay(op.EndDelay.GetPath(), op.EndDelay.GetToken())
	case *wire.Command_Thaw:
		m.thaw()
	case *wire.Command_SetCaching:
		m.setCaching(op.SetCaching)
	case *wire.Command_RaiseVersion:
		m.raiseVersion(op.RaiseVersion.GetVersion())
	default:
		if result := m.runForMasterSince2(c); result != nil {
			return result
		}
		if err := validate(c); err != nil {
			return &wire.Result{Error: err}
		}
		return m.administer(theMaster, c)
	}
	return done
}

// runForMasterSince2 returns nil for a command that is none of those which version 2 added.
func (m *Machine) runForMasterSince2(c *wire.Command) *wire.Result {
	if !m.since(wire.CellVersion2) {
		return nil
	}
	switch op := c.Op.(type) {
	case *wire.Command_Elapse:
		m.elapse(op.Elapse)
	case *wire.Command_Continue:
		m.continueBacklog()
	case *wire.Command_Checkpoint:
		m.effects.Checkpoint = true
		return &wire.Result{Index: m.index}
	case *wire.Command_Verdict:
		m.effects.Verdict = op.Verdict
	case *wire.Command_RecordAct: // there is only the record to make
	case *wire.Command_AdoptSecret:
		m.adoptSecret(op.AdoptSecret)
	case *wire.Command_Absences:
		m.recordAbsences(op.Absences)
	case *wire.Command_RecordKeys:
		return m.recordKeys(op.RecordKeys)
	case *wire.Command_Rebind:
		m.rebind(op.Rebind)
	default:
		return nil
	}
	return done
}

// runForSession returns the command's result, or pending if that comes later.
func (m *Machine) runForSession(s *session, c *wire.Command) *wire.Result {
	if err := validate(c); err != nil {
		return &wire.Result{Error: err}
	}
	switch op := c.Op.(type) {
	case *wire.Command_Release:
		return m.release(s, op.Release.GetRequest())
	case *wire.Command_Abandon:
		return m.abandon(s, op.Abandon.GetSeq())
	}
	if s.expiring {
		return expired
	}
	if !m.hasRoomForReply(s, c) {
		return tooManyReplies
	}
	switch op := c.Op.(type) {
	case *wire.Command_Edit:
		return m.edit(s, c.Seq, op.Edit)
	case *wire.Command_Acquire:
		return m.acquire(s, c.Seq, op.Acquire)
	case *wire.Command_SetNote:
		return m.setNote(s, op.SetNote)
	}
	return m.administer(s, c)
}

func (m *Machine) administer(s *session, c *wire.Command) *wire.Result {
	if op, ok := c.Op.(*wire.Command_ForceRelease); ok {
		return m.forceRelease(s, c.Seq, op.ForceRelease)
	}
	if err := s.needAdministrator(); err != nil {
		return &wire.Result{Error: err}
	}
	switch op := c.Op.(type) {
	case *wire.Command_ExpireSession:
		return m.expireSession(op.ExpireSession.GetSession())
	case *wire.Command_Transfer: // there is only the record to make
		return done
	case *wire.Command_BackupSaved:
		return m.noteBackup()
	case *wire.Command_AddInvitation:
		return m.addInvitation(s, op.AddInvitation)
	case *wire.Command_RevokeInvitation:
		return m.revokeInvitation(op.RevokeInvitation.GetName())
	case *wire.Command_AddCredential:
		return m.addCredential(s, op.AddCredential)
	case *wire.Command_RevokeCredential:
		return m.revokeCredentials(s, c.Seq, op.RevokeCredential)
	case *wire.Command_RotateKeys:
		return m.rotateKeys(op.RotateKeys)
	case *wire.Command_RemoveMember:
		return m.removeMember(s, c.Seq, op.RemoveMember.GetName())
	}
	return failure(wire.Code_INVALID_ARGUMENT, "this call needs a session")
}

// validate repeats the master's check, so that nothing in the log can harm the machine.
func validate(c *wire.Command) *wire.Error {
	var incomplete bool
	switch op := c.Op.(type) {
	case *wire.Command_Edit:
		incomplete = op.Edit == nil || slices.Contains(op.Edit.Steps, nil) || slices.Contains(op.Edit.Guards, nil)
	case *wire.Command_Acquire:
		incomplete = op.Acquire == nil
	case *wire.Command_SetNote:
		incomplete = op.SetNote == nil
	case *wire.Command_ForceRelease:
		incomplete = op.ForceRelease == nil
	}
	if incomplete {
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "the call lacks its arguments")
	}
	return c.Validate()
}
