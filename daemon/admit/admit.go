// Package admit hands out the connections to a member's port, within the budget of file descriptors.
// Package descriptors explains that budget and its overflow.
package admit

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"time"

	"chubby/daemon/discovery"
	"chubby/daemon/port"
	"chubby/internal/descriptors"
	"chubby/internal/pki"
	"chubby/internal/wire"
)

const maxHelloFrameBytes = 8 << 10

// Config is what Serve needs of its member.
type Config struct {
	Self   string // the member's ID
	Port   *port.Port
	Master *discovery.MasterView
	Logger *slog.Logger
}

// Serve gives each connection to a service to serve, on a goroutine of its own, until the port closes or ctx
// ends. Clients are served only while there are descriptors to spare, and other members always.
func Serve(ctx context.Context, config Config, service string, serve func(net.Conn, pki.Identity)) {
	for {
		conn, peer, err := config.Port.Accept(ctx, service)
		if err != nil {
			return
		}
		switch service {
		case pki.ServiceClient:
			config.admitClient(ctx, conn, peer, func(conn net.Conn) { serve(conn, peer) })
		case pki.ServiceSpare:
			go config.keepSpare(ctx, conn, peer, func(conn net.Conn) { serve(conn, peer) })
		case pki.ServiceRelay:
			go serve(descriptors.Process().Charge(1).Bind(conn), peer)
		case pki.ServiceTunnel:
			go serve(descriptors.Process().Charge(2).Bind(conn), peer)
		default: // those who enrol have no certificate, and the port bounds them itself
			go serve(conn, peer)
		}
	}
}

// keepSpare holds a connection that a client of another replica has opened in case that one fails. It is admitted
// like any other once the client speaks. Until then it is the first to go when descriptors are short.
func (c Config) keepSpare(ctx context.Context, conn net.Conn, peer pki.Identity, serve func(net.Conn)) {
	giveBack := descriptors.Process().Lend(conn)
	if giveBack == nil {
		conn.Close()
		return
	}
	first := make([]byte, 1)
	_, err := io.ReadFull(conn, first)
	if giveBack(); err != nil {
		conn.Close()
		return
	}
	c.admitClient(ctx, readsFrom{conn, io.MultiReader(bytes.NewReader(first), conn)}, peer, serve)
}

// admitClient waits while the overflow is full. The clients behind this one stay in the port, which bounds them.
func (c Config) admitClient(ctx context.Context, conn net.Conn, peer pki.Identity, serve func(net.Conn)) {
	place := descriptors.Process().Enter(ctx, 1)
	if place == nil {
		return // the member is stopping, and the port has closed the connection
	}
	place.Own(peer.Name)
	conn = place.Bind(conn)
	go func() {
		if !place.InOverflow() {
			serve(conn)
		} else if admitted := c.admitFromOverflow(conn, peer.Role == pki.RoleAdmin, place); admitted != nil {
			serve(admitted)
		}
	}()
}

// admitFromOverflow reads a client's Hello, since a session that is coming back has room where a new one has none.
// It returns a connection on which that Hello can be read again, or turns the client away and returns nil.
func (c Config) admitFromOverflow(conn net.Conn, admin bool, place *descriptors.Place) net.Conn {
	var heard bytes.Buffer
	link := wire.NewLink(readsFrom{conn, io.TeeReader(io.LimitReader(conn, maxHelloFrameBytes), &heard)})
	_ = conn.SetReadDeadline(time.Now().Add(descriptors.OverflowTimeout)) // fails only when closed
	var message wire.ClientMessage
	if _, payload, err := link.Receive(); err != nil || message.UnmarshalVT(payload) != nil || message.GetHello() == nil {
		link.Close()
		return nil
	}
	refusal := place.Admit(message.GetHello(), admin, c.Logger)
	if refusal == nil {
		_ = conn.SetReadDeadline(time.Time{})
		return readsFrom{conn, io.MultiReader(&heard, conn)}
	}
	// A client gives up at any refusal, and a session ends. But the master may have room where this member has
	// none. So only the master refuses, and only a new client: a session is just hung up on, and tries again.
	if master, _ := c.Master.Get(); master.Member != c.Self {
		link.Send(0, &wire.ServerMessage{Body: &wire.ServerMessage_Redirect{Redirect: master}})
	} else if message.GetHello().Session == 0 {
		link.Send(0, &wire.ServerMessage{Body: &wire.ServerMessage_Refusal{Refusal: refusal}})
	}
	link.Finish()
	return nil
}

// readsFrom is a connection whose reads go through another reader.
type readsFrom struct {
	net.Conn
	in io.Reader
}

func (c readsFrom) Read(p []byte) (int, error) { return c.in.Read(p) }
