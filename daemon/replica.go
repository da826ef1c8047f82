package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"chubby/daemon/consensus"
	"chubby/daemon/master"
	"chubby/daemon/port"
	"chubby/daemon/relay"
	"chubby/daemon/verify"
	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/membership"
)

// replica is a member that stores the tree. It is the master.Host of its server.
type replica struct {
	*member
	node       *consensus.Node
	server     *master.Server
	started    chan struct{} // closed once node and server are there
	reconciler reconciler
	term       atomic.Pointer[consensus.Term] // the latest that this member has led
	verifier   *verify.Verifier
	addresses  atomic.Pointer[[]string]
	versions   atomic.Pointer[map[string]uint32] // of the replicas by ID, as gossip has them
	announced  masterView                        // changes also with each revocation, which is no reason to reconnect
}

// startReplica relays its host's programs as an agent would while it reads its data, so that a
// restart pauses them briefly however much that is.
func startReplica(m *member, socket string) (*replica, error) {
	closeStore := func() error { return nil }
	m.undo = append(m.undo, func() error { return closeStore() }) // last, as a hung disk must not keep the port open
	if err := m.startNetwork(); err != nil {
		return nil, err
	}
	r := &replica{member: m, started: make(chan struct{})}
	stopLocating := newLocator(m).start()
	defer stopLocating()
	stopRelay, err := m.startRelay(socket, r)
	if err != nil {
		return nil, err
	}
	store, err := m.openStore(m.dir)
	if err != nil {
		return nil, err
	}
	closeStore = store.Close
	if err := r.startRaft(store); err != nil {
		return nil, err
	}
	stopLocating()
	r.serve()
	m.onStop(stopRelay)
	m.onStop(r.server.Retire) // first, while this host's programs are still connected
	return r, nil
}

func (r *replica) startRaft(store consensus.Store) (err error) {
	m := r.member
	r.reconciler.replica, r.reconciler.leaving = r, map[string]time.Time{}
	r.addresses.Store(&[]string{m.address})
	r.versions.Store(&map[string]uint32{})
	r.verifier = r.newVerifier()
	r.server = master.New(master.Config{
		Cell: m.self.Cell, ID: m.self.ID, QuotaBytes: uint64(m.settings.Quota),
		Logger: m.log, Host: r, LastBacklog: m.port.LastBacklog, VersionOf: r.versionOf, Verifier: r.verifier,
	})
	m.onStop(r.server.Close)
	r.node, err = consensus.Start(consensus.Config{
		ID: m.self.ID, Store: store, Network: raftNetwork{m, m.port.Listener(pki.ServiceRaft)}, Machine: r.server, Logger: m.log,
		FailoverTimeout: m.failoverTimeout(), SnapshotBytes: uint64(m.settings.SnapshotAfter),
	})
	if err == nil {
		m.undo = append(m.undo, r.node.Stop)
	}
	return err
}

func (r *replica) serve() {
	m := r.member
	r.takeRoster()        // before anyone is served
	m.port.CloseRevoked() // those who connected while the roster was unknown
	m.tasks.Go(r.observe)
	m.tasks.Go(r.lead)
	m.tasks.Go(r.checkStillMember)
	m.tasks.Go(r.markFolderVersion)
	m.accept(pki.ServiceClient, func(conn net.Conn, peer pki.Identity) {
		r.server.Serve(conn, master.Origin{ID: peer.ID, Name: peer.Name, Admin: peer.Role == pki.RoleAdmin})
	})
	m.accept(pki.ServiceRelay, func(conn net.Conn, peer pki.Identity) { r.server.Serve(conn, relayOrigin(peer)) })
	m.accept(pki.ServiceEnrol, r.serveEnrolment)
	close(r.started)
}

// awaitStart reports whether the replica has read its data before ctx ended or stop was closed.
func (r *replica) awaitStart(ctx context.Context, stop <-chan struct{}) bool {
	select {
	case <-stop:
		return false
	case <-r.started:
		return true
	case <-ctx.Done():
		return false
	}
}

func relayOrigin(peer pki.Identity) master.Origin {
	return master.Origin{ID: peer.ID, Name: peer.Name, Member: true, Replica: peer.Role == pki.RoleReplica}
}

// observe keeps what is derived from Raft, the roster and gossip up to date.
func (r *replica) observe() {
	seen := map[string]membership.Member{}
	for rosterChanged := r.takeRoster(); ; {
		gossipChanged := r.gossip.Changed()
		leader, leaderChanged := r.node.Leader()
		r.takeGossip(seen)
		r.takeLeader(leader)
		select {
		case <-gossipChanged:
		case <-leaderChanged:
		case <-rosterChanged:
			rosterChanged = r.takeRoster()
		case <-r.node.Failed():
			r.fail(fmt.Errorf("this replica cannot go on: %w", r.node.Err()))
			return
		case <-r.ctx.Done():
			return
		}
	}
}

// takeGossip updates seen, and has Raft try at once those who are back or have moved.
func (r *replica) takeGossip(seen map[string]membership.Member) {
	addresses, versions := []string{r.address}, map[string]uint32{r.self.ID: wire.NewestCellVersion}
	for _, other := range r.otherReplicas() {
		addresses, versions[other.ID] = append(addresses, other.Address), other.Version
		if seen[other.ID] != other {
			seen[other.ID] = other
			r.names.Store(other.ID, other.Name)
			r.node.Wake(other.ID)
		}
	}
	r.versions.Store(&versions)
	if old := r.addresses.Swap(&addresses); !slices.Equal(*old, addresses) {
		r.server.AnnounceAddresses()
	}
}

func (r *replica) takeLeader(id string) {
	address, _ := r.gossip.Address(id)
	term := r.node.Stats().Term
	r.master.set(&wire.Redirect{Member: id, Address: address, Term: term})
	r.announced.set(&wire.Redirect{Member: id, Address: address, Term: term, Revocations: uint64(len(*r.revoked.Load())), NewestVersion: wire.NewestCellVersion})
}

// lead serves each of this member's spells as the master.
func (r *replica) lead() {
	for {
		select {
		case term := <-r.node.Terms():
			r.term.Store(term)
			ctx, cancel := context.WithCancel(r.ctx)
			r.tasks.Go(func() { r.reconciler.run(ctx) })
			r.tasks.Go(func() { r.raiseVersion(ctx) })
			r.tasks.Go(func() {
				r.verifier.Run(ctx, time.Duration(r.settings.VerifyEvery), func() bool { return r.server.Version() >= wire.CellVersion2 })
			})
			r.server.Lead(term)
			cancel()
		case <-r.ctx.Done():
			return
		}
	}
}

// confirmed reports whether this member is the master, by a quorum's word given after the call began.
func (r *replica) confirmed(ctx context.Context) bool {
	term := r.term.Load()
	if term == nil {
		return false
	}
	answer := make(chan error, 1)
	go func() { answer <- term.Confirm() }() // ends with the term at the latest
	select {
	case err := <-answer:
		return err == nil
	case <-ctx.Done():
		return false
	}
}

// checkStillMember calls on the others while no master is heard from: none speaks to a removed member.
func (r *replica) checkStillMember() {
	for sleep(r.ctx, r.answersWithin()) {
		if leader, _ := r.node.Leader(); leader == "" || leader != r.self.ID && time.Since(r.node.Stats().LastContact) > r.answersWithin() {
			r.probeReplicas(r.ctx)
		}
	}
}

// Master implements master.Host.
func (r *replica) Master() (*wire.Redirect, <-chan struct{}) { return r.announced.get() }

// Addresses implements master.Host.
func (r *replica) Addresses() []string { return *r.addresses.Load() }

// Route implements relay.Upstream.
func (r *replica) Route(ctx context.Context) (relay.Route, error) {
	leader, changed, err := r.awaitMaster(ctx)
	if err != nil {
		return relay.Route{}, err
	}
	if leader.Member != r.self.ID {
		return r.routeTo(ctx, leader, changed)
	}
	if !r.awaitStart(ctx, changed) { // others may still name this member from before its restart
		return relay.Route{Changed: changed}, errors.New("this member is not the master")
	}
	near, far := net.Pipe()
	origin := relayOrigin(r.self)
	go r.server.Serve(far, origin)
	adopt := func(link *wire.Link, hello *wire.Hello) { r.server.ServeLocal(link, hello, origin) }
	return relay.Route{Conn: near, Changed: changed, Adopt: adopt}, nil
}

// raftNetwork finds members by gossip, and knows them by their certificates.
type raftNetwork struct {
	member   *member
	listener *port.Listener
}

func (n raftNetwork) Dial(ctx context.Context, id string) (net.Conn, error) {
	address, known := n.member.gossip.Address(id)
	if !known {
		return nil, fmt.Errorf("the address of member %s is not known yet", id)
	}
	return n.member.port.Dial(ctx, address, pki.ServiceRaft, id)
}

func (n raftNetwork) Accept() (net.Conn, string, error) {
	conn, peer, err := n.listener.Accept()
	return conn, peer.ID, err
}

func (n raftNetwork) Close() error { return n.listener.Close() }
