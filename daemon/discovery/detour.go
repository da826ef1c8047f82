package discovery

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	"chubby/daemon/port"
	"chubby/internal/wait"
	"chubby/membership"
)

// DialDetour connects a relay to the master through the next of the other replicas, for when the direct way is cut.
func (p *Peers) DialDetour(ctx context.Context, master *MasterView) (net.Conn, error) {
	leader, _ := master.Get()
	others := slices.DeleteFunc(p.OtherReplicas(), func(m membership.Member) bool { return m.ID == leader.Member })
	if len(others) == 0 {
		return nil, errors.New("there is no other replica to go through")
	}
	slices.SortFunc(others, func(a, b membership.Member) int { return strings.Compare(a.ID, b.ID) })
	via := others[p.detours.Add(1)%uint64(len(others))]
	ctx, cancel := context.WithTimeout(ctx, 2*p.config.AnswerTimeout)
	defer cancel()
	return p.config.Port.DialThrough(ctx, via.Address, via.ID)
}

// ServeTunnel is the other end of DialDetour. It passes the connection on to the master, until that changes.
func (p *Peers) ServeTunnel(ctx context.Context, conn net.Conn, master *MasterView) {
	awaiting, cancel := context.WithTimeout(ctx, 2*p.config.AnswerTimeout)
	defer cancel()
	leader, changed, err := master.Await(awaiting)
	if err != nil {
		conn.Close()
		return
	}
	ctx, end := wait.UntilClosed(ctx, changed)
	defer end()
	port.Tunnel(ctx, conn, leader.Address)
}
