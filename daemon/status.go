package daemon

import (
	"cmp"
	"context"
	"encoding/hex"
	"maps"
	"slices"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wire"
)

// maxStatusCalls also ends the loop of two members that each take the other for the master.
const maxStatusCalls = 4

// The roles in a status.
const (
	roleVoter   = "voter"
	roleStandby = "standby"
	roleAgent   = "agent"
)

// Status returns the master's view if it has a quorum now, and otherwise this replica's own.
func (r *replica) Status(ctx context.Context) *wire.Status {
	if !r.awaitStart(ctx, nil) {
		return r.newStatus(nil)
	}
	asking, cancel := context.WithTimeout(ctx, r.answersWithin())
	defer cancel()
	switch leader, _ := r.master.get(); {
	case leader.Member == r.self.ID:
		if r.confirmed(asking) {
			return r.view(true, nil)
		}
	case leader.Address != "":
		if status := r.askStatus(asking, leader.Member, leader.Address); status.GetQuorum() {
			return status
		}
	}
	return r.view(false, r.probeReplicas(ctx))
}

// view is this replica's knowledge. A master knows from Raft which replicas answer; others have probed.
func (r *replica) view(leading bool, answering map[string]bool) *wire.Status {
	roster, log, stats := r.roster(), r.node.Stats(), r.server.Stats()
	members := r.gossipedMembers(answering)
	if leading { // its roster is complete
		listed := map[string]*wire.MemberStatus{}
		for _, m := range roster.GetMembers() {
			listed[m.Id] = members[m.Id]
		}
		members = listed
	}
	for _, m := range roster.GetMembers() {
		members[m.Id] = cmp.Or(members[m.Id], memberStatus(m.Id, m.Name, m.Address, roleOf(m)))
	}
	voters, alive := 0, 0
	for _, s := range r.node.Servers() {
		m := members[s.ID]
		if m == nil {
			continue
		}
		if leading {
			m.Alive = time.Since(s.LastContact) <= r.answersWithin()
		}
		if leading && s.MatchIndex > 0 {
			m.LagEntries = new(log.CommitIndex - min(s.MatchIndex, log.CommitIndex))
		}
		if m.CatchingUp = s.Recovering; s.Voter {
			m.Role = roleVoter
			if voters++; m.Alive && !m.CatchingUp {
				alive++
			}
		}
	}
	status := r.newStatus(members)
	status.Term, status.Revoked, status.QuotaBytes, status.Frozen = log.Term, roster.GetRevoked(), uint64(r.settings.Quota), stats.Frozen
	status.Sessions, status.Nodes, status.Locks, status.StoredBytes = stats.Sessions, stats.Nodes, stats.Locks, stats.StoredBytes
	status.Version, status.SessionBytes = r.server.Version(), stats.SessionBytes
	if leading {
		status.Verification = r.verifier.Last()
		status.Quorum, status.Master, status.SpareFailures = true, r.self.Name, int32(max(0, alive-(voters/2+1)))
	}
	return status
}

// Status returns the master's view, or any replica's, and failing that what gossip says.
func (a *agent) Status(ctx context.Context) *wire.Status {
	var status *wire.Status
	if master, _ := a.master.get(); master.Address != "" {
		asking, cancel := context.WithTimeout(ctx, a.answersWithin())
		defer cancel()
		status = a.askStatus(asking, master.Member, master.Address)
	}
	if status == nil {
		status = a.statusWithoutMaster(ctx)
	}
	a.revoke(status.Revoked)
	return status
}

func (a *agent) statusWithoutMaster(ctx context.Context) *wire.Status {
	answering := a.probeReplicas(ctx)
	ctx, cancel := context.WithTimeout(ctx, 2*a.answersWithin())
	defer cancel()
	for _, replica := range a.otherReplicas() {
		if answering[replica.ID] {
			if status := a.askStatus(ctx, replica.ID, replica.Address); status != nil {
				return status
			}
		}
	}
	members := a.gossipedMembers(answering)
	for _, m := range members {
		if m.Role == roleStandby {
			m.Role = roleVoter // as most replicas are; only replicas know
		}
	}
	return a.newStatus(members)
}

// askStatus returns nil if there is no answer.
func (m *member) askStatus(ctx context.Context, id, address string) *wire.Status {
	select {
	case m.asking <- struct{}{}:
		defer func() { <-m.asking }()
	case <-ctx.Done():
		return nil
	}
	answer, _ := m.ask(ctx, id, address, &wire.Hello{Status: true})
	status := answer.GetStatus()
	if status != nil && status.Version == 0 {
		m.addVersions(status)
	}
	return status
}

// addVersions completes the status of a member of version 1, which knows nothing of versions.
func (m *member) addVersions(status *wire.Status) {
	known := m.gossipedMembers(nil)
	for _, other := range status.Members {
		other.Version = cmp.Or(other.Version, known[other.Id].GetVersion())
	}
}

// gossipedMembers takes gossip's word only for whether agents are alive. Replicas are given as standbys.
func (m *member) gossipedMembers(answering map[string]bool) map[string]*wire.MemberStatus {
	members := map[string]*wire.MemberStatus{}
	for _, other := range m.gossip.Members() {
		status := memberStatus(other.ID, other.Name, other.Address, other.Role)
		status.Alive = answering[other.ID] || other.ID == m.self.ID || other.Role == pki.RoleAgent && other.Alive
		status.Version = other.Version
		members[other.ID] = status
	}
	return members
}

func memberStatus(id, name, address string, role pki.Role) *wire.MemberStatus {
	if role == pki.RoleAgent {
		return &wire.MemberStatus{Id: id, Name: name, Address: address, Role: roleAgent}
	}
	return &wire.MemberStatus{Id: id, Name: name, Address: address, Role: roleStandby}
}

func (m *member) newStatus(members map[string]*wire.MemberStatus) *wire.Status {
	fingerprint := m.Fingerprint()
	return &wire.Status{
		CellId: m.self.Cell, AnsweredBy: m.self.Name, CaFingerprint: hex.EncodeToString(fingerprint[:]),
		Members: slices.SortedFunc(maps.Values(members), func(a, b *wire.MemberStatus) int { return cmp.Compare(a.Name, b.Name) }),
	}
}
