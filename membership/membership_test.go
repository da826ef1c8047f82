package membership

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"

	"chubby/daemon/port"
	"chubby/internal/pki"
)

const patience = 60 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// node is a member that can be stopped and started again, anywhere.
type node struct {
	*Gossip
	t           *testing.T
	credentials *pki.Credentials
	config      Config
	port        *port.Port
	stop        func()
}

func hurry(c *memberlist.Config) {
	c.ProbeInterval, c.ProbeTimeout, c.GossipInterval = 50*time.Millisecond, 25*time.Millisecond, 10*time.Millisecond
	c.SuspicionMult, c.SuspicionMaxTimeoutMult, c.AwarenessMaxMultiplier = 2, 1, 2
	c.GossipToTheDeadTime = time.Millisecond // memberlist forgets the dead at once
}

func newNodes(t *testing.T, n int) []*node {
	t.Parallel()
	authority, key := must(pki.NewAuthority()), NewKey()
	var nodes []*node
	for i := range n {
		id := pki.Identity{ID: pki.NewID(), Name: fmt.Sprint("m", i), Role: pki.RoleReplica}
		if i == 2 {
			id.Role = pki.RoleAgent
		}
		nodes = append(nodes, &node{t: t, credentials: must(authority.Issue(id, nil)), config: Config{
			Self: Member{ID: id.ID, Name: id.Name, Role: id.Role, Version: 2, Alive: true},
			Key:  key, File: filepath.Join(t.TempDir(), "members.json"), tune: hurry,
		}})
	}
	return nodes
}

// listen gives the node a new address, at which it is not yet gossiping.
func (n *node) listen() *port.Port {
	p := must(port.Listen(port.Config{Address: "127.0.0.1:0", Credentials: n.credentials}))
	n.t.Cleanup(func() { p.Close() })
	n.port, n.config.Network, n.config.Self.Address = p, p, p.Addr().String()
	return p
}

func (n *node) run(seeds ...string) {
	n.config.Seeds = seeds
	g, p := must(Start(n.config)), n.port
	n.Gossip, n.stop = g, sync.OnceFunc(func() { g.Stop(); p.Close() })
	n.t.Cleanup(n.stop)
}

func (n *node) start(seeds ...string) {
	n.listen()
	n.run(seeds...)
}

func (n *node) address() string { return n.config.Self.Address }

// await also proves that each change is announced, since it looks only then.
func (n *node) await(want func([]Member) bool) {
	n.t.Helper()
	for timeout := time.After(patience); ; {
		changed := n.Changed()
		if want(n.Members()) {
			return
		}
		select {
		case <-changed:
		case <-timeout:
			n.t.Fatalf("%s sees %+v", n.config.Self.Name, n.Members())
		}
	}
}

func (n *node) awaitMember(other *node, alive bool) {
	n.t.Helper()
	want := other.config.Self
	want.Alive = alive
	n.await(func(members []Member) bool { return slices.Contains(members, want) })
}

func converge(nodes ...*node) {
	nodes[0].t.Helper()
	for _, n := range nodes {
		for _, other := range nodes {
			n.awaitMember(other, true)
		}
	}
}

func form(nodes []*node) {
	nodes[0].start()
	for i, n := range nodes[1:] {
		n.start(nodes[i].address())
	}
	converge(nodes...)
}

func TestStoppingIsNotLeaving(t *testing.T) {
	nodes := newNodes(t, 3)
	form(nodes)
	nodes[2].stop()
	nodes[0].awaitMember(nodes[2], false)
	if address, known := nodes[0].Address(nodes[2].config.Self.ID); !known || address != nodes[2].address() {
		t.Errorf("a stopped member's address is %q", address)
	}
}

func TestMembersAreSoughtUntilTheyAnswer(t *testing.T) {
	nodes := newNodes(t, 3)
	seeker, hinted, seed := nodes[0], nodes[1], nodes[2]
	for _, n := range nodes {
		n.listen()
	}
	hinted.port.Close()
	seeker.run(seeker.address(), seed.address()) // reaching itself must not satisfy it
	seeker.Hint(hinted.config.Self)
	seeker.awaitMember(hinted, false)
	seed.run()
	converge(seeker, seed)

	hinted.start() // knows nobody
	seeker.Hint(hinted.config.Self)
	converge(nodes...)
}

// lossy is a network that can be cut off.
type lossy struct {
	*port.Port
	cut *atomic.Bool
}

func (l lossy) Packets() net.PacketConn { return lossyPackets{l.Port.Packets(), l.cut} }

func (l lossy) Dial(ctx context.Context, address, service, id string) (net.Conn, error) {
	if l.cut.Load() {
		return nil, net.ErrClosed
	}
	return l.Port.Dial(ctx, address, service, id)
}

type lossyPackets struct {
	net.PacketConn
	cut *atomic.Bool
}

func (p lossyPackets) WriteTo(b []byte, to net.Addr) (int, error) {
	if p.cut.Load() {
		return len(b), nil
	}
	return p.PacketConn.WriteTo(b, to)
}

// overheard is a network that shows each datagram that its member sends.
type overheard struct {
	*port.Port
	net.PacketConn
	hear func(datagram []byte)
}

func (o overheard) Packets() net.PacketConn { return o }
func (o overheard) Close() error            { return o.PacketConn.Close() }

func (o overheard) WriteTo(b []byte, to net.Addr) (int, error) {
	o.hear(b)
	return o.PacketConn.WriteTo(b, to)
}

// Gossip that the guard dropped would hardly show, since probes fall back on streams.
func TestTheGuardPassesAllThatMembersSend(t *testing.T) {
	nodes := newNodes(t, 4)
	for _, n := range nodes {
		p := n.listen()
		n.config.Network = overheard{p, p.Packets(), func(datagram []byte) {
			if packet, _ := unseal(n.config.Key, datagram); !isUsualPacket(packet) {
				t.Errorf("the guard drops %q", packet)
			}
		}}
		n.run(nodes[0].address())
	}
	converge(nodes...)
	nodes[3].stop() // for indirect probes, suspicion and news of a death
	for _, n := range nodes[:3] {
		n.awaitMember(nodes[3], false)
	}
}

func TestAPartitionHealsAfterMemberlistForgot(t *testing.T) {
	nodes := newNodes(t, 2)
	var cut atomic.Bool
	for _, n := range nodes {
		n.config.Network = lossy{n.listen(), &cut}
		n.config.tune = func(c *memberlist.Config) { hurry(c); c.GossipNodes = 0 } // so it tells the dead nothing
		n.run()
	}
	nodes[0].Hint(nodes[1].config.Self)
	converge(nodes...)
	cut.Store(true)
	nodes[0].awaitMember(nodes[1], false)
	nodes[1].awaitMember(nodes[0], false)
	cut.Store(false)
	converge(nodes...)
}

func TestAMemberComesBackElsewhere(t *testing.T) {
	nodes := newNodes(t, 3)
	for _, n := range nodes {
		n.config.tune = func(c *memberlist.Config) { hurry(c); c.GossipToTheDeadTime = time.Hour }
	}
	form(nodes)
	nodes[1].stop()
	nodes[0].awaitMember(nodes[1], false)
	nodes[2].awaitMember(nodes[1], false)
	nodes[1].start() // with only its file to go by
	converge(nodes...)
}

func TestAMoveIsKnownBeforeTheOldAddressTimesOut(t *testing.T) {
	nodes := newNodes(t, 2)
	for _, n := range nodes {
		n.config.tune = func(c *memberlist.Config) { c.ProbeInterval = time.Hour }
	}
	form(nodes)
	nodes[1].stop()
	nodes[1].start()
	nodes[0].awaitMember(nodes[1], true)
}

func TestEveryMemberMovesAtOnce(t *testing.T) {
	nodes := newNodes(t, 4)
	form(nodes)
	for _, n := range nodes {
		n.stop()
	}
	for _, n := range nodes {
		n.listen()
	}
	for _, n := range slices.Backward(nodes) {
		n.run(nodes[0].address())
	}
	converge(nodes...)
}

func TestNamesAreResolvedAndKept(t *testing.T) {
	nodes := newNodes(t, 2)
	nodes[0].listen()
	nodes[0].config.Self.Address = strings.Replace(nodes[0].address(), "127.0.0.1", "localhost", 1)
	nodes[0].run()
	nodes[1].start(nodes[0].address())
	converge(nodes...)
	if ip := nodes[0].list.LocalNode().Addr; !ip.IsLoopback() {
		t.Errorf("advertised %v", ip)
	}
}

func TestAForgottenMemberStaysOut(t *testing.T) {
	nodes := newNodes(t, 3)
	form(nodes[:2])
	removed := nodes[1].config.Self
	nodes[0].Forget(removed.ID)
	nodes[0].Hint(removed)
	nodes[2].start(nodes[1].address(), nodes[0].address())
	converge(nodes[0], nodes[2])
	nodes[0].stop()
	saved := must(os.ReadFile(nodes[0].config.File))
	if _, known := nodes[0].Address(removed.ID); known || bytes.Contains(saved, []byte(removed.ID)) {
		t.Errorf("it is still known: %s", saved)
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	n := newNodes(t, 1)[0]
	n.listen()
	for want, spoil := range map[string]func(*Config){
		"gossip key":    func(c *Config) { c.Key = nil },
		"shorten":       func(c *Config) { c.Self.Name = strings.Repeat("n", memberlist.MetaMaxSize) },
		"can reach":     func(c *Config) { c.Self.Address = "0.0.0.0:7470" },
		"as HOST:PORT":  func(c *Config) { c.Self.Address = "localhost" },
		"has format 99": func(c *Config) { c.File += "2"; _ = os.WriteFile(c.File, []byte(`{"version":99}`), 0o600) },
	} {
		config := n.config
		spoil(&config)
		if _, err := Start(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestADamagedFileIsReplaced(t *testing.T) {
	nodes := newNodes(t, 2)
	if err := os.WriteFile(nodes[0].config.File, []byte(`{"version":1,"memb`), 0o600); err != nil {
		t.Fatal(err)
	}
	form(nodes)
	nodes[0].stop()
	if known := must(load(nodes[0].config.File, slog.Default())); len(known) != 2 {
		t.Errorf("saved %+v", known)
	}
}

func TestStopDoesNotWaitForASilentSeed(t *testing.T) {
	nodes := newNodes(t, 2)
	nodes[0].config.tune = func(c *memberlist.Config) { c.TCPTimeout = time.Hour }
	silent := nodes[1].listen()
	nodes[0].start(nodes[1].address())
	conn, _, _ := silent.Accept(t.Context(), pki.ServiceGossip)
	must(conn.Read(make([]byte, 1)))
	stopped := make(chan struct{})
	go func() { nodes[0].Stop(); close(stopped) }()
	select {
	case <-stopped:
	case <-time.After(patience):
		t.Error("Stop is waiting for the seed")
	}
}

func TestOnlySealedDatagramsReachMemberlist(t *testing.T) {
	n := newNodes(t, 1)[0]
	n.listen()
	tr := newTransport(t.Context(), n.config, netip.AddrPort{})
	go tr.readPackets()
	conn := must(net.Dial("udp", n.address()))
	defer conn.Close()
	secret := []byte("a packet that is longer than the seal's overhead")
	sealed := seal(n.config.Key, secret)
	if bytes.Contains(sealed, secret) || bytes.Equal(sealed, seal(n.config.Key, secret)) {
		t.Error("a datagram gives its contents away")
	}
	for i := range sealed {
		changed := slices.Clone(sealed)
		changed[i] ^= 1
		_, changedOK := unseal(n.config.Key, changed)
		if _, cutOK := unseal(n.config.Key, sealed[:i]); changedOK || cutOK {
			t.Fatalf("accepted damage at byte %d", i)
		}
	}
	for _, datagram := range [][]byte{{}, secret, seal(NewKey(), secret), seal(n.config.Key, []byte("\x00\xa4good"))} {
		must(conn.Write(datagram))
	}
	if packet := <-tr.PacketCh(); string(packet.Buf) != "\x00\xa4good" {
		t.Errorf("memberlist got %q", packet.Buf)
	}
}
