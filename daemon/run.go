// Package daemon prepares data folders and runs the member that one holds.
//
// Init, Join, Restore and Recover make a member; Run serves it. A member is a replica, which is
// assembled here from its store, consensus and the master's server, or an agent, which only follows
// the master. Both have a port, gossip and a relay for their host's programs.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"chubby/daemon/port"
	"chubby/daemon/relay"
	"chubby/internal/local"
	"chubby/internal/logqueue"
	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/membership"
)

const socketFile = "chubby.sock"

// role is what differs between a replica and an agent.
type role interface {
	relay.Upstream
	// Status answers quickly, with or without a quorum.
	Status(context.Context) *wire.Status
}

// member is what every running daemon has.
type member struct {
	identity
	self     pki.Identity
	dir      string // the member's own folder
	address  string // as advertised
	settings Settings
	log      *slog.Logger
	logQueue *logqueue.Queue
	diskFull bool     // a replica then runs as an agent
	names    sync.Map // of replicas, by ID

	replica *replica // nil unless this run stores the tree
	port    *port.Port
	gossip  *membership.Gossip
	master  masterView
	revoked atomic.Pointer[map[string]bool]
	probes  probes
	asking  chan struct{} // one element for each status that is being asked of another member

	stopAsked context.Context // ends when the member is to stop; for the waits of its start
	ctx       context.Context // ends when the member has stopped serving
	tasks     sync.WaitGroup
	failure   chan error
	undo      []func() error // run in reverse to stop
}

// Run serves the member in dir until ctx ends or the member fails. It calls ready, unless that is
// nil, once the port and the socket are served; that needs no quorum, and ready must not block.
// A master hands over before it stops. A full disk is no failure: the member waits for space. When
// Run returns, the port and the files are free.
func Run(ctx context.Context, dir string, settings Settings, ready func()) error {
	if err := settings.check(); err != nil {
		return err
	}
	logQueue := settings.newLogQueue()
	defer logQueue.Flush() // last, when the port and the folder are free
	f, err := openFolder(dir)
	if err != nil {
		return pointToRescue(dir, err)
	}
	defer f.close()
	if err := checkNotACopy(f.path(memberDir)); err != nil {
		return err
	}
	if ready != nil {
		ready = sync.OnceFunc(ready)
	}
	var state *lastState // kept while the disk is full, when an operator may delete the wrong file to make room
	for diskFull := false; ; {
		m := &member{
			dir: f.path(memberDir), settings: settings, logQueue: logQueue, diskFull: diskFull,
			asking: make(chan struct{}, maxStatusCalls), probes: probes{turns: make(chan struct{}, maxStatusCalls)}, failure: make(chan error, 1),
		}
		m.log = m.newLogger()
		err := m.run(ctx, settings.SocketAddress(dir), ready)
		if m.replica != nil && (isStranded(err) || isDiskFull(err)) {
			state = m.replica.lastState()
		}
		switch {
		case errors.Is(err, errSpaceFreed):
			m.log.Info("the disk has space again")
			diskFull, state = false, nil
		case isDiskFull(err) && !diskFull:
			m.log.Error("the disk is full; until space is freed this member only relays its host's programs, and then resumes by itself", "error", err)
			diskFull = true
		case isStranded(err) && state != nil:
			return m.rescue(ctx, dir, state, err)
		default:
			return pointToRescue(dir, err)
		}
		if ctx.Err() != nil {
			return nil
		}
	}
}

// run serves until ctx ends or the member fails, and then stops it.
func (m *member) run(ctx context.Context, socket string, ready func()) error {
	err := m.runUntilOver(ctx, socket, ready)
	if isStranded(err) {
		m.stopStranded()
		return err
	}
	stopErr := m.stop()
	if isStranded(stopErr) { // the store checks its files once more as it closes
		return stopErr
	}
	return cmp.Or(err, stopErr)
}

func (m *member) runUntilOver(ctx context.Context, socket string, ready func()) error {
	m.stopAsked = ctx
	if err := m.start(socket); ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil // while it waited for DNS
	} else if err != nil {
		return err
	}
	if ready != nil {
		ready()
	}
	tuneCollector()
	// What reading the journal and the snapshot took is given back once the clients have returned.
	defer time.AfterFunc(time.Second/2, debug.FreeOSMemory).Stop()
	select {
	case <-ctx.Done():
		m.log.Info("stopping")
		return nil
	case err := <-m.failure:
		return err
	}
}

func (m *member) start(socket string) (err error) {
	if m.identity, err = loadIdentity(m.dir); err != nil {
		return err
	}
	m.self = m.Identity
	m.names.Store(m.self.ID, m.self.Name)
	m.revoked.Store(&map[string]bool{})
	ctx, cancel := context.WithCancel(context.Background())
	m.ctx = ctx
	m.onStop(func() { cancel(); m.tasks.Wait() })
	var r role
	switch {
	case m.self.Role == pki.RoleAgent:
		r, err = startAgent(m, socket)
	case m.diskFull:
		m.tasks.Go(m.awaitSpace)
		r, err = startAgent(m, socket)
	default:
		m.tasks.Go(m.watchIdentity)
		m.replica, err = startReplica(m, socket)
		r = m.replica
	}
	if err != nil {
		return err
	}
	if err := m.serveMetrics(r); err != nil {
		return err
	}
	m.log.Info("serving", "name", m.self.Name, "role", m.self.Role, "cell", m.self.Cell, "address", m.address, "socket", socket)
	return nil
}

// startRelay serves the local socket. What it returns stops that earlier than the member would.
func (m *member) startRelay(socket string, r role) (stop func(), err error) {
	// A socket without its group would refuse that group's sessions, and so end them. Without any socket they wait.
	return m.openAfter(m.awaitSocketGroup, func(group string) (func(), error) {
		listener, err := local.Listen(socket, group)
		if err != nil {
			return nil, err
		}
		return relay.Start(relay.Config{Listener: listener, Upstream: r, Status: r.Status, Logger: m.log}).Stop, nil
	})
}

// startNetwork opens the port and starts gossip.
func (m *member) startNetwork() error {
	isRevoked := func(peer pki.Identity) bool { return (*m.revoked.Load())[peer.ID] }
	listen, err := m.awaitListenAddress(m.stopAsked, m.settings.listenAddress(), "it cannot listen")
	if err != nil {
		return err
	}
	m.port, err = port.Listen(port.Config{Address: listen, Credentials: m.Credentials, Revoked: isRevoked, Logger: m.log})
	if err != nil {
		return err
	}
	m.undo = append(m.undo, m.port.Close)
	var seeds []string
	for _, seed := range m.settings.Seeds {
		seeds = append(seeds, seed.withPort(wire.DefaultPort))
	}
	if m.address, err = m.awaitAdvertised(m.stopAsked, m.port.Addr(), seeds); err != nil {
		return err
	}
	m.gossip, err = membership.Start(membership.Config{
		Self:    membership.Member{ID: m.self.ID, Name: m.self.Name, Role: m.self.Role, Address: m.address, Version: wire.NewestCellVersion},
		Network: m.port, Key: m.gossipKey, Seeds: seeds, File: filepath.Join(m.dir, addressesFile), Logger: m.log,
	})
	if err != nil {
		return err
	}
	m.onStop(m.gossip.Stop)
	m.tasks.Go(m.prepareReplicaNames)
	if len(m.otherReplicas()) == 0 {
		for _, replica := range m.firstContacts {
			m.gossip.Hint(replica)
		}
	}
	return nil
}

// fail ends Run with the first error that it is given.
func (m *member) fail(err error) {
	select {
	case m.failure <- err:
	default:
	}
}

func (m *member) onStop(undo func()) {
	m.undo = append(m.undo, func() error { undo(); return nil })
}

// stop returns the first error, which is the cause of any later ones.
func (m *member) stop() (err error) {
	for _, undo := range slices.Backward(m.undo) {
		err = cmp.Or(err, undo())
	}
	return err
}

func (m *member) failoverTimeout() time.Duration { return time.Duration(m.settings.FailoverTimeout) }

// answersWithin is how long another member may take to answer before it counts as out of reach.
func (m *member) answersWithin() time.Duration { return max(4*m.failoverTimeout(), time.Second) }

// SocketAddress returns where the member in dir serves its host's programs, as --cell takes it.
func (s Settings) SocketAddress(dir string) string {
	switch socket := string(s.Socket); {
	case socket == "":
		return local.DataAddress(dir)
	case local.IsAddress(socket):
		return socket
	case runtime.GOOS == "windows":
		return "pipe:" + socket
	default:
		return "unix:" + socket
	}
}

// sleep reports whether the whole time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
