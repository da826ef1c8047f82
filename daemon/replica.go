package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"chubby/daemon/consensus"
	"chubby/daemon/discovery"
	"chubby/daemon/enrol"
	"chubby/daemon/keys"
	"chubby/daemon/master"
	"chubby/daemon/observe"
	"chubby/daemon/reconcile"
	"chubby/daemon/relay"
	"chubby/daemon/rescue"
	"chubby/daemon/verify"
	"chubby/internal/pki"
	"chubby/internal/wire"
)

// replica is the role of a member that stores the tree. It is also the master.Host of its server.
//
// The relay calls Route and Status while the replica is still reading its data. They use the parts only
// once started is closed.
type replica struct {
	member  *member
	started chan struct{}
	term    atomic.Pointer[consensus.Term] // the latest that this member has led

	instruments *observe.Instruments
	transfers   transfers

	tracker  *discovery.Tracker
	verifier *verify.Verifier
	server   *master.Server
	node     *consensus.Node
	voters   *reconcile.Voters
	enroller *enrol.Server
	keys     *keys.Server
}

func newReplica(m *member) *replica {
	return &replica{member: m, started: make(chan struct{}), instruments: observe.NewInstruments()}
}

// startRaft makes the parts, and reads the store into the server. After an error nothing is left running.
func (r *replica) startRaft(store consensus.Store) (err error) {
	m := r.member
	r.tracker = discovery.NewTracker(discovery.TrackerConfig{
		Address: m.address, Peers: m.peers, Master: &m.master, Revoke: m.revoke, NameMember: m.log.NameMember,
		Keys: func() uint64 { announced, _ := r.keys.Announced(); return announced },
	})
	r.verifier = verify.New(m.ctx, verify.Config{
		ID: m.self.ID, Logger: m.logger, Replicas: r.replicasToVerify, Ask: m.peers.AskDigest, Quarantine: r.quarantine,
		Propose: func(ctx context.Context, c *wire.Command) (*wire.Result, error) { return r.server.Propose(ctx, c, nil) },
	})
	r.server = master.New(master.Config{
		Cell: m.self.Cell, ID: m.self.ID, QuotaBytes: uint64(m.settings.Quota),
		Logger: m.logger, Host: r, LastBacklog: m.port.LastBacklog, VersionOf: r.tracker.VersionOf, Verifier: r.verifier, Budget: m.buffers,
		ObserveLockWait: r.instruments.LockGranted, Probe: r.probe,
	})
	r.node, err = consensus.Start(consensus.Config{
		ID: m.self.ID, Store: store, Network: m.peers.RaftNetwork(), Machine: r.server, Logger: m.logger, Observer: r.instruments,
		FailoverTimeout: time.Duration(m.settings.FailoverTimeout), SnapshotBytes: uint64(m.settings.SnapshotAfter),
	})
	if err != nil {
		r.server.Close()
		return err
	}
	r.voters = reconcile.NewVoters(reconcile.VotersConfig{
		Node: r.node, Roster: r.server.Roster, Logger: m.logger, AnswerTimeout: m.settings.AnswerTimeout(),
		FailoverTimeout: time.Duration(m.settings.FailoverTimeout), ReplaceAfter: time.Duration(m.settings.ReplaceVoterAfter),
	})
	r.keys = keys.NewServer(keys.ServerConfig{Keeper: m.keys, Cell: r.server, Dial: m.port.Dial, OtherReplicas: m.peers.OtherReplicas, Servers: r.node.Servers})
	r.enroller = enrol.NewServer(enrol.Config{
		Self: m.self.ID, Keys: r.keys, Cell: r.server, Master: &m.master, Replicas: m.peers.Replicas, Addresses: r.tracker.Addresses,
		Confirm: r.confirm, Retire: r.retire, HasRun: r.hasRun, Logger: m.logger,
	})
	return nil
}

// serve starts the replica's tasks, and opens it to others.
func (r *replica) serve() {
	m := r.member
	// The port has been open since before the roster was read, so revoked peers may have got in.
	roster, _ := r.server.Roster()
	r.tracker.TakeRoster(roster)
	m.port.CloseRevoked()

	m.tasks.Go(func() { m.fail(fmt.Errorf("this replica cannot go on: %w", r.tracker.Run(m.ctx, r.node, r))) })
	m.tasks.Go(func() { r.tracker.CheckStillMember(m.ctx, r.node) })
	m.tasks.Go(func() { reconcile.FolderVersion(m.ctx, r.server, m.dir, m.logger) })
	m.tasks.Go(r.lead)
	m.accept(pki.ServiceClient, r.serveClient)
	m.accept(pki.ServiceSpare, r.serveClient)
	m.accept(pki.ServiceTunnel, func(conn net.Conn, _ pki.Identity) { m.peers.ServeTunnel(m.ctx, conn, &m.master) })
	m.accept(pki.ServiceRelay, func(conn net.Conn, peer pki.Identity) { r.server.Serve(conn, relayOrigin(peer)) })
	m.accept(pki.ServiceEnrol, func(conn net.Conn, _ pki.Identity) { r.enroller.Serve(m.ctx, conn) })
	m.accept(pki.ServiceKeys, func(conn net.Conn, peer pki.Identity) { r.keys.Serve(m.ctx, conn, peer) })
	m.keepKeys(r.keys.Announced, r.keys)
	close(r.started)
}

func (r *replica) serveClient(conn net.Conn, peer pki.Identity) {
	origin := master.Origin{ID: peer.ID, Name: peer.Name, Admin: peer.Role == pki.RoleAdmin}
	r.member.relay.ServeRemote(conn, relay.Remote{
		Credentials: origin.ID, Name: origin.Name, Admin: origin.Admin, Replica: r,
		Direct: func(link *wire.Link, hello *wire.Hello) { r.server.Adopt(link, hello, origin, nil) },
	})
}

// Roster implements discovery.Server.
func (r *replica) Roster() (*wire.Roster, <-chan struct{}) { return r.server.Roster() }

// AnnounceAddresses implements discovery.Server.
func (r *replica) AnnounceAddresses() {
	r.server.AnnounceAddresses()
	r.member.relay.AnnounceAddresses()
}

func relayOrigin(peer pki.Identity) master.Origin {
	return master.Origin{ID: peer.ID, Name: peer.Name, Member: true, Replica: peer.Role == pki.RoleReplica}
}

// lead runs the master's work during each term that this member leads.
func (r *replica) lead() {
	for m := r.member; ; {
		select {
		case term := <-r.node.Terms():
			r.term.Store(term)
			ctx, cancel := context.WithCancel(m.ctx)
			m.tasks.Go(func() { r.voters.Run(ctx) })
			r.tendRoster(ctx)
			m.tasks.Go(func() { reconcile.CellVersion(ctx, r.server, m.peers.AskVersions, m.logger) })
			m.tasks.Go(func() {
				r.verifier.Run(ctx, time.Duration(m.settings.VerifyEvery), func() bool { return r.server.Version() >= wire.CellVersion2 })
			})
			r.server.Lead(term)
			cancel()
		case <-m.ctx.Done():
			return
		}
	}
}

// awaitStart reports whether the replica has read its data before ctx ended or giveUp was closed.
func (r *replica) awaitStart(ctx context.Context, giveUp <-chan struct{}) bool {
	select {
	case <-r.started:
		return true
	case <-giveUp:
	case <-ctx.Done():
	}
	return false
}

// confirm runs a quorum round, and reports whether this member is the master.
func (r *replica) confirm(ctx context.Context) bool {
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

// Route implements role.
func (r *replica) Route(ctx context.Context) (relay.Route, error) {
	m := r.member
	leader, changed, err := m.master.Await(ctx)
	if err != nil {
		return relay.Route{}, err
	}
	if leader.Member != m.self.ID {
		conn, err := m.peers.DialMaster(ctx, leader, changed)
		return relay.Route{Conn: conn, Changed: changed, Address: leader.Address}, err
	}
	// A master that has just restarted may hear from the others that it still leads, before it has a server.
	if !r.awaitStart(ctx, changed) {
		return relay.Route{Changed: changed}, errors.New("this member is not the master")
	}
	near, far := net.Pipe()
	origin := relayOrigin(m.self)
	go r.server.Serve(far, origin)
	adopt := func(link *wire.Link, hello *wire.Hello, beforeSend func(*wire.ServerMessage)) {
		r.server.Adopt(link, hello, origin, beforeSend)
	}
	return relay.Route{Conn: near, Changed: changed, Adopt: adopt}, nil
}

// Status implements role and master.Host.
func (r *replica) Status(ctx context.Context) *wire.Status {
	if !r.awaitStart(ctx, nil) {
		return r.member.reporter.EmptyStatus()
	}
	return r.member.reporter.ReplicaStatus(ctx, r.observed())
}

func (r *replica) observed() *observe.Replica {
	return &observe.Replica{Node: r.node, Server: r.server, Verifier: r.verifier, Confirm: r.confirm, Instruments: r.instruments}
}

// Master implements master.Host.
func (r *replica) Master() (*wire.Redirect, <-chan struct{}) { return r.tracker.Announcement() }

// Addresses implements master.Host.
func (r *replica) Addresses() []string { return r.tracker.Addresses() }

// Prepare implements master.Host.
func (r *replica) Prepare(ctx context.Context, command *wire.Command) error {
	switch op := command.Op.(type) {
	case *wire.Command_AddCredential:
		return r.enroller.SignCredential(op.AddCredential)
	case *wire.Command_RotateKeys:
		return r.keys.Prepare(op.RotateKeys)
	case *wire.Command_RemoveMember:
		return r.voters.PrepareRemoval(ctx, op.RemoveMember.GetName())
	case *wire.Command_Transfer:
		return r.prepareTransfer(ctx, command)
	}
	return nil
}

func (r *replica) replicasToVerify() (replicas []verify.Replica) {
	roster, _ := r.server.Roster()
	for _, s := range r.node.Servers() {
		if m := roster.Member(s.ID); m != nil {
			replicas = append(replicas, verify.Replica{ID: s.ID, Name: m.Name, Voter: s.Voter})
		}
	}
	return replicas
}

// quarantine waits for the start, since a verdict may be among the first entries that Raft applies,
// before consensus.Start has returned the node.
func (r *replica) quarantine(reason string) {
	if r.awaitStart(r.member.ctx, nil) {
		r.node.Quarantine(reason)
	}
}

// lastState returns what a stopped replica had applied, or nil if that is nothing.
func (r *replica) lastState() *rescue.State {
	index := r.node.Stats().AppliedIndex
	if index == 0 {
		return nil
	}
	return &rescue.State{Cell: r.member.self.Cell, Member: r.member.self.Name, Index: index, Snapshot: r.server.Snapshot()}
}
