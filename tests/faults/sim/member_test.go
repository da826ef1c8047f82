package sim

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime/metrics"
	"strings"
	"sync"
	"sync/atomic"

	"chubby/daemon/consensus"
	"chubby/daemon/master"
	"chubby/daemon/relay"
	"chubby/internal/testkit/memnet"
	"chubby/internal/testkit/memstore"
	"chubby/internal/wire"
)

const maxEntryCostBytes = 64 << 20

// member is a host with a disk.
type member struct {
	name    string
	host    string // the same, except for a copy
	halts   int    // the faults that keep it down; for the test's goroutine alone
	clock   hostClock
	disk    *memstore.Disk
	running atomic.Pointer[process]
}

// process is one run of a member: a real node, server and relay. It is the Machine and Network of
// the one, and the Host of the other.
type process struct {
	*master.Server
	cell       *cell
	name, host string
	store      *store
	node       *consensus.Node
	relay      *relay.Relay
	raft       *memnet.Port
	ports      []*memnet.Port  // the others
	ctx        context.Context // ends when the node closes its network
	end        context.CancelFunc
	term       atomic.Pointer[consensus.Term]
	dozing     sync.Map // of the channels that are closed when each doze ends
}

func (c *cell) open(m *member) *store {
	return &store{Store: m.disk.Open(context.Background()), name: m.name, referee: &c.referee}
}

func (c *cell) start(m *member) {
	p := &process{cell: c, name: m.name, host: m.host, store: c.open(m), raft: c.network.Listen(m.host, "raft")}
	p.store.Booting.Store(true)
	p.ctx, p.end = context.WithCancel(context.Background())
	p.Server = master.New(master.Config{Cell: "sim", ID: m.name, Host: p, Logger: c.logger(m.name)})
	var err error
	if p.node, err = consensus.Start(consensus.Config{
		ID: m.name, Store: p.store, Network: p, Machine: p, Logger: c.logger(m.host),
		FailoverTimeout: c.failoverTimeout, SnapshotEntries: c.snapshotEntries,
	}); err != nil {
		c.referee.require(false, "%s does not start: %v", m.host, err)
		_ = p.Close()
		p.Server.Close()
		return
	}
	p.startRelay(m)
	p.store.Booting.Store(false)
	m.running.Store(p)
	go p.lead()
}

// stop ends a member's run, with a hand-over or as a crash.
func (c *cell) stop(m *member, gently bool) {
	p := m.running.Swap(nil)
	if p == nil {
		return
	}
	c.committed.learn(p)
	if gently {
		p.relay.Retire()
		p.Retire()
		_ = p.node.Stop() // it gives up on a stalled disk, and the crash below does the rest
	}
	p.store.Fail(memstore.ErrPower)
	_ = p.Close()
	for _, port := range p.ports {
		_ = port.Close()
	}
	c.network.Reset(m.host)
	p.relay.Stop()
	p.Server.Close()
	err := p.node.Err()
	c.referee.require(err == nil || errors.Is(err, memstore.ErrPower) || errors.Is(err, net.ErrClosed) || m.host != m.name && errors.Is(err, consensus.ErrCopy),
		"%s had failed: %v", m.host, err)
}

func (p *process) lead() {
	for {
		select {
		case t := <-p.node.Terms():
			p.term.Store(t)
			p.Lead(newTerm(p, t))
		case <-p.ctx.Done():
			return
		}
	}
}

// Apply weighs each entry. Time stands still while it runs, so only its memory can show what it costs.
func (p *process) Apply(entries []consensus.Entry) {
	for i, entry := range entries {
		if cost := p.cell.referee.weigh(func() { p.Server.Apply(entries[i : i+1]) }); cost > maxEntryCostBytes {
			p.cell.referee.note(&p.cell.referee.excesses, "%s allocated %d MB to apply entry %d", p.name, cost>>20, entry.Index)
		}
	}
}

// weigh returns the bytes that work allocates. The runtime counts those of every goroutine, so the members take turns:
// five that applied one large entry side by side would each be charged for all.
func (r *referee) weigh(work func()) uint64 {
	r.weighing.Lock()
	defer r.weighing.Unlock()
	before := allocatedBytes()
	work()
	return allocatedBytes() - before
}

func allocatedBytes() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func (p *process) Restore(r io.Reader) error {
	if !p.store.Booting.Load() && p.cell.founded.Load() {
		p.cell.installed.Add(1)
	}
	return p.Server.Restore(r)
}

func (p *process) Dial(ctx context.Context, id string) (net.Conn, error) { return p.raft.Dial(ctx, id) }

func (p *process) Accept() (net.Conn, string, error) {
	conn, host, err := p.raft.Accept()
	return conn, strings.TrimSuffix(host, copySuffix), err
}

func (p *process) Close() error {
	p.end()
	return p.raft.Close()
}

func (p *process) Master() (*wire.Redirect, <-chan struct{}) {
	leader, changed := p.node.Leader()
	if leader == "" {
		return &wire.Redirect{}, changed
	}
	return &wire.Redirect{Member: leader, Address: leader + ":1", Term: p.node.Stats().Term}, changed
}

// Addresses begins with this member's.
func (p *process) Addresses() []string { return append([]string{p.name + ":1"}, p.cell.addresses...) }

func (p *process) Status(context.Context) *wire.Status          { return &wire.Status{} }
func (p *process) Prepare(context.Context, *wire.Command) error { return nil }
