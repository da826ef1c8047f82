package state

import (
	"slices"

	"chubby/internal/pki"
	"chubby/internal/wire"
)

// Bounds on the roster's fields, far above what a member makes.
const (
	maxIDBytes          = 64
	maxAddressBytes     = 512
	maxCertificateBytes = 8 << 10
)

// Roster returns who belongs to the cell, secret hashes included. A change makes a new one.
func (m *Machine) Roster() *wire.Roster { return m.roster }

func (m *Machine) setRoster(r *wire.Roster) {
	if len(r.Revoked) != len(m.revoked) {
		m.revoked = make(map[string]bool, len(r.Revoked))
		for _, id := range r.Revoked {
			m.revoked[id] = true
		}
	}
	m.roster, m.effects.RosterChanged = r, true
}

// draftRoster returns a copy of the roster to change, with its lists still shared.
func (m *Machine) draftRoster() *wire.Roster {
	r := m.roster
	return &wire.Roster{Members: r.Members, Credentials: r.Credentials, Invitations: r.Invitations, Revoked: r.Revoked, FormerReplicas: r.FormerReplicas}
}

// with and without return a changed copy of a list that others may be reading.
func with[T any](list []T, items ...T) []T { return slices.Concat(list, items) }

func without[T any](list []T, drop func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), drop)
}

// first returns the first match in a list, or nil.
func first[T any](list []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i]
	}
	return nil
}

// checkIdentity checks the ID and name of a new member or credential.
func (m *Machine) checkIdentity(id, name string) *wire.Error {
	if err := pki.ValidName(name); err != nil {
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "%v", err)
	}
	switch {
	case id == "" || len(id) > maxIDBytes:
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "%q needs an ID of 1 to %d bytes", name, maxIDBytes)
	case m.revoked[id]:
		return wire.Errorf(wire.Code_PERMISSION_DENIED, "the ID %q was revoked and cannot be used again; to join, get a new invitation", id)
	case slices.ContainsFunc(m.roster.Members, func(o *wire.Member) bool { return o.Id == id }),
		slices.ContainsFunc(m.roster.Credentials, func(o *wire.Credential) bool { return o.Id == id }):
		return wire.Errorf(wire.Code_ALREADY_EXISTS, "the ID %q is in use already", id)
	}
	return nil
}

func (m *Machine) addCredential(c *wire.Credential) *wire.Result {
	if err := m.checkIdentity(c.GetId(), c.GetName()); err != nil {
		return &wire.Result{Error: err}
	}
	switch {
	case len(c.PublicKey) > maxCertificateBytes || len(c.Certificate) > maxCertificateBytes:
		return failure(wire.Code_LIMIT_EXCEEDED, "the key or certificate for %q is past the limit of %d bytes; use a smaller key", c.Name, maxCertificateBytes)
	case len(m.roster.Credentials) >= wire.MaxCredentials:
		return failure(wire.Code_LIMIT_EXCEEDED, "the cell has its limit of %d credentials; revoke some first", wire.MaxCredentials)
	}
	r := m.draftRoster()
	r.Credentials = with(r.Credentials, &wire.Credential{
		Id: c.Id, Name: c.Name, Admin: c.Admin, PublicKey: c.PublicKey, Certificate: c.Certificate, IssuedUnixMs: m.unixMs,
	})
	m.setRoster(r)
	return &wire.Result{Certificate: c.Certificate}
}

func (m *Machine) revokeCredentials(name string) *wire.Result {
	var ids []string
	r := m.draftRoster()
	r.Credentials = without(r.Credentials, func(c *wire.Credential) bool {
		if c.Name == name {
			ids = append(ids, c.Id)
		}
		return c.Name == name
	})
	if len(ids) == 0 {
		return failure(wire.Code_NOT_FOUND, "there are no credentials named %.300q; see chubby credentials list", name)
	}
	m.revoke(r, ids...)
	return done
}

func (m *Machine) removeMember(nameOrID string) *wire.Result {
	r := m.draftRoster()
	member := first(r.Members, func(o *wire.Member) bool { return o.Id == nameOrID })
	if member == nil {
		member = first(r.Members, func(o *wire.Member) bool { return o.Name == nameOrID })
	}
	if member == nil {
		return failure(wire.Code_NOT_FOUND, "there is no member %.300q; see chubby members", nameOrID)
	}
	r.Members = without(r.Members, func(o *wire.Member) bool { return o == member })
	if !member.Agent && !slices.ContainsFunc(r.Members, func(o *wire.Member) bool { return !o.Agent }) {
		return failure(wire.Code_INVALID_ARGUMENT, "%q is the cell's last replica and cannot be removed; add another first", member.Name)
	}
	retireName(r, member)
	m.admissions = without(m.admissions, func(a admission) bool { return a.member == member.Id })
	m.revoke(r, member.Id)
	return done
}

// retireName keeps a replica's name from agents, since access lists may still trust it.
func retireName(r *wire.Roster, member *wire.Member) {
	if !member.Agent && !slices.Contains(r.FormerReplicas, member.Name) {
		r.FormerReplicas = with(r.FormerReplicas, member.Name)
	}
}

// revoke installs a draft roster with further IDs revoked, and dooms the sessions that used them.
func (m *Machine) revoke(r *wire.Roster, ids ...string) {
	r.Revoked = with(r.Revoked, ids...)
	m.setRoster(r)
	for _, id := range m.sessionLog.Keys() {
		if s := m.sessions[id]; m.revoked[s.info.Via] {
			m.doom(s)
		}
	}
}

// restartRoster leaves one member, and revokes everyone else.
func (m *Machine) restartRoster(founder *wire.Member) {
	r := &wire.Roster{Members: []*wire.Member{founder}, FormerReplicas: m.roster.FormerReplicas}
	ids := slices.Clone(m.roster.Revoked)
	for _, member := range m.roster.Members {
		ids = append(ids, member.Id)
		retireName(r, member)
	}
	for _, c := range m.roster.Credentials {
		ids = append(ids, c.Id)
	}
	r.Revoked = without(ids, func(id string) bool { return id == founder.GetId() })
	m.admissions, m.revoked = nil, nil
	m.setRoster(r)
}

// publicRoster returns the roster without secret hashes, keys or certificates.
func (m *Machine) publicRoster() *wire.Roster {
	r := m.draftRoster()
	r.Credentials, r.Invitations = nil, nil
	for _, c := range m.roster.Credentials {
		r.Credentials = append(r.Credentials, &wire.Credential{Id: c.Id, Name: c.Name, Admin: c.Admin, IssuedUnixMs: c.IssuedUnixMs})
	}
	for _, i := range m.roster.Invitations {
		r.Invitations = append(r.Invitations, &wire.Invitation{Id: i.Id, Agent: i.Agent, ExpiresUnixMs: i.ExpiresUnixMs, TtlMs: i.TtlMs})
	}
	return r
}
