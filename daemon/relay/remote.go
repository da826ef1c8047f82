package relay

import (
	"net"
	"time"

	"chubby/internal/wire"
)

// Remote is a client on the network, as a replica's port has authenticated it.
type Remote struct {
	Credentials, Name string
	Admin             bool
	Replica           Replica
	// Direct hands the client to this replica's own server, and returns when that has closed or finished the link.
	Direct func(link *wire.Link, hello *wire.Hello)
}

// Replica is what a client on the network is told of the cell. Its methods must not block.
type Replica interface {
	// Master says who leads, as far as this member knows.
	Master() (r *wire.Redirect, changed <-chan struct{})
	Addresses() []string
}

// ServeRemote takes over a client's connection to a replica's port.
func (r *Relay) ServeRemote(conn net.Conn, from Remote) {
	c := r.newClient(conn)
	c.remote = &from
	_ = conn.SetReadDeadline(time.Now().Add(r.config.timing.hello)) // fails only when closed
	if c.readHello() != nil {
		return
	}
	hello := c.hello
	hello.Peer = &wire.Peer{User: from.Name, Privileged: from.Admin, Credentials: from.Credentials}
	if hello.Version != wire.Version || hello.Status || hello.Locate || hello.Death != nil || hello.Digest != 0 || hello.Share != nil || hello.Resume != nil {
		from.Direct(c.link, hello) // it wants no session, or is to be refused
	} else if c.awaitUplink(from.Replica) != nil {
		go c.serve() // greeting it has grown this goroutine's stack, which thousands of clients would keep
	}
}

// AnnounceAddresses tells the clients on the network where the replicas now are. One that stays
// connected while every other replica is replaced would otherwise know no address when it next needs one.
func (r *Relay) AnnounceAddresses() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.clients {
		if c.remote != nil && c.session != 0 {
			c.send(&wire.ServerMessage{Body: &wire.ServerMessage_Addresses{Addresses: &wire.Addresses{Replicas: c.remote.Replica.Addresses()}}})
		}
	}
}
