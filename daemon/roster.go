package daemon

import (
	"context"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/membership"
)

// partingDelay lets the reply to a revocation leave by a connection that the revocation closes.
// The sessions on it are expiring already, and new connections are refused at once.
const partingDelay = 200 * time.Millisecond

// revoke takes the cell's list of revoked credentials and removed members. That list only grows.
func (m *member) revoke(ids []string) {
	known := m.revoked.Load()
	if len(ids) <= len(*known) {
		return
	}
	revoked := make(map[string]bool, len(ids))
	for _, id := range ids {
		revoked[id] = true
	}
	for !m.revoked.CompareAndSwap(known, &revoked) {
		if known = m.revoked.Load(); len(ids) <= len(*known) {
			return
		}
	}
	for _, id := range ids {
		if !(*known)[id] {
			m.gossip.Forget(id)
		}
	}
	time.AfterFunc(partingDelay, func() {
		m.port.CloseRevoked()
		if revoked[m.self.ID] {
			m.failRemoved()
		}
	})
}

func (r *replica) roster() *wire.Roster {
	roster, _ := r.server.Roster()
	return roster
}

// takeRoster passes the roster on to the port and to gossip, and returns a channel that is closed at its next change.
func (r *replica) takeRoster() <-chan struct{} {
	roster, changed := r.server.Roster()
	r.revoke(roster.GetRevoked())
	for _, m := range roster.GetMembers() {
		if m.Agent {
			continue
		}
		r.names.Store(m.Id, m.Name)
		if _, known := r.gossip.Address(m.Id); !known {
			r.gossip.Hint(membership.Member{ID: m.Id, Name: m.Name, Role: pki.RoleReplica, Address: m.Address})
		}
	}
	return changed
}

// Prepare implements master.Host.
func (r *replica) Prepare(ctx context.Context, command *wire.Command) error {
	switch op := command.Op.(type) {
	case *wire.Command_AddCredential:
		return r.signCredential(op.AddCredential)
	case *wire.Command_RemoveMember:
		return r.reconciler.prepareRemoval(ctx, op.RemoveMember.GetName())
	}
	return nil
}

// signCredential gives a credential its ID, and its certificate followed by the authority's.
func (r *replica) signCredential(credential *wire.Credential) error {
	id := pki.Identity{ID: pki.NewID(), Name: credential.Name, Role: pki.RoleClient}
	if credential.Admin {
		id.Role = pki.RoleAdmin
	}
	certificate, err := r.authority.Sign(id, credential.PublicKey)
	if err != nil {
		return invalid("%v", err)
	}
	if addresses := r.Addresses(); len(credential.Addresses) == 0 && r.server.Version() >= wire.CellVersion2 {
		credential.Addresses = addresses[:min(len(addresses), wire.MaxCredentialAddresses)] // as the client writes into the file
	}
	credential.Id, credential.Certificate = id.ID, append(certificate, r.authority.Certificate()...)
	return nil
}

func findMember(roster *wire.Roster, id string) *wire.Member {
	for _, m := range roster.GetMembers() {
		if m.Id == id {
			return m
		}
	}
	return nil
}

func roleOf(m *wire.Member) pki.Role {
	if m.Agent {
		return pki.RoleAgent
	}
	return pki.RoleReplica
}
