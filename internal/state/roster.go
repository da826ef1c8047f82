package state

import (
	"slices"

	"google.golang.org/protobuf/proto"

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
	for _, id := range r.Revoked[len(m.roster.Revoked):] { // that list only grows
		m.revoked[id] = true
	}
	m.roster, m.usage.rosterBytes, m.effects.RosterChanged = r, 0, true
}

// draftRoster returns a copy of the roster to change, with its lists still shared.
func (m *Machine) draftRoster() *wire.Roster {
	r := m.roster
	return &wire.Roster{
		Members: r.Members, Credentials: r.Credentials, Invitations: r.Invitations, Revoked: r.Revoked, FormerReplicas: r.FormerReplicas,
		Secret: r.Secret, Forgotten: r.Forgotten, Keys: r.Keys, RetiredSecrets: r.RetiredSecrets,
	}
}

// with and without return a changed copy of a list that others may be reading.
func with[T any](list []T, items ...T) []T { return slices.Concat(list, items) }

func without[T any](list []T, drop func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), drop)
}

// changed returns a copy of a list in which one item has given way to a changed copy of it.
func changed[T proto.Message](list []T, item T, change func(T)) []T {
	list = slices.Clone(list)
	i := slices.IndexFunc(list, func(other T) bool { return any(other) == any(item) })
	list[i] = proto.CloneOf(item)
	change(list[i])
	return list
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
	case m.since(wire.CellVersion2) && len(m.roster.Revoked)+len(m.roster.Members)+len(m.roster.Credentials) >= wire.MaxIdentities:
		return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the cell has had its limit of %d members and credentials, revoked ones included; `chubby recover` starts it afresh with the same files", wire.MaxIdentities)
	}
	return nil
}

func (m *Machine) removeMember(by *session, seq uint64, nameOrID string) *wire.Result {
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
	if m.since(wire.CellVersion2) {
		noteExposure(r, member.Name)
	}
	m.admissions = without(m.admissions, func(a admission) bool { return a.member == member.Id })
	return m.revoke(by, seq, r, member.Id)
}

// retireName keeps a removed replica's name from agents. An access list may still name root@ash, and an
// agent, which is trusted less, could otherwise join as ash and be that principal.
func retireName(r *wire.Roster, member *wire.Member) {
	if !member.Agent && !slices.Contains(r.FormerReplicas, member.Name) {
		r.FormerReplicas = with(r.FormerReplicas, member.Name)
	}
}

// revoke installs a draft roster with further IDs revoked, and expires the sessions that used them.
func (m *Machine) revoke(by *session, seq uint64, r *wire.Roster, ids ...string) *wire.Result {
	r.Revoked = with(r.Revoked, ids...)
	countUnusedAuthorities(r)
	m.setRoster(r)
	return m.start(task{kind: taskExpireRevoked, session: by.id, seq: seq})
}

func (m *Machine) expireRevoked() (finished bool) {
	var ids []uint64
	for id, s := range m.sessionLog.Scan {
		if !s.expiring && m.revoked[s.info.Via] {
			ids = append(ids, id)
		}
	}
	for _, id := range ids {
		if !m.spend(sessionWork) {
			return false
		}
		m.startExpiry(m.sessions[id])
	}
	m.spend(len(m.sessions)) // for the search
	return true
}

// restartRoster leaves one member. The new cell has an authority of its own, which nobody from the
// old one can pass, so there is nobody to revoke. The secrets that were retired stay so: its hosts may still have one.
func (m *Machine) restartRoster(founder *wire.Member) {
	r := &wire.Roster{Members: []*wire.Member{founder}, FormerReplicas: m.roster.FormerReplicas, RetiredSecrets: m.roster.RetiredSecrets}
	for _, member := range m.roster.Members {
		retireName(r, member)
	}
	m.admissions, m.revoked, m.roster = nil, map[string]bool{}, &wire.Roster{}
	m.setRoster(r)
}

// publicRoster returns the credentials and invitations, without secret hashes, keys or certificates.
// The members and the revoked are in the status, and together with these might not fit a frame.
func (m *Machine) publicRoster() *wire.Roster {
	r := &wire.Roster{}
	for _, c := range m.roster.Credentials {
		r.Credentials = append(r.Credentials, publicCredential(c))
	}
	for _, i := range m.roster.Invitations {
		r.Invitations = append(r.Invitations, &wire.Invitation{Id: i.Id, Agent: i.Agent, ExpiresUnixMs: i.ExpiresUnixMs, TtlMs: i.TtlMs, Uses: i.Uses})
	}
	return r
}
