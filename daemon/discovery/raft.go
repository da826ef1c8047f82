package discovery

import (
	"context"
	"fmt"
	"net"

	"chubby/daemon/consensus"
	"chubby/daemon/port"
	"chubby/internal/pki"
	"chubby/membership"
)

// RaftNetwork returns the network for this member's Raft. It finds members by gossip, and knows them by their certificates.
func (p *Peers) RaftNetwork() consensus.Network {
	return raftNetwork{p.config.Port, p.config.Gossip, p.config.Port.Listener(pki.ServiceRaft)}
}

type raftNetwork struct {
	port     *port.Port
	gossip   *membership.Gossip
	listener *port.Listener
}

func (n raftNetwork) Dial(ctx context.Context, id string) (net.Conn, error) {
	address, known := n.gossip.Address(id)
	if !known {
		return nil, fmt.Errorf("the address of member %s is not known yet", id)
	}
	return n.port.Dial(ctx, address, pki.ServiceRaft, id)
}

func (n raftNetwork) Accept() (net.Conn, string, error) {
	conn, peer, err := n.listener.Accept()
	return conn, peer.ID, err
}

func (n raftNetwork) Close() error { return n.listener.Close() }
