package discovery

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"chubby/daemon/consensus"
	"chubby/internal/pki"
	"chubby/internal/wait"
	"chubby/internal/wire"
	"chubby/membership"
)

// TrackerConfig is what a Tracker needs of its member.
type TrackerConfig struct {
	Address    string // this member's, as advertised
	Peers      *Peers
	Master     *MasterView
	Revoke     func(list []string)   // takes the roster's revocations
	NameMember func(id, name string) // takes each replica's name
	Keys       func() uint64         // wire.Redirect.Keys, which changes only with the roster
}

// Server is what a Tracker uses of the parts that serve clients.
type Server interface {
	Roster() (roster *wire.Roster, changed <-chan struct{})
	AnnounceAddresses()
}

// Tracker keeps a running replica's knowledge of the cell up to date. It puts together three sources:
// Raft knows who leads, the roster who belongs, and gossip where they are now.
type Tracker struct {
	config TrackerConfig
	self   string
	gossip *membership.Gossip

	// announcement is the master's view with the count of revocations added, for other members' locators.
	// The two are apart because this member's relay reconnects at each change of config.Master.
	announcement MasterView
	addresses    atomic.Pointer[[]string]
	versions     atomic.Pointer[map[string]uint32] // of the replicas, by ID
}

// NewTracker starts nothing.
func NewTracker(config TrackerConfig) *Tracker {
	t := &Tracker{config: config, self: config.Peers.config.Self, gossip: config.Peers.config.Gossip}
	t.addresses.Store(&[]string{config.Address})
	t.versions.Store(&map[string]uint32{})
	return t
}

// Announcement is what this replica tells those who ask for the master, as MasterView.Get returns it.
func (t *Tracker) Announcement() (*wire.Redirect, <-chan struct{}) { return t.announcement.Get() }

// Addresses lists those of the replicas, this one's first. It does not block.
func (t *Tracker) Addresses() []string { return *t.addresses.Load() }

// VersionOf is the newest cell version that a replica can run, as gossip last said. That may be out of
// date, so it is good for an error message and not for a decision.
func (t *Tracker) VersionOf(id string) uint32 { return (*t.versions.Load())[id] }

// Run follows the three sources until the node fails or ctx ends, and returns which.
func (t *Tracker) Run(ctx context.Context, node *consensus.Node, server Server) error {
	seen := map[string]membership.Member{}
	roster, rosterChanged := server.Roster()
	t.TakeRoster(roster)
	for {
		gossipChanged := t.gossip.ReplicasChanged()
		leader, leaderChanged := node.Leader()
		if t.takeGossip(node, seen) {
			server.AnnounceAddresses()
		}
		t.takeLeader(leader, node.Stats().Term)
		select {
		case <-gossipChanged:
		case <-leaderChanged:
		case <-rosterChanged:
			roster, rosterChanged = server.Roster()
			t.TakeRoster(roster)
		case <-node.Failed():
			return node.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// TakeRoster passes on the roster's revocations, and tells gossip of replicas that it has not heard of.
func (t *Tracker) TakeRoster(roster *wire.Roster) {
	t.config.Revoke(roster.GetRevoked())
	for _, m := range roster.GetMembers() {
		if m.Agent {
			continue
		}
		t.config.NameMember(m.Id, m.Name)
		if _, known := t.gossip.Address(m.Id); !known {
			t.gossip.Hint(membership.Member{ID: m.Id, Name: m.Name, Role: pki.RoleReplica, Address: m.Address})
		}
	}
}

// takeGossip updates seen, and has Raft try at once the replicas that are back or have moved.
func (t *Tracker) takeGossip(node *consensus.Node, seen map[string]membership.Member) (addressesChanged bool) {
	addresses, versions := []string{t.config.Address}, map[string]uint32{t.self: wire.NewestCellVersion}
	for _, other := range t.config.Peers.OtherReplicas() {
		addresses, versions[other.ID] = append(addresses, other.Address), other.Version
		if seen[other.ID] != other {
			seen[other.ID] = other
			t.config.NameMember(other.ID, other.Name)
			node.Wake(other.ID)
		}
	}
	t.versions.Store(&versions)
	return !slices.Equal(*t.addresses.Swap(&addresses), addresses)
}

func (t *Tracker) takeLeader(id string, term uint64) {
	address, _ := t.gossip.Address(id)
	t.config.Master.set(&wire.Redirect{Member: id, Address: address, Term: term})
	t.announcement.set(&wire.Redirect{
		Member: id, Address: address, Term: term, Revocations: t.config.Peers.config.Revoked.Count(), NewestVersion: wire.NewestCellVersion,
		Keys: t.config.Keys(),
	})
}

// CheckStillMember probes the other replicas whenever no master is heard from, until ctx ends.
//
// A replica that was removed while it was down never gets that entry, since no master speaks to it any more.
// It finds out when another replica refuses its probe, which calls Config.Removed.
func (t *Tracker) CheckStillMember(ctx context.Context, node *consensus.Node) {
	for timeout := t.config.Peers.config.AnswerTimeout; wait.Sleep(ctx, timeout); {
		if leader, _ := node.Leader(); leader == "" || leader != t.self && time.Since(node.Stats().LastContact) > timeout {
			t.config.Peers.Probe(ctx)
		}
	}
}
