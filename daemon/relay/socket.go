package relay

import (
	"context"
	"errors"
	"net"
	"time"

	"chubby/internal/descriptors"
	"chubby/internal/local"
	"chubby/internal/quick"
	"chubby/internal/wire"
)

// This file takes in the programs that connect to the local socket.

const (
	acceptPause          = 50 * time.Millisecond // after an error, such as running out of descriptors
	descriptorsPerClient = 2                     // its connection, and its local.Process
)

// ServeSocket accepts the clients of a listener from local.Listen, until Stop closes it. It does not block.
func (r *Relay) ServeSocket(listener net.Listener) {
	r.running.Go(func() {
		<-r.ctx.Done()
		listener.Close()
	})
	r.running.Go(func() { r.acceptLoop(listener) })
}

func (r *Relay) acceptLoop(listener net.Listener) {
	for failing := false; ; {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			if place := r.config.descriptors.Enter(r.ctx, descriptorsPerClient); place != nil {
				r.running.Go(func() { r.serveLocal(quick.Conn(conn), place) })
			} else {
				conn.Close()
			}
		case r.ctx.Err() != nil || errors.Is(err, net.ErrClosed):
			return
		default:
			if !failing {
				r.log.Warn("cannot accept local connections", "error", err)
			}
			time.Sleep(acceptPause)
		}
		failing = err != nil
	}
}

func (r *Relay) serveLocal(conn net.Conn, place *descriptors.Place) {
	defer context.AfterFunc(r.ctx, func() { conn.Close() })()
	c, peer, err := r.greetLocal(conn, place)
	if err != nil {
		r.log.Debug("dropped a local connection", "error", err)
		return
	}
	switch hello := c.hello; {
	case hello.Death != nil || hello.Locate || hello.Share != nil || hello.Resume != nil:
		c.refuse(wire.Errorf(wire.Code_PERMISSION_DENIED, "only a member may send this Hello"))
	case hello.Status:
		c.send(&wire.ServerMessage{Body: &wire.ServerMessage_Status{Status: r.config.Status(r.ctx)}})
		c.link.Finish()
	case r.admitLocal(c, peer):
		go c.serve() // greeting it has grown this goroutine's stack, which thousands of clients would keep
		return
	}
	c.release()
}

// greetLocal reads the Hello and replaces whatever it claims of its peer. On error conn is closed.
func (r *Relay) greetLocal(conn net.Conn, place *descriptors.Place) (*client, local.Peer, error) {
	patience := r.config.timing.hello
	if place.InOverflow() {
		patience = descriptors.OverflowTimeout
	}
	_ = conn.SetReadDeadline(time.Now().Add(patience)) // fails only when closed
	peer, err := local.Identify(conn)
	if err != nil {
		conn.Close()
		place.Leave()
		return nil, peer, err
	}
	place.Own(peer.User + "@this host")
	c := r.newClient(place.Bind(conn))
	c.place, c.process = place, peer.Process
	if err := c.readHello(); err != nil {
		c.release()
		return nil, peer, err
	}
	witnessed := c.hello.Witness && peer.Process != nil && peer.Is(c.hello.Pid, c.hello.PidNamespace)
	c.hello.Peer = &wire.Peer{User: peer.User, Pid: peer.PID, Privileged: peer.Privileged, Witnessed: witnessed}
	if !witnessed {
		c.process.Close()
		c.process = nil
		place.Keep(1)
	}
	return c, peer, nil
}

// admitLocal waits until there is a master and the client's Hello is complete. Or else it turns the client away,
// and returns false.
func (r *Relay) admitLocal(c *client, peer local.Peer) bool {
	if refusal := c.place.Admit(c.hello, peer.Privileged, r.log); refusal != nil {
		c.turnAway(refusal)
		return false
	}
	if peer.Hidden {
		r.hidden.Do(func() {
			r.log.Warn("/proc hides other users' processes from this daemon (hidepid), so their programs count as in a container: " +
				"they are container:UID, and root is no administrator; run the daemon in the group that the mount's gid= option names")
		})
	}
	if c.awaitUplink(nil) == nil {
		return false
	}
	if err := r.nameUser(peer, c.hello); err != nil {
		r.log.Debug("turned a local client away", "error", err)
		c.turnAway(wire.Errorf(wire.Code_UNAVAILABLE, "%v; try again when it is back", err))
		return false
	}
	return true
}
