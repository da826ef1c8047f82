package daemon

import (
	"bytes"
	"io"
	"net"
	"time"

	"chubby/internal/descriptors"
	"chubby/internal/pki"
	"chubby/internal/wire"
)

const maxHelloFrameBytes = 8 << 10

// accept serves each connection to a service on a goroutine of its own, until the port closes.
// Clients are served only while there are descriptors to spare, and other members always.
func (m *member) accept(service string, serve func(net.Conn, pki.Identity)) {
	m.tasks.Go(func() {
		for {
			conn, peer, err := m.port.Accept(m.ctx, service)
			if err != nil {
				return
			}
			switch service {
			case pki.ServiceClient:
				m.admit(conn, func(conn net.Conn) { serve(conn, peer) })
			case pki.ServiceRelay:
				go serve(&countedConn{conn, descriptors.Process().Charge(1), conn}, peer)
			default: // the port counts those who enrol among its strangers
				go serve(conn, peer)
			}
		}
	})
}

// admit waits while the lobby is full. The clients behind this one stay in the port, which bounds them.
func (m *member) admit(conn net.Conn, serve func(net.Conn)) {
	place := descriptors.Process().Enter(m.ctx, 1)
	if place == nil {
		return // the port has closed it
	}
	client := &countedConn{conn, place, conn}
	go func() {
		if !place.InLobby() || m.admitFromLobby(client) {
			serve(client)
		}
	}()
}

// admitFromLobby hears a client's Hello. It either puts that back to be read again, or turns the client away.
func (m *member) admitFromLobby(client *countedConn) bool {
	var heard bytes.Buffer
	client.in = io.TeeReader(io.LimitReader(client.Conn, maxHelloFrameBytes), &heard)
	link := wire.NewLink(client)
	_ = client.SetReadDeadline(time.Now().Add(descriptors.LobbyTimeout)) // fails only when closed
	var message wire.ClientMessage
	if _, payload, err := link.Receive(); err != nil || message.UnmarshalVT(payload) != nil || message.GetHello() == nil {
		link.Close()
		return false
	}
	refusal := client.place.Admit(message.GetHello(), m.log)
	if refusal == nil {
		_ = client.SetReadDeadline(time.Time{})
		client.in = io.MultiReader(&heard, client.Conn)
		return true
	}
	// A client takes any refusal for the cell's last word, and the master may well have room.
	if master, _ := m.master.get(); master.Member != m.self.ID {
		link.Send(0, &wire.ServerMessage{Body: &wire.ServerMessage_Redirect{Redirect: master}})
	} else if message.GetHello().Session == 0 {
		link.Send(0, &wire.ServerMessage{Body: &wire.ServerMessage_Refusal{Refusal: refusal}})
	}
	link.Finish()
	return false
}

// countedConn keeps its place in the budget of descriptors until it is closed.
type countedConn struct {
	net.Conn
	place *descriptors.Place
	in    io.Reader
}

func (c *countedConn) Read(p []byte) (int, error) { return c.in.Read(p) }

func (c *countedConn) Close() error {
	defer c.place.Leave()
	return c.Conn.Close()
}
