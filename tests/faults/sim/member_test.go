package sim

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"chubby/daemon/consensus"
	"chubby/daemon/master"
	"chubby/internal/wire"
)

// member is a host with a disk.
type member struct {
	name    string
	disk    *disk
	running atomic.Pointer[process]
}

// process is one run of a member: a real node and a real server. It is the Machine and Network of
// the one, and the Host of the other.
type process struct {
	*master.Server
	cell     *cell
	name     string
	store    *store
	node     *consensus.Node
	ctx      context.Context // ends when the node closes its network
	end      context.CancelFunc
	arrivals chan arrival
	term     atomic.Pointer[consensus.Term]
	dozing   sync.Map // of the channels that are closed when each doze ends
}

type arrival struct {
	conn net.Conn
	from string
}

func (c *cell) start(m *member) {
	p := &process{cell: c, name: m.name, store: &store{disk: m.disk, off: make(chan struct{})}, arrivals: make(chan arrival)}
	p.ctx, p.end = context.WithCancel(context.Background())
	p.Server = master.New(master.Config{Cell: "sim", ID: m.name, Host: p, Logger: c.logger(m.name)})
	c.network.listen(m.name, "raft", func(conn net.Conn, from string) {
		select {
		case p.arrivals <- arrival{conn, from}:
		case <-p.ctx.Done():
			conn.Close()
		}
	})
	var err error
	if p.node, err = consensus.Start(consensus.Config{
		ID: m.name, Store: p.store, Network: p, Machine: p, Logger: c.logger(m.name),
		FailoverTimeout: c.failoverTimeout, SnapshotEntries: c.snapshotEntries,
	}); err != nil {
		c.t.Fatalf("%s does not start: %v", m.name, err)
	}
	c.network.listen(m.name, "client", func(conn net.Conn, from string) {
		p.Serve(conn, master.Origin{ID: from, Name: from, Admin: true})
	})
	p.store.started.Store(true)
	m.running.Store(p)
	go p.lead()
}

// stop ends a member's run, with a hand-over or as a crash.
func (c *cell) stop(m *member, gently bool) {
	p := m.running.Swap(nil)
	if gently {
		p.Retire()
		_ = p.node.Stop() // it gives up on a stalled disk, and the crash below does the rest
	}
	close(p.store.off)
	_ = p.Close()
	c.network.listen(m.name, "raft", nil)
	c.network.listen(m.name, "client", nil)
	c.network.reset(m.name)
	p.Server.Close()
	if err := p.node.Err(); err != nil && !errors.Is(err, errPower) && !errors.Is(err, net.ErrClosed) {
		c.t.Errorf("%s had failed: %v", m.name, err)
	}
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

func (p *process) Restore(r io.Reader) error {
	if p.store.started.Load() && p.cell.founded.Load() {
		p.cell.installed.Add(1)
	}
	return p.Server.Restore(r)
}

func (p *process) Dial(ctx context.Context, id string) (net.Conn, error) {
	return p.cell.network.dial(ctx, p.name, id, "raft")
}

func (p *process) Accept() (net.Conn, string, error) {
	select {
	case a := <-p.arrivals:
		return a.conn, a.from, nil
	case <-p.ctx.Done():
		return nil, "", net.ErrClosed
	}
}

func (p *process) Close() error {
	p.end()
	return nil
}

func (p *process) Master() (*wire.Redirect, <-chan struct{}) {
	leader, changed := p.node.Leader()
	if leader == "" {
		return &wire.Redirect{}, changed
	}
	return &wire.Redirect{Member: leader, Address: leader + ":1", Term: p.node.Stats().Term}, changed
}

func (p *process) Addresses() []string                          { return p.cell.addresses }
func (p *process) Status(context.Context) *wire.Status          { return &wire.Status{} }
func (p *process) Prepare(context.Context, *wire.Command) error { return nil }
