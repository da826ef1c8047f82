package daemon

import (
	"context"
	"slices"
	"time"

	"chubby/daemon/consensus"
	"chubby/daemon/reconcile"
	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/membership"
)

// tendRoster starts the master's tasks that keep the roster up to date. They end with ctx.
func (r *replica) tendRoster(ctx context.Context) {
	m := r.member
	m.tasks.Go(func() { r.keys.Lead(ctx, m.logger) })
	m.tasks.Go(func() { reconcile.Credentials(ctx, r.server) })
	if m.settings.SecretFile != "" {
		m.tasks.Go(func() {
			reconcile.Secret(ctx, r.server, string(m.settings.SecretFile), m.identity.Authority.Certificate(), m.logger)
		})
	}
	m.tasks.Go(func() {
		reconcile.Agents(ctx, r.server, m.gossip.Members, time.Duration(m.settings.ForgetAgentAfter), m.logger)
	})
}

// retire is the Retire of enrol.Config.
func (r *replica) retire(ctx context.Context, old *wire.Member, successorAddress string) error {
	if address, answers := r.stillAnswers(ctx, old, successorAddress); answers {
		return wire.Errorf(wire.Code_ALREADY_EXISTS, "its member %q still answers at %s; stop that one, or give this host another --name", old.Name, address)
	}
	return r.voters.PrepareRemoval(ctx, old.Id)
}

// hasRun is the HasRun of enrol.Config.
func (r *replica) hasRun(id string) bool {
	return slices.ContainsFunc(r.node.Servers(), func(s consensus.Server) bool { return s.ID == id && (s.Voter || s.MatchIndex > 0) }) ||
		slices.ContainsFunc(r.member.gossip.Members(), func(m membership.Member) bool { return m.ID == id && m.Version != 0 })
}

// stillAnswers takes any sign of life: to Raft, to gossip, or to a call of its own.
func (r *replica) stillAnswers(ctx context.Context, old *wire.Member, successorAddress string) (address string, answers bool) {
	m := r.member
	address, known := m.gossip.Address(old.Id)
	if !known {
		address = old.Address
	}
	if slices.ContainsFunc(r.node.Servers(), func(s consensus.Server) bool {
		return s.ID == old.Id && time.Since(s.LastContact) <= m.settings.AnswerTimeout()
	}) {
		return address, true
	}
	// Gossip takes seconds to notice a death. There is no need to wait for that if the successor has the address.
	if old.Agent && address != successorAddress && slices.ContainsFunc(m.gossip.Members(), func(other membership.Member) bool { return other.ID == old.Id && other.Alive }) {
		return address, true
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	conn, err := m.port.Dial(ctx, address, pki.ServiceGossip, old.Id)
	if err == nil {
		conn.Close()
	}
	return address, err == nil
}
