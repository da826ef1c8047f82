package wire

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

// KeyFor returns the key that admits an agent, or else a replica. The secret may be nil.
func (s *Secret) KeyFor(agent bool) []byte {
	if agent {
		return s.GetAgentKey()
	}
	return s.GetReplicaKey()
}

// changesRosterSince2 is the part of Needs for members, invitations and credentials.
func (c *Command) changesRosterSince2() bool {
	switch op := c.Op.(type) {
	case *Command_AdoptSecret, *Command_Absences:
		return true
	case *Command_AddInvitation:
		return op.AddInvitation.GetUses() > 0
	case *Command_Enrol:
		m := op.Enrol.GetMember()
		return len(op.Enrol.GetSecretKey()) > 0 || m.GetBySecret() || m.GetAbsentSinceUnixMs() != 0
	}
	return false
}
