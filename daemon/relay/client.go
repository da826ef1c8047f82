package relay

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"chubby/internal/descriptors"
	"chubby/internal/local"
	"chubby/internal/wire"
)

const (
	maxHelloBytes        = 4 << 10
	descriptorsPerClient = 2 // its connection, and its local.Process
)

// client is one local connection, and its stream on the uplink.
type client struct {
	relay *Relay
	conn  net.Conn
	link  *wire.Link
	place *descriptors.Place
	peer  local.Peer

	mayWitness bool // it asked for that, and is the process that it says it is; set by greet

	mu      sync.Mutex     // guards the rest
	key     sessionKey     // of its Hello, and then of its Welcome
	process *local.Process // until the relay has taken it over, or never will
	session *witnessed     // once the relay has
}

// deliver passes on the payload that came, so that fields which this build does not know get through.
func (c *client) deliver(payload []byte) {
	c.notice(decode(payload))
	c.link.Forward(0, payload)
}

// notice sees a message from the master before the client does, and follows its session's beginning and end.
// It accepts nil.
func (c *client) notice(m *wire.ServerMessage) {
	welcome, expired := m.GetWelcome(), m.GetRefusal().GetCode() == wire.Code_SESSION_EXPIRED
	if !c.mayWitness || !welcome.GetWitnessed() && !expired {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if expired {
		c.relay.sessionEnded(c.key)
	} else if c.process != nil {
		c.key.session = welcome.Session
		c.session, c.process = c.relay.witness(c.key, c.process), nil
		c.place.Keep(1)
	}
}

// release is called once, when the client's link has been closed or finished.
func (c *client) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.process.Close()
	c.process = nil
	if c.session != nil {
		c.relay.disconnected(c.session)
	}
}

func (c *client) end(broken bool) {
	if broken {
		c.link.Close()
	} else {
		c.link.Finish()
	}
}

// answer sends a last message.
func (c *client) answer(m *wire.ServerMessage) {
	c.link.Send(0, m)
	c.link.Finish()
}

// turnAway refuses a new client. A session that exists would end at any refusal, so it is only hung up on,
// and tries again.
func (c *client) turnAway(hello *wire.Hello, refusal *wire.Error) {
	if hello.Session != 0 {
		c.link.Close()
		return
	}
	c.answer(&wire.ServerMessage{Body: &wire.ServerMessage_Refusal{Refusal: refusal}})
}

func (r *Relay) serve(conn net.Conn, place *descriptors.Place) {
	unbind := context.AfterFunc(r.ctx, func() { conn.Close() })
	defer unbind()
	c, hello, err := r.greet(conn, place)
	if err != nil {
		r.log.Debug("dropped a local connection", "error", err)
		return
	}
	switch {
	case hello.Death != nil || hello.Locate:
		refusal := wire.Errorf(wire.Code_PERMISSION_DENIED, "only a member may send this Hello")
		c.answer(&wire.ServerMessage{Body: &wire.ServerMessage_Refusal{Refusal: refusal}})
	case hello.Status:
		c.answer(&wire.ServerMessage{Body: &wire.ServerMessage_Status{Status: r.config.Status(r.ctx)}})
	default:
		if u := r.admit(c, hello); u != nil && c.connect(u, hello) {
			return
		}
	}
	c.release()
}

// admit returns the uplink for a client that wants a session, once there is one and the Hello is complete.
// Or else it turns the client away, and returns nil.
func (r *Relay) admit(c *client, hello *wire.Hello) *uplink {
	if refusal := c.place.Admit(hello, c.peer.Privileged, r.log); refusal != nil {
		c.turnAway(hello, refusal)
		return nil
	}
	if c.peer.Hidden {
		r.hidden.Do(func() {
			r.log.Warn("/proc hides other users' processes from this daemon (hidepid), so their programs count as in a container: " +
				"they are container:UID, and root is no administrator; run the daemon in the group that the mount's gid= option names")
		})
	}
	u := r.awaitUplink(c)
	if u == nil {
		c.link.Close()
		return nil
	}
	if err := r.nameUser(u, c.peer, hello); err != nil {
		r.log.Debug("turned a local client away", "error", err)
		c.turnAway(hello, wire.Errorf(wire.Code_UNAVAILABLE, "%v; try again when it is back", err))
		return nil
	}
	return u
}

// greet reads the Hello and replaces whatever it claims of its peer. On error conn is closed.
func (r *Relay) greet(conn net.Conn, place *descriptors.Place) (*client, *wire.Hello, error) {
	patience := r.config.timing.hello
	if place.InOverflow() {
		patience = descriptors.OverflowTimeout
	}
	_ = conn.SetReadDeadline(time.Now().Add(patience)) // fails only when closed
	peer, err := local.Identify(conn)
	if err != nil {
		conn.Close()
		place.Leave()
		return nil, nil, err
	}
	c := &client{relay: r, conn: place.Bind(conn), place: place, peer: peer, process: peer.Process}
	c.link = wire.NewLink(c.conn)
	hello, err := readHello(c.link)
	if err != nil {
		c.link.Close()
		c.release()
		return nil, nil, err
	}
	_ = conn.SetReadDeadline(time.Time{})
	c.mayWitness = hello.Witness && peer.Process != nil && peer.Is(hello.Pid, hello.PidNamespace)
	hello.Peer = &wire.Peer{User: peer.User, Pid: peer.PID, Privileged: peer.Privileged, Witnessed: c.mayWitness}
	c.key = sessionKey{session: hello.Session, key: hello.Key, pid: hello.Pid}
	if !c.mayWitness {
		c.process.Close()
		c.process = nil
		place.Keep(1)
	}
	return c, hello, nil
}

func readHello(link *wire.Link) (*wire.Hello, error) {
	_, payload, err := link.Receive()
	if err != nil {
		return nil, err
	}
	var m wire.ClientMessage
	if len(payload) > maxHelloBytes || m.UnmarshalVT(payload) != nil || m.GetHello() == nil {
		return nil, errors.New("it did not begin with a Hello")
	}
	return m.GetHello(), nil
}

// awaitUplink holds a client until there is a master. It returns nil if the
// client hangs up, or speaks, which it may not before it has been answered.
func (r *Relay) awaitUplink(c *client) *uplink {
	u, routed := r.currentUplink()
	if u != nil {
		return u
	}
	heard := make(chan error, 1)
	go func() {
		_, _, err := c.link.Receive()
		heard <- err
	}()
	for ; u == nil; u, routed = r.currentUplink() {
		select {
		case <-heard:
			return nil
		case <-routed:
		}
	}
	_ = c.conn.SetReadDeadline(time.Unix(1, 0)) // ends the goroutine's Receive, so that another can read the link
	if !os.IsTimeout(<-heard) {
		return nil
	}
	_ = c.conn.SetReadDeadline(time.Time{})
	return u
}

// connect hands the client to the master, and returns false if the uplink has closed meanwhile. The client then
// lives on a new goroutine, since greeting it has grown this one's stack, which thousands of clients would keep.
func (c *client) connect(u *uplink, hello *wire.Hello) bool {
	adopt, first := u.route.Adopt, hello
	if adopt != nil {
		first = nil // nothing goes over the uplink; the client has a stream only so that it is closed with it
	}
	number := u.open(c, first)
	if number == 0 {
		c.link.Close()
		return false
	}
	go func() {
		defer c.release()
		if adopt != nil {
			adopt(c.link, hello, c.notice)
			u.remove(number)
		} else {
			c.forward(u, number)
		}
	}()
	return true
}

// forward passes the client's messages to the master, until its connection ends.
func (c *client) forward(u *uplink, number uint32) {
	defer c.link.Close()
	defer u.hangUp(number)
	for {
		stream, payload, err := c.link.Receive()
		if err != nil || stream != 0 || len(payload) == 0 {
			return
		}
		u.forward(number, payload)
	}
}
