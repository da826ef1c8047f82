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
