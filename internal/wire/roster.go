package wire

import (
	"bytes"
	"cmp"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Member returns the member with an ID, or nil. The roster may be nil.
func (r *Roster) Member(id string) *Member {
	for _, m := range r.GetMembers() {
		if m.Id == id {
			return m
		}
	}
	return nil
}

// MemberNamed returns the member with a name, or nil. The roster may be nil.
func (r *Roster) MemberNamed(name string) *Member {
	for _, m := range r.GetMembers() {
		if m.Name == name {
			return m
		}
	}
	return nil
}

// HasRetired reports whether a rotation has replaced the secret with a replica key. The roster may be nil.
func (r *Roster) HasRetired(replicaKey []byte) bool {
	return slices.ContainsFunc(r.GetRetiredSecrets(), func(key []byte) bool { return bytes.Equal(key, replicaKey) })
}

// KeyFor returns the key that admits an agent, or else a replica. The secret may be nil.
func (s *Secret) KeyFor(agent bool) []byte {
	if agent {
		return s.GetAgentKey()
	}
	return s.GetReplicaKey()
}

// Current returns the authority that signs now. Before the first rotation that is nil, whose generation is 0.
func (k *Keys) Current() *Authority {
	if all := k.GetAuthorities(); len(all) > 0 {
		return all[len(all)-1]
	}
	return nil
}

// All returns every authority that members must have, oldest first.
func (k *Keys) All() []*Authority {
	if k.GetNext() == nil {
		return k.GetAuthorities()
	}
	return append(slices.Clip(k.Authorities), k.Next)
}

// HasKey reports whether a public key is one of the member's. The member may be nil.
func (m *Member) HasKey(key []byte) bool {
	return slices.ContainsFunc(m.GetKeys(), func(own []byte) bool { return bytes.Equal(own, key) })
}

// changesRosterSince2 is the part of Needs for members, invitations, credentials and keys.
func (c *Command) changesRosterSince2() bool {
	switch op := c.Op.(type) {
	case *Command_AdoptSecret, *Command_Absences, *Command_RecordKeys, *Command_Rebind, *Command_RotateKeys:
		return true
	case *Command_AddInvitation:
		return hasFieldAbove(5, op.AddInvitation)
	case *Command_AddCredential:
		return hasFieldAbove(6, op.AddCredential)
	case *Command_RevokeInvitation, *Command_RevokeCredential, *Command_RemoveMember:
		return hasFieldAbove(1, cmp.Or(c.GetRevokeInvitation(), c.GetRevokeCredential(), c.GetRemoveMember()))
	case *Command_Enrol:
		return hasFieldAbove(3, op.Enrol) || hasFieldAbove(4, op.Enrol.GetMember())
	}
	return false
}

// hasFieldAbove takes the number of a message's last field in version 1.
func hasFieldAbove(last protoreflect.FieldNumber, m protoreflect.ProtoMessage) (has bool) {
	m.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		has = field.Number() > last
		return !has
	})
	return has
}
