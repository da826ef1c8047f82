package daemon

import (
	"context"
	"net"

	"chubby/daemon/discovery"
	"chubby/daemon/relay"
	"chubby/internal/pki"
	"chubby/internal/wire"
)

// agent is the role of a member that stores nothing. Its locator tells it who the master is.
type agent struct{ member *member }

func startAgent(m *member) agent {
	a := agent{m}
	m.tasks.Go(a.learnRevocations)
	if m.mayJoinAgain() {
		m.tasks.Go(m.checkNotForgotten)
	}
	m.keepKeys(m.locator.Keys, nil)
	m.accept(pki.ServiceClient, func(conn net.Conn, _ pki.Identity) {
		discovery.Redirect(conn, &m.master, func() *wire.Status { return a.Status(m.ctx) })
	})
	for _, service := range []string{pki.ServiceSpare, pki.ServiceRelay, pki.ServiceTunnel, pki.ServiceRaft, pki.ServiceEnrol, pki.ServiceKeys} {
		m.accept(service, func(conn net.Conn, _ pki.Identity) { conn.Close() })
	}
	return a
}

// learnRevocations fetches the list whenever a replica has a longer one. An agent has no roster, so it
// takes the list from the status.
func (a agent) learnRevocations() {
	for m := a.member; ; {
		select {
		case <-m.locator.MoreRevocations():
			a.Status(m.ctx)
		case <-m.ctx.Done():
			return
		}
	}
}

// Status implements role.
func (a agent) Status(ctx context.Context) *wire.Status {
	status := a.member.reporter.AgentStatus(ctx)
	a.member.revoke(status.Revoked)
	return status
}

// Route implements role.
func (a agent) Route(ctx context.Context) (relay.Route, error) {
	master, changed, err := a.member.master.Await(ctx)
	if err != nil {
		return relay.Route{}, err
	}
	conn, err := a.member.peers.DialMaster(ctx, master, changed)
	return relay.Route{Conn: conn, Changed: changed}, err
}
