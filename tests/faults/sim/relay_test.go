package sim

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"time"

	"chubby/daemon/master"
	"chubby/daemon/relay"
	"chubby/internal/testkit/memnet"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

// startRelay opens the process to clients and to the other members' relays, as a daemon does.
func (p *process) startRelay(m *member) {
	c := p.cell
	p.relay = relay.Start(relay.Config{Upstream: p, Address: m.name + ":1", Logger: c.logger(m.name), Clock: func() time.Duration { return c.read(&m.clock) }})
	for service, serve := range map[string]func(net.Conn, string){"client": p.serveClient, "relay": p.serveRelay, "tunnel": p.serveTunnel} {
		p.ports = append(p.ports, c.network.Listen(m.host, service).Serve(serve))
	}
}

func (p *process) serveClient(conn net.Conn, from string) {
	if leader, _ := p.node.Leader(); p.cell.gathered && (p.cell.direct || leader != p.name) {
		p.Serve(conn, master.Origin{ID: from, Name: from, Admin: true})
		return
	}
	p.relay.ServeRemote(conn, relay.Remote{
		Credentials: from, Name: from, Admin: true, Replica: p,
		Direct: func(link *wire.Link, hello *wire.Hello) {
			p.Adopt(link, hello, master.Origin{ID: from, Name: from, Admin: true}, nil)
		},
	})
}

func (p *process) serveRelay(conn net.Conn, from string) {
	p.Serve(conn, master.Origin{ID: from, Name: from, Member: true, Replica: true})
}

func (p *process) serveTunnel(conn net.Conn, _ string) {
	defer conn.Close()
	ctx, cancel := context.WithTimeout(p.ctx, time.Second)
	defer cancel()
	route, err := p.Route(ctx)
	if err != nil {
		return
	}
	defer route.Conn.Close()
	ctx, end := wait.UntilClosed(p.ctx, route.Changed)
	defer end()
	for _, pair := range [][2]net.Conn{{conn, route.Conn}, {route.Conn, conn}} {
		go func() {
			defer end()
			_, _ = io.Copy(pair[0], pair[1])
		}()
	}
	<-ctx.Done()
}

// Route implements relay.Upstream.
func (p *process) Route(ctx context.Context) (relay.Route, error) {
	leader, changed := p.node.Leader()
	for ; leader == ""; leader, changed = p.node.Leader() {
		select {
		case <-changed:
		case <-ctx.Done():
			return relay.Route{}, ctx.Err()
		}
	}
	route := relay.Route{Changed: changed}
	if leader == p.name {
		var far net.Conn
		route.Changed = p.onceAwake(changed)
		if route.Conn, far = net.Pipe(); p.cell.direct {
			route.Adopt = func(*wire.Link, *wire.Hello, func(*wire.ServerMessage)) { panic("there is no local socket") }
		}
		go p.serveRelay(far, p.name)
		return route, nil
	}
	if p.cell.moves {
		route.Address = leader + ":1"
	}
	ctx, cancel := wait.UntilClosed(ctx, changed)
	defer cancel()
	var err error
	route.Conn, err = p.dialMember(ctx, leader, "relay")
	return route, err
}

// Detour implements relay.Upstream.
func (p *process) Detour(ctx context.Context) (relay.Route, error) {
	_, changed := p.node.Leader()
	conn, err := p.dialMember(ctx, p.cell.memberNames[rand.IntN(len(p.cell.memberNames))], "tunnel")
	return relay.Route{Conn: conn, Changed: changed}, err
}

// Stretch implements relay.Upstream.
func (p *process) Stretch(pause time.Duration) time.Duration { return pause }

func (p *process) dialMember(ctx context.Context, name, service string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return p.cell.network.Dial(ctx, memnet.Route{From: p.host, To: name}, service)
}
