package state

import (
	"crypto/sha256"
	"crypto/subtle"
	"math"
	"slices"

	"chubby/internal/wire"
)

const maxTTLMs = math.MaxInt64 / 1_000_000 // the longest time.Duration

// admission remembers the invitation that a member joined by, so that it can repeat an enrolment
// whose answer it missed. That too ends when the invitation expires or is revoked.
type admission struct {
	member     string
	invitation *wire.Invitation
}

func (m *Machine) lapsed(i *wire.Invitation) bool { return m.unixMs >= i.ExpiresUnixMs }

func (m *Machine) addInvitation(by *session, i *wire.Invitation) *wire.Result {
	r := m.draftRoster()
	r.Invitations = without(r.Invitations, m.lapsed)
	switch {
	case i.GetId() == "" || len(i.Id) > maxIDBytes || len(i.SecretHash) != sha256.Size:
		return failure(wire.Code_INVALID_ARGUMENT, "an invitation needs an ID of 1 to %d bytes and the SHA-256 of its secret", maxIDBytes)
	case i.TtlMs == 0 || i.TtlMs > maxTTLMs:
		return failure(wire.Code_INVALID_ARGUMENT, "an invitation needs a time to live, such as 1h")
	case slices.ContainsFunc(r.Invitations, func(o *wire.Invitation) bool { return o.Id == i.Id }):
		return failure(wire.Code_ALREADY_EXISTS, "there is an invitation %q already", i.Id)
	case len(r.Invitations) >= wire.MaxInvitations:
		return failure(wire.Code_LIMIT_EXCEEDED, "the cell has its limit of %d open invitations; revoke some first", wire.MaxInvitations)
	}
	r.Invitations = with(r.Invitations, &wire.Invitation{
		Id: i.Id, SecretHash: i.SecretHash, Agent: i.Agent, TtlMs: i.TtlMs, ExpiresUnixMs: m.unixMs + int64(i.TtlMs), Uses: i.Uses,
		Issuers: m.issuersOf(by),
	})
	m.setRoster(r)
	return done
}

func (m *Machine) revokeInvitation(id string) *wire.Result {
	r := m.draftRoster()
	r.Invitations = without(r.Invitations, func(i *wire.Invitation) bool { return i.Id == id })
	admissions := without(m.admissions, func(a admission) bool { return a.invitation.Id == id })
	if len(r.Invitations) == len(m.roster.Invitations) && len(admissions) == len(m.admissions) {
		return failure(wire.Code_NOT_FOUND, "there is no invitation %.80q; see chubby invite list", id)
	}
	m.admissions = admissions
	m.setRoster(r)
	return done
}

func (m *Machine) enrol(e *wire.Enrol) *wire.Result {
	if e.GetMember() == nil {
		return failure(wire.Code_INVALID_ARGUMENT, "an enrolment needs a member")
	}
	if len(e.SecretKey) > 0 {
		return m.enrolBySecret(e)
	}
	if m.enrolledAlready(e) {
		return m.enrolAgain(e)
	}
	invitation := first(m.roster.Invitations, func(i *wire.Invitation) bool { return presents(e, i) })
	if err := m.checkEnrolment(invitation, e.Member); err != nil {
		return &wire.Result{Error: err}
	}
	r := m.draftRoster()
	r.Members = with(r.Members, m.enrolled(e))
	switch {
	case invitation.Uses > 1:
		r.Invitations = changed(r.Invitations, invitation, func(i *wire.Invitation) { i.Uses-- })
	case invitation.Uses == 1 || !invitation.Agent:
		r.Invitations = without(r.Invitations, func(i *wire.Invitation) bool { return i == invitation })
	}
	m.admissions = with(m.admissions, admission{member: e.Member.Id, invitation: invitation})
	m.setRoster(r)
	return done
}

func presents(e *wire.Enrol, i *wire.Invitation) bool {
	return i.Id == e.Invitation && subtle.ConstantTimeCompare(i.SecretHash, e.SecretHash) == 1
}

func (m *Machine) enrolledAlready(e *wire.Enrol) bool {
	return slices.ContainsFunc(m.admissions, func(a admission) bool {
		return a.member == e.Member.Id && presents(e, a.invitation) && !m.lapsed(a.invitation)
	}) && slices.ContainsFunc(m.roster.Members, func(o *wire.Member) bool {
		return o.Id == e.Member.Id && o.Name == e.Member.Name && o.Agent == e.Member.Agent
	})
}

func (m *Machine) checkEnrolment(invitation *wire.Invitation, member *wire.Member) *wire.Error {
	switch {
	case invitation == nil:
		return wire.Errorf(wire.Code_PERMISSION_DENIED, "the invitation is not valid: it was used, was revoked or has expired; get a new one with chubby invite")
	case m.lapsed(invitation):
		return wire.Errorf(wire.Code_PERMISSION_DENIED, "the invitation has expired; get a new one with chubby invite")
	case invitation.Agent != member.Agent:
		return wire.Errorf(wire.Code_PERMISSION_DENIED, "the invitation is for another role; get the right one with chubby invite")
	}
	return m.checkNewMember(member)
}

func (m *Machine) checkNewMember(member *wire.Member) *wire.Error {
	if err := m.checkIdentity(member.Id, member.Name); err != nil {
		return err
	}
	switch {
	case len(member.Address) > maxAddressBytes:
		return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the address of %q is past the limit of %d bytes", member.Name, maxAddressBytes)
	case slices.ContainsFunc(m.roster.Members, func(o *wire.Member) bool { return o.Name == member.Name }):
		return wire.Errorf(wire.Code_ALREADY_EXISTS, "the cell has a member named %q; choose another --name, or remove that one with chubby members remove", member.Name)
	case member.Agent && slices.Contains(m.roster.FormerReplicas, member.Name):
		return wire.Errorf(wire.Code_ALREADY_EXISTS, "%q was a replica's name, which an agent cannot take; choose another --name", member.Name)
	case len(m.roster.Members) >= wire.MaxMembers:
		return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the cell has its limit of %d members; remove some first", wire.MaxMembers)
	}
	return nil
}
