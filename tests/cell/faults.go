package cell

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chubby/client"
	"chubby/internal/pki"
)

// Partition cuts the given members off from the other running ones, both ways, until Heal or until
// one is restarted. Clients still reach them all. The cell must be proxied.
func (c *Cell) Partition(side ...*Member) { c.t.Helper(); c.partition(side, false) }

// PartitionGossip is Partition for gossip alone: its datagrams, and the connections it falls back on.
func (c *Cell) PartitionGossip(side ...*Member) { c.t.Helper(); c.partition(side, true) }

func (c *Cell) partition(side []*Member, onlyGossip bool) {
	c.t.Helper()
	for _, m := range c.Members {
		for _, other := range c.Members {
			if other.Running() && slices.Contains(side, other) != slices.Contains(side, m) {
				c.block(m, other, onlyGossip)
			}
		}
	}
}

// CutBetween is Partition for the one link between two members. Both still reach all the others.
func (c *Cell) CutBetween(a, b *Member) {
	c.t.Helper()
	c.block(a, b, false)
	c.block(b, a, false)
}

// block stops the traffic that a member has with a caller.
func (c *Cell) block(m, caller *Member, onlyGossip bool) {
	c.t.Helper()
	if !c.options.Proxied {
		c.t.Fatal("a partition needs Options.Proxied")
	}
	host := hostOf(caller.Process())
	routes := slices.Concat(BothWays.routes(host+gossipSuffix), BothWays.routes(caller.Listen)) // datagrams come from that
	if !onlyGossip {
		routes = append(routes, BothWays.routes(host)...)
	}
	m.Proxy.network.Block(routes...)
}

func (c *Cell) launchDaemon(cmd *exec.Cmd) *Process {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	p := Launch(c.t, cmd)
	c.daemons = append(slices.DeleteFunc(slices.Clone(c.daemons), func(p *Process) bool { return !p.Running() }), p)
	return p
}

// diallerOf returns the daemon that made a connection, or nil for a client's.
func (c *Cell) diallerOf(conn net.Conn) *Process {
	c.mu.Lock()
	daemons := c.daemons
	c.mu.Unlock()
	p, err := diallerOf(conn, daemons)
	if err != nil {
		c.t.Errorf("cannot tell who made a connection: %v", err)
	}
	return p
}

// Isolate cuts a member off from every other member and from clients on the network. Its socket still works.
func (c *Cell) Isolate(m *Member) {
	c.t.Helper()
	c.Partition(m)
	m.Proxy.Drop(BothWays)
}

// Heal ends the faults of every member's proxy.
func (c *Cell) Heal() {
	for _, m := range c.Members {
		m.Proxy.Heal()
	}
}

// ConnectThroughProxy is Connect with a proxy of the session's own, between it and every member.
func (c *Cell) ConnectThroughProxy(options client.Options) (*client.Session, *Proxy) {
	c.t.Helper()
	if options.Credentials == "" {
		options.Credentials = c.Credentials
	}
	credentials, err := pki.LoadCredentials(options.Credentials)
	must(c.t, err)
	p := newProxy(c.t)
	options.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		back, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		near, front := net.Pipe()
		p.connect(front, back)
		conn := tls.Client(near, credentials.DialConfig(pki.ServiceClient, ""))
		if err := conn.HandshakeContext(ctx); err != nil {
			near.Close()
			return nil, err
		}
		return conn, nil
	}
	return c.Connect(options), p
}

// SocketProxy returns a proxy in front of the member's local socket, for programs in any language.
// Sessions of other processes that go through it are not witnessed.
func (m *Member) SocketProxy() *Proxy {
	m.t.Helper()
	p, path := newProxy(m.t), filepath.Join(m.TempDir(), "proxy.sock")
	p.listen("unix", path, strings.TrimPrefix(m.Socket, "unix:"))
	p.Address = "unix:" + path
	return p
}

// passPackets gives each sender a socket of its own, by which the member's replies find their way back.
func (p *Proxy) passPackets(front net.PacketConn, target *net.UDPAddr) {
	backs := map[string]net.Conn{}
	for buffer := make([]byte, chunkBytes); ; {
		n, sender, err := front.ReadFrom(buffer)
		if err != nil {
			break
		}
		if backs[sender.String()] == nil {
			back, err := net.DialUDP("udp", nil, target)
			if err != nil {
				continue
			}
			defer back.Close()
			backs[sender.String()] = back
			go p.returnPackets(back, front, sender)
		}
		back := backs[sender.String()]
		p.passPacket(ToMember, sender, buffer[:n], func(data []byte) { _, _ = back.Write(data) })
	}
}

func (p *Proxy) returnPackets(back net.Conn, front net.PacketConn, sender net.Addr) {
	for buffer := make([]byte, chunkBytes); ; {
		n, err := back.Read(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err == nil {
			p.passPacket(FromMember, sender, buffer[:n], func(data []byte) { _, _ = front.WriteTo(data, sender) })
		}
	}
}

func (p *Proxy) passPacket(d Direction, sender net.Addr, data []byte, send func([]byte)) {
	if fault := p.network.FaultOn(d.routes(sender.String())[0]); !fault.Blocked && !p.noPackets.Load() {
		data = slices.Clone(data)
		time.AfterFunc(fault.Delay, func() { send(data) })
	}
}
