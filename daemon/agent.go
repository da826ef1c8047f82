package daemon

import (
	"context"
	"net"
	"time"

	"chubby/daemon/relay"
	"chubby/internal/pki"
	"chubby/internal/wire"
)

const helloTimeout = 10 * time.Second

// agent is a member that stores nothing, and only follows the master.
type agent struct{ *locator }

func startAgent(m *member, socket string) (*agent, error) {
	if err := m.startNetwork(); err != nil {
		return nil, err
	}
	a := &agent{newLocator(m)}
	m.onStop(a.start())
	m.tasks.Go(a.learnRevocations)
	m.accept(pki.ServiceClient, a.serveClient)
	for _, service := range []string{pki.ServiceRelay, pki.ServiceRaft, pki.ServiceEnrol} {
		m.accept(service, func(conn net.Conn, _ pki.Identity) { conn.Close() })
	}
	_, err := m.startRelay(socket, a)
	return a, err
}

func (a *agent) learnRevocations() {
	for {
		select {
		case <-a.behind:
			a.Status(a.ctx)
		case <-a.ctx.Done():
			return
		}
	}
}

// Route implements relay.Upstream.
func (a *agent) Route(ctx context.Context) (relay.Route, error) {
	master, changed, err := a.awaitMaster(ctx)
	if err != nil {
		return relay.Route{}, err
	}
	return a.routeTo(ctx, master, changed)
}

// serveClient answers a client on the network with the status, or sends it on to the master.
func (a *agent) serveClient(conn net.Conn, _ pki.Identity) {
	link := wire.NewLink(conn)
	defer link.Finish()
	_ = conn.SetReadDeadline(time.Now().Add(helloTimeout))
	var message wire.ClientMessage
	if _, payload, err := link.Receive(); err != nil || message.UnmarshalVT(payload) != nil {
		return
	}
	if message.GetHello().GetStatus() {
		link.Send(0, &wire.ServerMessage{Body: &wire.ServerMessage_Status{Status: a.Status(a.ctx)}})
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	gone := make(chan struct{})
	go func() {
		_, _, _ = link.Receive() // a client that has had no Welcome has nothing more to say
		close(gone)
	}()
	for {
		master, changed := a.master.get()
		link.Send(0, &wire.ServerMessage{Body: &wire.ServerMessage_Redirect{Redirect: master}})
		select {
		case <-changed:
		case <-gone:
			return
		}
	}
}
