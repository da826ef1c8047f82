// Package membership tells who is in the cell and at which address, by gossip.
// What it says is a hint for dialling and for people. It decides nothing: no
// lock, session or vote depends on it.
package membership

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"

	"chubby/internal/hostport"
	"chubby/internal/pki"
	"chubby/internal/resolve"
)

// Member is one daemon, as last heard of.
type Member struct {
	ID      string   `json:"id"`
	Name    string   `json:"name"`
	Role    pki.Role `json:"role"`
	Address string   `json:"address"` // HOST:PORT as advertised; the host may be a name
	// Version is the newest cell version that the member can run, or 0 if it has never been heard from.
	Version uint32 `json:"version,omitempty"`
	Alive   bool   `json:"-"`
}

// Network is the member's port. Its connections are authenticated; its packets are not.
type Network interface {
	Accept(ctx context.Context, service string) (net.Conn, pki.Identity, error)
	Dial(ctx context.Context, address, service, intendedMemberID string) (net.Conn, error)
	Packets() net.PacketConn
}

// Config is what Start needs.
type Config struct {
	Self    Member
	Network Network
	Key     []byte       // the cell's gossip key, from NewKey
	Seeds   []string     // addresses of any members, as HOST:PORT
	File    string       // where known members are kept across restarts
	Logger  *slog.Logger // nil is silent

	tune func(*memberlist.Config) // for tests
}

// Gossip is one member's part in the gossip. It is safe for concurrent use.
type Gossip struct {
	config  Config
	log     *slog.Logger
	book    *book
	keys    atomic.Pointer[[][]byte] // nil until SetKeys
	list    *memberlist.Memberlist   // only for run, and what it starts
	cancel  context.CancelFunc
	running sync.WaitGroup
	saved   chan struct{} // closed when the book has been written for the last time
}

// Start begins to gossip and returns at once; other members are sought in the background, for as
// long as it runs. Until the member's own name resolves, it knows only what its file and hints tell it.
func Start(config Config) (*Gossip, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	g := &Gossip{config: config, log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)), saved: make(chan struct{})}
	known, err := load(config.File, g.log)
	if err != nil {
		return nil, err
	}
	g.book = newBook(config.Self, known, g.log)
	ctx, cancel := context.WithCancel(context.Background())
	g.cancel = cancel
	g.running.Go(func() { g.run(ctx) })
	go g.keepSaved(ctx)
	return g, nil
}

func (c Config) check() error {
	if len(c.Key) != keyBytes {
		return fmt.Errorf("the gossip key has %d bytes, not %d", len(c.Key), keyBytes)
	}
	if size := len(encodeMeta(c.Self)); size > memberlist.MetaMaxSize {
		return fmt.Errorf("the member's name and address take %d bytes, and gossip carries %d; shorten one", size, memberlist.MetaMaxSize)
	}
	host, port, err := net.SplitHostPort(c.Self.Address)
	if err != nil {
		return fmt.Errorf("cannot advertise %q: %w; give --advertise as HOST:PORT", c.Self.Address, err)
	}
	if hostport.IsWildcard(host) || port == "0" {
		return fmt.Errorf("cannot advertise %q; give --advertise an address that the other members can reach", c.Self.Address)
	}
	return nil
}

func (g *Gossip) run(ctx context.Context) {
	advertised, err := resolve.Await(ctx, g.config.Self.Address, g.log, "it does not gossip")
	if err != nil {
		return // it was stopped
	}
	if err := g.create(ctx, advertised); err != nil {
		g.log.Error("cannot gossip", "error", err)
		return
	}
	g.seek(ctx)
	_ = g.list.Shutdown() // never fails
}

func (g *Gossip) create(ctx context.Context, advertised netip.AddrPort) (err error) {
	t, meta := newTransport(ctx, g.config, advertised), encodeMeta(g.config.Self)
	t.rotated = &g.keys
	events := &delegate{g.book, meta}
	c := memberlist.DefaultLANConfig()
	c.Name = g.config.Self.ID
	c.Transport = t
	c.Delegate, c.Events, c.Conflict, c.Alive = events, events, events, events
	c.Logger = log.New(debugWriter{g.log}, "", 0)
	c.UDPBufferSize -= sealOverheadBytes
	c.EnableCompression = false             // costs more than it saves on a datagram
	c.DeadNodeReclaimTime = time.Nanosecond // a member may come back at another address
	if g.config.Self.Role == pki.RoleAgent {
		// In a small cell the replicas notice a death soon enough, and a large one has many agents to do that.
		c.ProbeInterval, c.GossipInterval, c.PushPullInterval = 5*c.ProbeInterval, 5*c.GossipInterval, 2*c.PushPullInterval
		c.RetransmitMult /= 2
	}
	if g.config.tune != nil {
		g.config.tune(c)
	}
	if g.list, err = memberlist.Create(c); err != nil {
		return err
	}
	g.running.Go(t.readPackets)
	g.running.Go(t.acceptStreams)
	return nil
}

// SetKeys replaces Config.Key. Datagrams are sent under the first key, and taken under any.
func (g *Gossip) SetKeys(keys [][]byte) { g.keys.Store(&keys) }

// Members returns every known member, alive or not and this one included, sorted by name.
func (g *Gossip) Members() []Member { return g.book.members() }

// Replicas is Members without the agents, of which there may be thousands.
func (g *Gossip) Replicas() []Member {
	return g.book.membersWith(func(role pki.Role) bool { return role == pki.RoleReplica })
}

// ReplicasChanged is Changed for Replicas.
func (g *Gossip) ReplicasChanged() <-chan struct{} { return g.book.replicasChanged.Next() }

// Stretch lengthens the pause between chores that every member does, so that the cell as a whole does no more
// of them as it grows.
func (g *Gossip) Stretch(pause time.Duration) time.Duration {
	const membersPerStep, most = 50, 30
	return pause * time.Duration(min(1+g.book.size()/membersPerStep, most))
}

// Address returns the last known address of a member, alive or not.
func (g *Gossip) Address(id string) (address string, known bool) { return g.book.address(id) }

// Changed returns a channel that is closed at the next change to Members. Take it before reading them.
func (g *Gossip) Changed() <-chan struct{} { return g.book.changed.Next() }

// Hint tells of a member learnt elsewhere, and may be out of date: it replaces a
// known address only once the member has answered at the new one.
func (g *Gossip) Hint(member Member) { g.book.hint(member) }

// Forget drops a member that was removed from the cell, and ignores gossip
// about it until this member restarts.
func (g *Gossip) Forget(id string) { g.book.forget(id) }

// Stop ends this member's gossip without waiting for anyone, and closes the
// network's packet side. It is not leaving: the others keep looking for it.
func (g *Gossip) Stop() {
	g.cancel()
	g.config.Network.Packets().Close()
	g.running.Wait()
	select {
	case <-g.saved:
	case <-time.After(lastSaveTimeout):
	}
}
