package state

import (
	"fmt"
	"strings"
	"time"

	"chubby/internal/history"
	"chubby/internal/wire"
)

// describeAct says how a command that has succeeded goes into the history and the master's log. A command that is
// listed in neither this nor isRoutine fails TestEveryCommandIsRecordedOrRoutine, and is recorded under its
// type's name. The words are part of the cell version's rules. They must hold no secret. before is the roster
// that the command found.
func (m *Machine) describeAct(c *wire.Command, before *wire.Roster) (act history.Record, known bool) {
	switch op := c.Op.(type) {
	case *wire.Command_ForceRelease:
		return history.Record{Action: history.ForceReleased, Path: op.ForceRelease.Path, Token: op.ForceRelease.Token}, true
	case *wire.Command_ExpireSession:
		target, _ := m.Session(op.ExpireSession.GetSession())
		return cellAct("expiry-ordered", "session %d of %s", op.ExpireSession.GetSession(), target.GetPrincipal())
	case *wire.Command_AddInvitation:
		i := op.AddInvitation
		return cellAct("invitation-issued", "%s, %s, for %v", i.Id, roleOf(i.Agent), time.Duration(i.TtlMs)*time.Millisecond)
	case *wire.Command_RevokeInvitation:
		return cellAct("invitation-revoked", "%s", op.RevokeInvitation.GetName())
	case *wire.Command_AddCredential:
		return cellAct("credentials-issued", "%s, ID %s%s", op.AddCredential.Name, op.AddCredential.Id, wordsIf(op.AddCredential.Admin, ", administrator"))
	case *wire.Command_RevokeCredential:
		return cellAct("credentials-revoked", "%s%s", describeRevocation(op.RevokeCredential), m.namesRevoked(before, op.RevokeCredential))
	case *wire.Command_Enrol:
		member, invitation := op.Enrol.GetMember(), op.Enrol.GetInvitation()
		return cellAct("member-joined", "%s, %s, at %s%s", member.GetName(), roleOf(member.GetAgent()), member.GetAddress(), wordsIf(invitation != "", ", by invitation "+invitation))
	case *wire.Command_RemoveMember:
		gone := m.revokedSince(before)
		member := first(before.Members, func(member *wire.Member) bool { return gone[member.Id] })
		return cellAct("member-removed", "%s, ID %s", member.GetName(), member.GetId())
	case *wire.Command_RotateKeys:
		return cellAct("keys-rotation", "%s", strings.ToLower(op.RotateKeys.GetStep().String()))
	case *wire.Command_AdoptSecret:
		return cellAct("secret-adopted", "")
	case *wire.Command_Transfer:
		return cellAct("master-transferred", "to %s", op.Transfer.GetName())
	case *wire.Command_BackupSaved:
		return cellAct("backup-saved", "")
	case *wire.Command_RaiseVersion:
		return cellAct("version-raised", "to %d", m.version)
	case *wire.Command_RecordAct:
		return cellAct(op.RecordAct.GetAction(), "%s", op.RecordAct.GetDetail())
	}
	return history.Record{Action: strings.TrimPrefix(fmt.Sprintf("%T", c.Op), "*wire.Command_")}, false
}

func (m *Machine) revokedSince(before *wire.Roster) map[string]bool {
	return setOf(m.roster.Revoked[len(before.Revoked):])
}

// namesRevoked says whose credentials have gone, unless the command has named them all.
func (m *Machine) namesRevoked(before *wire.Roster, which *wire.Revoke) string {
	var names []string
	gone := m.revokedSince(before)
	for _, c := range before.Credentials {
		if gone[c.Id] && c.Name != which.GetName() {
			names = append(names, c.Name)
		}
	}
	return wordsIf(names != nil, ": "+strings.Join(names, ", "))
}

// isRoutine lists the commands that are no administrative acts. history.go records what some of them lead to.
func isRoutine(c *wire.Command) bool {
	switch c.Op.(type) {
	case *wire.Command_Edit, *wire.Command_Acquire, *wire.Command_Release, *wire.Command_SetNote, *wire.Command_Abandon,
		*wire.Command_CloseSession, *wire.Command_OpenSession, *wire.Command_EndSession, *wire.Command_Sweep,
		*wire.Command_Evict, *wire.Command_EndDelay, *wire.Command_Thaw, *wire.Command_SetCaching, *wire.Command_Elapse,
		*wire.Command_Absences, *wire.Command_RecordKeys, *wire.Command_Rebind, *wire.Command_Continue, *wire.Command_Checkpoint, *wire.Command_Verdict:
		return true
	}
	return false
}

// describeStep is describeAct for the steps of a transaction that change no file.
func describeStep(step *wire.Step) (act history.Record, known bool) {
	switch {
	case step.Kind == wire.Step_CLEAR_ACL:
		return history.Record{Action: "acl-cleared", Path: step.Path}, true
	case step.Kind == wire.Step_SET_QUOTA && step.QuotaBytes == 0:
		return history.Record{Action: "quota-cleared", Path: step.Path}, true
	case step.Kind == wire.Step_SET_QUOTA:
		return history.Record{Action: "quota-set", Path: step.Path, Detail: fmt.Sprintf("%d bytes", step.QuotaBytes)}, true
	case step.Kind != wire.Step_SET_ACL:
		return history.Record{Action: step.Kind.String(), Path: step.Path}, false
	}
	var lists []string
	for i, list := range []*wire.Principals{step.Acl.GetRead(), step.Acl.GetWrite(), step.Acl.GetAdmin()} {
		if list != nil {
			lists = append(lists, [...]string{"read=", "write=", "admin="}[i]+strings.Join(list.Names, ","))
		}
	}
	return history.Record{Action: "acl-set", Path: step.Path, Detail: strings.Join(lists, " ")}, true
}

func cellAct(action, format string, args ...any) (history.Record, bool) {
	return history.Record{Action: action, Detail: fmt.Sprintf(format, args...)}, true
}

func roleOf(agent bool) string {
	if agent {
		return "agent"
	}
	return "replica"
}

func wordsIf(condition bool, words string) string {
	if condition {
		return words
	}
	return ""
}

// runAndRecord applies a session's command, or the master's, and records it if it is an administrative act that succeeds.
func (m *Machine) runAndRecord(s *session, c *wire.Command) (result *wire.Result) {
	before, version := m.roster, m.version
	if s == theMaster {
		result = m.runForMaster(c)
	} else {
		result = m.runForSession(s, c)
	}
	if isRoutine(c) || result.Error != nil || !m.since(wire.CellVersion2) {
		return result
	}
	if c.GetEnrol() != nil && len(m.roster.Members) == len(before.Members) || c.GetAdoptSecret() != nil && m.roster.Secret == before.Secret ||
		c.GetRaiseVersion() != nil && m.version == version { // a repeat
		return result
	}
	if act := c.GetRecordAct(); act.GetBy() != nil {
		s = &session{sessionRecord: &sessionRecord{id: act.Session, info: act.By}}
	}
	if act, _ := m.describeAct(c, before); act.Path == "" {
		m.recordAndTell(history.CellActs, s, act)
	} else {
		m.recordAndTell(history.PathActs, s, act)
	}
	return result
}

func (m *Machine) recordStepAct(s *session, step *wire.Step) {
	act, _ := describeStep(step)
	m.recordAndTell(history.PathActs, s, act)
}

func (m *Machine) noteBackup() *wire.Result {
	m.past.lastBackupMs = m.unixMs
	return done
}

// RecordRestore notes in the history that the machine has been reincarnated, and how.
func (m *Machine) RecordRestore(at time.Time, detail string) {
	m.past.log.Add(history.CellActs, &history.Record{UnixMs: at.UnixMilli(), Action: "cell-restored", Detail: detail})
}
