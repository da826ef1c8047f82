package consensus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/semaphore"

	"chubby/internal/lograte"
	"chubby/internal/wait"
)

var (
	// ErrNotLeader says that this member does not lead, or no longer in the term concerned.
	ErrNotLeader = errors.New("this member is not the master")
	// ErrStopped says that the node has stopped or failed.
	ErrStopped = errors.New("this member has stopped")
)

// Node is one running replica. Its methods are safe for concurrent use.
type Node struct {
	config Config
	raft   *raft.Raft
	inbox  chan raft.RPC

	// ctx ends when the node halts, by Stop or by failure. From then on it sends, stores and applies nothing.
	ctx      context.Context
	halt     context.CancelFunc
	tasks    sync.WaitGroup
	stopping atomic.Bool
	finished chan struct{}
	failed   chan struct{}

	term          atomic.Pointer[Term] // nil unless Raft is leading
	terms         chan *Term
	resigned      atomic.Uint64 // the last term given up by resign
	unsynced      atomic.Pointer[unsynced]
	proposals     atomic.Uint64
	appliedIndex  atomic.Uint64
	applied       wait.Signal // appliedIndex has risen
	snapshots     snapshotSchedule
	leaderHungUp  chan struct{}       // a connection from the leader has closed
	pingDue       chan struct{}       // there may be another replica to ping
	changing      *semaphore.Weighted // held during a change of configuration
	installing    *semaphore.Weighted // held while a leader's snapshot is installed, or must not be
	reconfiguring sync.Mutex          // held while Raft's settings are changed
	leaderChanged wait.Signal
	motive        motive
	slowSyncs     lograte.Limit

	book        atomic.Pointer[runBook] // as it is on disk
	editing     *semaphore.Weighted     // held while the book is written
	recovering  atomic.Bool             // set before the book on disk says so, and cleared after it no longer does
	rejoining   atomic.Bool
	recoveryDue chan struct{} // a recovery is due

	mu     sync.Mutex // guards the rest
	leader string
	peers  map[string]*peer
	err    error
}

// Start restores the Machine from the store's newest snapshot and runs the member. A member with an empty store
// waits for a leader to add it. The Network is the node's to close, unless Start fails.
func Start(config Config) (*Node, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	if err := checkQuarantine(config.Store); err != nil {
		return nil, err
	}
	n := newNode(config)
	if err := n.startRaft(); err != nil {
		n.halt()
		if n.raft != nil {
			_ = n.raft.Shutdown().Error() // always nil
		}
		return nil, err
	}
	n.tasks.Go(n.accept)
	n.tasks.Go(n.replaceDeadLeaders)
	n.tasks.Go(n.noticeSilentLeaders)
	n.tasks.Go(n.takeSnapshots)
	n.tasks.Go(n.saveRecords)
	n.tasks.Go(n.recoverWhenNeeded)
	n.tasks.Go(n.supervise)
	go n.finish()
	return n, nil
}

func newNode(config Config) *Node {
	n := &Node{
		config:       config,
		inbox:        make(chan raft.RPC),
		finished:     make(chan struct{}),
		failed:       make(chan struct{}),
		terms:        make(chan *Term),
		leaderHungUp: make(chan struct{}, 1),
		pingDue:      make(chan struct{}, 1),
		changing:     semaphore.NewWeighted(1),
		installing:   semaphore.NewWeighted(1),
		editing:      semaphore.NewWeighted(1),
		recoveryDue:  make(chan struct{}, 1),
		peers:        map[string]*peer{},
		slowSyncs:    lograte.Limit{PerMinute: 1},
	}
	n.ctx, n.halt = context.WithCancel(context.Background())
	n.snapshots.config, n.snapshots.due = &n.config, make(chan struct{}, 1)
	n.SetSnapshotBytes(config.SnapshotBytes)
	return n
}

func (n *Node) startRaft() error {
	meta, staleLog, err := restoreNewest(n.config.Store, n.config.Machine)
	if err == nil && staleLog {
		err = emptyLog(n.config.Store)
	}
	if err == nil {
		err = n.beginRun(meta.Index)
	}
	if err != nil {
		return err
	}
	n.restored(meta)
	store := guardedStore{n.config.Store, n}
	if n.raft, err = raft.NewRaft(n.config.raftConfig(), fsm{n}, store, store, store.Snapshots(), transport{n}); err != nil {
		return fmt.Errorf("start Raft: %w", err)
	}
	n.positions() // a library that does not tell them fails the start, and not some later election
	n.raft.RegisterObserver(raft.NewObserver(nil, false, n.observe))
	// Shortening the timers makes a voter ask for pre-votes at once. So a lone voter leads, a cell that has just
	// regained its quorum elects, and a leader learns that this member is back, all without a wait.
	return errors.Join(n.checkTimerNow(), n.Err())
}

func (n *Node) supervise() {
	tick := time.NewTicker(n.config.FailoverTimeout)
	defer tick.Stop()
	for {
		n.pingServers()
		select {
		case <-tick.C:
			if t := n.term.Load(); t != nil {
				n.checkTerm(t)
			}
			n.releaseFormerPeers()
		case <-n.pingDue:
		case <-n.config.Store.Failed():
			n.fail(n.config.Store.Err())
			return
		case <-n.ctx.Done():
			return
		}
	}
}

func (n *Node) allPeers() map[string]*peer {
	n.mu.Lock()
	defer n.mu.Unlock()
	return maps.Clone(n.peers)
}

func (n *Node) releaseFormerPeers() {
	for id, p := range n.allPeers() {
		if !n.isServer(id) {
			p.closeIdle()
		}
	}
}

// Leader returns the leader as far as this member knows, or "", and a channel that is closed when that may have changed.
func (n *Node) Leader() (id string, changed <-chan struct{}) {
	changed = n.leaderChanged.Next()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil || n.leader == n.config.ID && !n.leads(n.raft.CurrentTerm()) {
		return "", changed
	}
	return n.leader, changed
}

func (n *Node) setLeader(id string) {
	n.mu.Lock()
	n.leader = id
	n.mu.Unlock()
	n.leaderChanged.Fire()
	if id != "" {
		n.announceLeader(id)
	}
}

// Stats is a member's view of the log.
type Stats struct {
	Term         uint64
	LastIndex    uint64
	CommitIndex  uint64
	AppliedIndex uint64    // the Machine has applied everything up to here
	LastContact  time.Time // with a leader: now on the leader itself, zero if there has been none
}

// Stats never waits for the disk or the network.
func (n *Node) Stats() Stats {
	s := Stats{Term: n.raft.CurrentTerm(), AppliedIndex: n.appliedIndex.Load(), LastContact: n.raft.LastContact()}
	s.CommitIndex = max(n.raft.CommitIndex(), s.AppliedIndex)
	s.LastIndex = max(n.raft.LastIndex(), s.CommitIndex)
	if n.leads(s.Term) {
		s.LastContact = time.Now()
	}
	return s
}

// Failed is closed when the node has halted by itself, after a store error, a failed restore or a panic
// of the Machine. It then takes no further part in the cell.
func (n *Node) Failed() <-chan struct{} { return n.failed }

// Err says why the node failed, or is nil.
func (n *Node) Err() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.err
}

// fail halts the node before it returns. It does nothing to one that has halted already.
func (n *Node) fail(err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() == nil {
		n.err = err
		n.halt()
		close(n.failed)
	}
}

func (n *Node) finish() {
	<-n.ctx.Done()
	n.leaderChanged.Fire()
	n.config.Network.Close()
	_ = n.raft.Shutdown().Error() // always nil
	n.tasks.Wait()
	close(n.finished)
}

// Stop ends the member, after handing over if it leads, and closes the Network. It takes bounded time and can be
// repeated. After it returns nil, the Store and the Machine are no longer in use.
func (n *Node) Stop() error {
	if !n.stopping.Swap(true) {
		if t := n.term.Load(); t != nil && t.ctx.Err() == nil {
			t.end()
			n.handOver(t.number)
		}
		n.halt()
	}
	select {
	case <-n.finished:
		return nil
	case <-time.After(20 * n.config.FailoverTimeout):
		return errors.New("gave up waiting for the disk or the state machine while stopping")
	}
}
