package observe

import (
	"cmp"
	"context"
	"encoding/hex"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"chubby/daemon/consensus"
	"chubby/daemon/discovery"
	"chubby/daemon/master"
	"chubby/daemon/verify"
	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/membership"
)

// maxStatusCalls bounds the requests for the status that a member has passed on at once. Two members that each
// take the other for the master would otherwise pass one request back and forth without end.
const maxStatusCalls = 4

// The roles in a status.
const (
	roleVoter   = "voter"
	roleStandby = "standby"
	roleAgent   = "agent"
)

// ReporterConfig is what a Reporter needs of its member.
type ReporterConfig struct {
	Credentials   func() *pki.Credentials
	Gossip        *membership.Gossip
	Peers         *discovery.Peers
	Master        *discovery.MasterView
	AnswerTimeout time.Duration
	Expect        uint32 // the setting
}

// Replica is the parts that only a replica has to report on.
type Replica struct {
	Node        *consensus.Node
	Server      *master.Server
	Verifier    *verify.Verifier
	Instruments *Instruments
	// Confirm runs a quorum round, and reports whether this member is the master.
	Confirm func(context.Context) bool
}

// Reporter answers `chubby status`, quickly, with or without a quorum. It is safe for concurrent use.
type Reporter struct {
	config ReporterConfig
	self   pki.Identity
	asking *semaphore.Weighted
}

// NewReporter starts nothing.
func NewReporter(config ReporterConfig) *Reporter {
	return &Reporter{config: config, self: config.Credentials().Identity, asking: semaphore.NewWeighted(maxStatusCalls)}
}

// EmptyStatus says only who this member is. It is for a replica that has not read its data yet.
func (r *Reporter) EmptyStatus() *wire.Status { return r.newStatus(nil) }

// ReplicaStatus returns the master's view if it has a quorum now, and otherwise this replica's own.
func (r *Reporter) ReplicaStatus(ctx context.Context, replica *Replica) *wire.Status {
	asking, cancel := context.WithTimeout(ctx, r.config.AnswerTimeout)
	defer cancel()
	switch leader, _ := r.config.Master.Get(); {
	case leader.Member == r.self.ID:
		if replica.Confirm(asking) {
			return r.ownView(replica, true, nil)
		}
	case leader.Address != "":
		if status := r.askStatus(asking, leader.Member, leader.Address); status.GetQuorum() {
			return status
		}
	}
	return r.ownView(replica, false, r.config.Peers.Probe(ctx))
}

// ownView is what this replica knows. A master knows from Raft which replicas answer. Any other must have
// probed them, and passes the result as answering.
func (r *Reporter) ownView(replica *Replica, leading bool, answering map[string]bool) *wire.Status {
	roster, _ := replica.Server.Roster()
	log, stats := replica.Node.Stats(), replica.Server.Stats()
	members := r.gossipedMembers(answering)
	if leading { // the master's roster is up to date, so a member that only gossip knows has been removed
		listed := map[string]*wire.MemberStatus{}
		for _, m := range roster.GetMembers() {
			listed[m.Id] = members[m.Id]
		}
		members = listed
	}
	for _, m := range roster.GetMembers() {
		members[m.Id] = cmp.Or(members[m.Id], memberStatus(m.Id, m.Name, m.Address, pki.MemberRole(m.Agent)))
	}
	voters, alive := 0, 0
	for _, s := range replica.Node.Servers() {
		m := members[s.ID]
		if m == nil {
			continue
		}
		if leading {
			m.Alive = !s.Unreachable && time.Since(s.LastContact) <= r.config.AnswerTimeout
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
	status.Term, status.Revoked, status.QuotaBytes, status.Frozen = log.Term, roster.GetRevoked(), replica.Server.Quota(), stats.Frozen
	status.Sessions, status.Nodes, status.Locks, status.StoredBytes = stats.Sessions, stats.Nodes, stats.Locks, stats.StoredBytes
	status.Version, status.SessionBytes = replica.Server.Version(), stats.SessionBytes
	status.LastBackupUnixMs = replica.Server.Figures().LastBackupUnixMs
	if leading {
		status.Verification, status.ExpectedReplicas = replica.Verifier.Last(), r.config.Expect
		status.Quorum, status.Master, status.SpareFailures = true, r.self.Name, int32(max(0, alive-(voters/2+1)))
	}
	return status
}

// AgentStatus returns the master's view, or any replica's, and failing that what gossip says.
func (r *Reporter) AgentStatus(ctx context.Context) *wire.Status {
	var status *wire.Status
	if master, _ := r.config.Master.Get(); master.Address != "" {
		asking, cancel := context.WithTimeout(ctx, r.config.AnswerTimeout)
		defer cancel()
		status = r.askStatus(asking, master.Member, master.Address)
	}
	if status == nil {
		status = r.statusWithoutMaster(ctx)
	}
	return status
}

func (r *Reporter) statusWithoutMaster(ctx context.Context) *wire.Status {
	answering := r.config.Peers.Probe(ctx)
	ctx, cancel := context.WithTimeout(ctx, 2*r.config.AnswerTimeout)
	defer cancel()
	for _, replica := range r.config.Peers.OtherReplicas() {
		if answering[replica.ID] {
			if status := r.askStatus(ctx, replica.ID, replica.Address); status != nil {
				return status
			}
		}
	}
	members := r.gossipedMembers(answering)
	for _, m := range members {
		if m.Role == roleStandby {
			m.Role = roleVoter // a guess: gossip does not say who votes, and most replicas do
		}
	}
	return r.newStatus(members)
}

// askStatus returns nil if there is no answer.
func (r *Reporter) askStatus(ctx context.Context, id, address string) *wire.Status {
	if r.asking.Acquire(ctx, 1) != nil {
		return nil
	}
	defer r.asking.Release(1)
	answer, _ := r.config.Peers.Ask(ctx, id, address, &wire.Hello{Status: true})
	status := answer.GetStatus()
	if status != nil && status.Version == 0 {
		r.addVersions(status)
	}
	return status
}

// addVersions completes the status of a member of version 1, which knows nothing of versions.
func (r *Reporter) addVersions(status *wire.Status) {
	known := r.gossipedMembers(nil)
	for _, other := range status.Members {
		other.Version = cmp.Or(other.Version, known[other.Id].GetVersion())
	}
}

// gossipedMembers lists the members that gossip knows, with every replica as a standby. Gossip takes seconds
// to notice a death, so a replica counts as alive only if it is among those answering.
func (r *Reporter) gossipedMembers(answering map[string]bool) map[string]*wire.MemberStatus {
	members := map[string]*wire.MemberStatus{}
	for _, other := range r.config.Gossip.Members() {
		status := memberStatus(other.ID, other.Name, other.Address, other.Role)
		status.Alive = answering[other.ID] || other.ID == r.self.ID || other.Role == pki.RoleAgent && other.Alive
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

func (r *Reporter) newStatus(members map[string]*wire.MemberStatus) *wire.Status {
	fingerprint := r.config.Credentials().Fingerprint()
	return &wire.Status{
		CellId: r.self.Cell, AnsweredBy: r.self.Name, CaFingerprint: hex.EncodeToString(fingerprint[:]),
		Members: slices.SortedFunc(maps.Values(members), func(a, b *wire.MemberStatus) int { return cmp.Compare(a.Name, b.Name) }),
	}
}
