package state

import (
	"google.golang.org/protobuf/proto"

	"chubby/internal/wire"
)

// Version returns the cell's version, by whose rules the next entry will apply.
func (m *Machine) Version() uint32 { return m.version }

// since reports whether the rules of a version are in force.
func (m *Machine) since(version uint32) bool { return m.version >= version }

// Prepare does ahead of Apply the one piece of work that grows with the tree and cannot be split: turning the nodes'
// lists into rules. Whoever applies entries may call it with the next, while other goroutines query the machine or
// take snapshots. It changes no result.
func (m *Machine) Prepare(b *wire.Batch) {
	if !m.since(wire.CellVersion2) && len(b.Commands) == 1 && b.Commands[0].GetRaiseVersion() != nil { // Load leaves that command alone
		m.prepared = rulesOfTree(m.root)
	}
}

func (m *Machine) raiseVersion(version uint32) {
	if version <= m.version || version > wire.NewestCellVersion {
		return
	}
	if !m.since(wire.CellVersion2) {
		m.guessCredentialAddresses()
	}
	m.setVersion(version)
	m.effects.VersionRaised = true
}

// setVersion converts the tree to a version that is no lower.
func (m *Machine) setVersion(version uint32) {
	if !m.since(wire.CellVersion2) {
		if m.prepared == nil {
			m.prepared = rulesOfTree(m.root)
		}
		m.installRules(m.prepared)
		m.prepared = nil
	}
	m.version = version
	m.reviseAll()
}

// guessCredentialAddresses fills in what version 1 did not record. A credentials file names the
// replicas of the day when it was issued, and today's are the best guess at those.
func (m *Machine) guessCredentialAddresses() {
	var addresses []string
	for _, member := range m.roster.Members {
		if !member.Agent && len(addresses) < wire.MaxCredentialAddresses {
			addresses = append(addresses, member.Address)
		}
	}
	r := m.draftRoster()
	r.Credentials = nil
	for _, c := range m.roster.Credentials {
		c = proto.CloneOf(c)
		c.Addresses = addresses
		r.Credentials = append(r.Credentials, c)
	}
	m.setRoster(r)
}
