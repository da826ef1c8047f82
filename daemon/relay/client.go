package relay

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"chubby/internal/descriptors"
	"chubby/internal/local"
	"chubby/internal/wire"
)

const (
	maxHelloBytes        = 4 << 10
	descriptorsPerClient = 2 // its connection, and the hold on its process
)

// client is one local connection.
type client struct {
	conn *tap
	link *wire.Link
	peer local.Peer
}

func (c *client) deliver(payload []byte) { c.link.Forward(0, payload) }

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

// turnAway lets a session that exists try again, since any refusal would end it.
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
	switch {
	case err != nil:
		r.log.Debug("dropped a local connection", "error", err)
	case hello.Death != nil || hello.Locate:
		refusal := wire.Errorf(wire.Code_PERMISSION_DENIED, "only a member may send this Hello")
		c.answer(&wire.ServerMessage{Body: &wire.ServerMessage_Refusal{Refusal: refusal}})
	case hello.Status:
		c.answer(&wire.ServerMessage{Body: &wire.ServerMessage_Status{Status: r.config.Status(r.ctx)}})
	default:
		r.serveSession(c, hello)
	}
}

func (r *Relay) serveSession(c *client, hello *wire.Hello) {
	if refusal := c.conn.place.Admit(hello, r.log); refusal != nil {
		c.turnAway(hello, refusal)
		return
	}
	if c.peer.Hidden {
		r.hidden.Do(func() {
			r.log.Warn("/proc hides other users' processes from this daemon (hidepid), so their programs count as in a container: " +
				"they are container:UID, and root is no administrator; run the daemon in the group that the mount's gid= option names")
		})
	}
	t := r.awaitTrunk(c)
	if t == nil {
		c.link.Close()
		return
	}
	if err := r.nameUser(t, c.peer, hello); err != nil {
		r.log.Debug("turned a local client away", "error", err)
		c.turnAway(hello, wire.Errorf(wire.Code_UNAVAILABLE, "%v; try again when it is back", err))
		return
	}
	c.connect(t, hello)
}

// greet reads the Hello and replaces whatever it claims of its peer. On error conn is closed.
func (r *Relay) greet(conn net.Conn, place *descriptors.Place) (*client, *wire.Hello, error) {
	patience := r.config.timing.hello
	if place.InLobby() {
		patience = descriptors.LobbyTimeout
	}
	_ = conn.SetReadDeadline(time.Now().Add(patience)) // fails only when closed
	peer, err := local.Identify(conn)
	if err != nil {
		conn.Close()
		place.Leave()
		return nil, nil, err
	}
	c := &client{conn: &tap{Conn: conn, relay: r, place: place, process: peer.Process}, peer: peer}
	c.link = wire.NewLink(c.conn)
	hello, err := readHello(c.link)
	if err != nil {
		c.link.Close()
		return nil, nil, err
	}
	_ = conn.SetReadDeadline(time.Time{})
	witnessed := hello.Witness && peer.Process != nil && peer.Is(hello.Pid, hello.PidNamespace)
	hello.Peer = &wire.Peer{User: peer.User, Pid: peer.PID, Privileged: peer.Privileged, Witnessed: witnessed}
	c.conn.expect(hello)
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

// awaitTrunk holds a client until there is a master. It returns nil if the
// client hangs up, or speaks, which it may not before it has been answered.
func (r *Relay) awaitTrunk(c *client) *trunk {
	t, routed := r.currentTrunk()
	if t != nil {
		return t
	}
	heard := make(chan error, 1)
	go func() {
		_, _, err := c.link.Receive()
		heard <- err
	}()
	for ; t == nil; t, routed = r.currentTrunk() {
		select {
		case <-heard:
			return nil
		case <-routed:
		}
	}
	_ = c.conn.SetReadDeadline(time.Unix(1, 0)) // takes the link back from the goroutine
	if !os.IsTimeout(<-heard) {
		return nil
	}
	_ = c.conn.SetReadDeadline(time.Time{})
	return t
}

// connect starts a new goroutine for the rest of the client's life, which needs
// a much smaller stack than greeting it did.
func (c *client) connect(t *trunk, hello *wire.Hello) {
	switch {
	case t.route.Adopt != nil:
		// It has a number only so that it is closed with the trunk.
		if number := t.open(c, nil); number != 0 {
			c.conn.afterClose(func() { t.remove(number) })
			go t.route.Adopt(c.link, hello)
			return
		}
	default:
		if number := t.open(c, hello); number != 0 {
			go c.pump(t, number)
			return
		}
	}
	c.link.Close()
}

func (c *client) pump(t *trunk, number uint32) {
	defer c.link.Close()
	defer t.hangUp(number)
	for {
		stream, payload, err := c.link.Receive()
		if err != nil || stream != 0 || len(payload) == 0 {
			return
		}
		t.forward(number, payload)
	}
}
