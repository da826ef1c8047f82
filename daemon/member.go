package daemon

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"chubby/daemon/admit"
	"chubby/daemon/advertise"
	"chubby/daemon/config"
	"chubby/daemon/datadir"
	"chubby/daemon/discovery"
	"chubby/daemon/keys"
	"chubby/daemon/observe"
	"chubby/daemon/port"
	"chubby/daemon/relay"
	"chubby/internal/local"
	"chubby/internal/pki"
	"chubby/internal/wait"
	"chubby/internal/wire"
	"chubby/membership"
	"chubby/raftstore"
)

// revocationDelay is how long a revoked peer's connections stay open. An administrator may revoke the very
// credentials that they are using, and the reply must still reach them. Meanwhile the peer's sessions are
// expiring already, and its new connections are refused.
const revocationDelay = 200 * time.Millisecond

// role is what differs between a replica and an agent.
type role interface {
	// Route is that of relay.Upstream.
	Route(context.Context) (relay.Route, error)
	// Status answers quickly, with or without a quorum.
	Status(context.Context) *wire.Status
}

// member is one run of a daemon, from start to stop.
type member struct {
	dir      datadir.MemberDir
	settings config.Settings // as at the start
	reloaded config.Settings // as of the last reload
	socket   string
	log      *observe.Log
	logger   *slog.Logger
	diskFull bool // a replica then runs as an agent

	ctx     context.Context // for tasks; it ends last of all in stop
	cancel  context.CancelFunc
	tasks   sync.WaitGroup
	failure chan error // holds the first error given to fail

	master  discovery.MasterView
	revoked port.Revocations
	buffers *wire.Budget

	// start sets these, in this order. Those that it did not get to stay zero.
	identity    datadir.Identity // with the keys that it had at the start
	keys        *keys.Keeper
	self        pki.Identity
	port        *port.Port
	address     string // as advertised
	gossip      *membership.Gossip
	peers       *discovery.Peers
	reporter    *observe.Reporter
	locator     *discovery.Locator
	relay       *relay.Relay
	closeSocket func()
	store       *raftstore.Store
	replica     *replica
	role        role
	stopMetrics func()
}

func newMember(dir datadir.MemberDir, settings config.Settings, socket string, log *observe.Log, diskFull bool) *member {
	m := &member{dir: dir, settings: settings, reloaded: settings, socket: socket, log: log, logger: log.Logger(), diskFull: diskFull, failure: make(chan error, 1)}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.buffers = wire.NewBudget(wire.MaxBufferedBytes, func(links int) {
		m.logger.Warn("clients are not reading what they asked for, so the worst have lost their connections; their sessions go on",
			"connections", links, "limit_bytes", wire.MaxBufferedBytes)
	})
	return m
}

// start brings the member up. It gives up waiting for DNS when ctx ends. Call stop afterwards, also after an error.
func (m *member) start(ctx context.Context) (err error) {
	// 1. The identity has the certificate and the keys that everything else needs.
	if m.identity, err = m.dir.LoadIdentity(); err != nil {
		return err
	}
	m.self, m.keys = m.identity.Self(), keys.NewKeeper(m.dir, m.identity)
	m.log.NameMember(m.self.ID, m.self.Name)
	m.monitorFolder()

	// 2. The port comes before gossip, which runs on it and advertises the number that it really got.
	if err := m.openPort(ctx); err != nil {
		return err
	}
	if err := m.startGossip(ctx); err != nil {
		return err
	}

	// 3. The locator finds the master without Raft, by asking the replicas that gossip knows.
	m.peers = discovery.NewPeers(discovery.Config{
		Self: m.self.ID, Port: m.port, Gossip: m.gossip, Revoked: &m.revoked, AnswerTimeout: m.settings.AnswerTimeout(), Removed: m.onRefusal,
	})
	m.tasks.Go(func() { m.peers.PrepareNames(m.ctx) })
	m.reporter = observe.NewReporter(observe.ReporterConfig{
		Credentials: func() *pki.Credentials { return m.keys.Identity().Credentials },
		Gossip:      m.gossip, Peers: m.peers, Master: &m.master, AnswerTimeout: m.settings.AnswerTimeout(), Expect: uint32(m.settings.Expect),
	})
	m.locator = discovery.StartLocator(m.peers, &m.master)

	// 4. The relay comes before a replica reads its data, which can take seconds. Meanwhile the replica relays
	// as an agent would, so a restart pauses its host's programs only briefly.
	var r *replica
	var role role
	if m.self.Role == pki.RoleAgent || m.diskFull {
		role = startAgent(m)
	} else {
		r = newReplica(m)
		role = r
	}
	if err := m.startRelay(role); err != nil {
		return err
	}

	// 5. A replica reads its data and starts Raft, which from then on tells it who the master is. The locator
	// must have stopped by then, or the two would overwrite each other's news. Only then are others served.
	if r != nil {
		if m.store, err = m.dir.OpenStore(m.self.ID); err != nil {
			return err
		}
		if err := r.startRaft(m.store); err != nil {
			return err
		}
		m.replica = r
		m.locator.Stop()
		r.serve()
	}

	// 6. The metrics come last, since they read all the rest.
	m.role = role
	if err := m.startMetrics(m.settings, m.fail); err != nil {
		return err
	}
	m.logger.Info("serving", "name", m.self.Name, "role", m.self.Role, "cell", m.self.Cell, "address", m.address, "socket", m.socket)
	return nil
}

// stop takes down whatever start brought up. It returns the first error, which is the cause of any later one.
func (m *member) stop() (err error) {
	// 1. The metrics go first, since they read all the rest.
	if m.stopMetrics != nil {
		m.stopMetrics()
	}

	// 2. The relay gives back its cache lease, and a master takes back those of its own clients, so that nobody
	// need wait them out. The clients must still be connected to empty their caches.
	if m.relay != nil {
		m.relay.Retire()
	}
	if m.replica != nil {
		m.replica.server.Retire()
	}

	// 3. The relay closes the socket. Its clients' sessions live on. They go to another replica, or wait for the next start.
	if m.relay != nil {
		m.closeSocket()
		m.relay.Stop()
	}

	// 4. A master hands over, for which it needs gossip and the port. Once Raft applies no more entries,
	// the server that it applied them to can close.
	if m.replica != nil {
		err = m.replica.node.Stop()
		m.replica.server.Close()
	}

	// 5. The network goes: the locator uses gossip, and both use the port.
	if m.locator != nil {
		m.locator.Stop()
	}
	if m.gossip != nil {
		m.gossip.Stop()
	}
	if m.port != nil {
		err = cmp.Or(err, m.port.Close())
	}

	// 6. The store closes after the port. On a hung disk this blocks, and other members must by then find the
	// port closed, so that they count this one as gone.
	if m.store != nil {
		err = cmp.Or(err, m.store.Close())
	}

	// 7. The background tasks end.
	m.cancel()
	m.tasks.Wait()
	return err
}

// monitorFolder has the member fail when its folder goes, or, if its disk is full, when there is space again.
func (m *member) monitorFolder() {
	m.tasks.Go(func() {
		err := fmt.Errorf("this %s cannot go on: %w", m.self.Role, m.dir.Monitor(m.ctx))
		if m.self.Role == pki.RoleAgent { // a replica's advice comes with its rescue file
			err = fmt.Errorf("%w; start it again with its folder in place, or run `chubby members remove %s` on a replica and join again with a new invitation", err, m.self.Name)
		}
		m.fail(err)
	})
	if m.diskFull && m.self.Role != pki.RoleAgent {
		m.tasks.Go(func() { m.fail(cmp.Or(m.dir.AwaitSpace(m.ctx, m.self.ID), errSpaceFreed)) })
	}
}

func (m *member) openPort(ctx context.Context) error {
	listen, err := awaitListenAddress(ctx, m.settings.ListenAddress(), m.logger, "it cannot listen")
	if err != nil {
		return err
	}
	m.port, err = port.Listen(port.Config{Address: listen, Credentials: m.identity.Credentials, Revoked: m.revoked.Has, Logger: m.logger})
	return err
}

func (m *member) startGossip(ctx context.Context) (err error) {
	if m.address, err = advertise.Await(ctx, m.settings.BoundTo(m.port.Addr()), m.identity, m.logger); err != nil {
		return err
	}
	m.gossip, err = membership.Start(membership.Config{
		Self:    membership.Member{ID: m.self.ID, Name: m.self.Name, Role: m.self.Role, Address: m.address, Version: wire.NewestCellVersion},
		Network: m.port, Key: m.identity.GossipKey, Seeds: m.settings.SeedAddresses(), File: m.dir.AddressesFile(), Logger: m.logger,
	})
	if err != nil {
		return err
	}
	m.gossip.SetKeys(m.identity.GossipKeys())
	isOtherReplica := func(other membership.Member) bool { return other.Role == pki.RoleReplica && other.ID != m.self.ID }
	if !slices.ContainsFunc(m.gossip.Members(), isOtherReplica) { // at the first start, or after its file was lost
		for _, replica := range m.identity.FirstContacts {
			m.gossip.Hint(replica)
		}
	}
	return nil
}

// startRelay opens no socket until its group is known. Without the group, the socket would refuse that
// group's programs, which would end their sessions. Without a socket, they wait.
func (m *member) startRelay(r role) (err error) {
	relayConfig := relay.Config{Upstream: upstream{r, m}, Status: r.Status, Budget: m.buffers, LastBacklog: m.port.LastBacklog, Logger: m.logger}
	if _, isReplica := r.(*replica); isReplica {
		relayConfig.Address = m.address
	}
	m.relay = relay.Start(relayConfig)
	m.closeSocket, err = openAfterLookUp(m.fail, func(ctx context.Context) (string, error) {
		return awaitGroup(ctx, string(m.settings.SocketGroup), m.logger)
	}, func(group string) (func(), error) {
		listener, err := local.Listen(m.socket, group)
		if err != nil {
			return nil, err
		}
		m.relay.ServeSocket(listener)
		return func() { listener.Close() }, nil
	})
	return err
}

func (m *member) startMetrics(settings config.Settings, fail func(error)) (err error) {
	if settings.Metrics == "" {
		return nil
	}
	metrics := observe.MetricsConfig{Log: m.log, Reporter: m.reporter, Status: m.role.Status, Relay: m.relay, Buffers: m.buffers}
	if m.replica != nil {
		metrics.Replica = m.replica.observed()
	}
	m.stopMetrics, err = openAfterLookUp(fail, func(ctx context.Context) (string, error) {
		return awaitListenAddress(ctx, settings.MetricsAddress(), m.logger, "it serves no metrics")
	}, func(address string) (func(), error) { return observe.ServeMetrics(address, metrics) })
	return err
}

// accept serves each connection to one of the port's services on a goroutine of its own.
func (m *member) accept(service string, serve func(net.Conn, pki.Identity)) {
	acceptor := admit.Config{Self: m.self.ID, Port: m.port, Master: &m.master, Logger: m.logger}
	m.tasks.Go(func() { admit.Serve(m.ctx, acceptor, service, serve) })
}

// revoke passes the cell's list of revoked credentials and removed members on to the port and to gossip.
func (m *member) revoke(list []string) {
	added := m.revoked.Update(list)
	if len(added) == 0 {
		return
	}
	for _, id := range added {
		m.gossip.Forget(id)
	}
	time.AfterFunc(revocationDelay, func() {
		m.port.CloseRevoked()
		if m.revoked.Has(m.self) {
			m.failRemoved()
		}
	})
}

// fail ends the run. Only the first error counts, and none that comes once the member is stopping.
func (m *member) fail(err error) { wait.Offer(m.failure, err) }
