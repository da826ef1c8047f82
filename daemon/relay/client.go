package relay

import (
	"errors"
	"net"
	"os"
	"time"

	"chubby/internal/descriptors"
	"chubby/internal/local"
	"chubby/internal/wire"
)

// This file takes a client from its Hello to the end of its connection.

const maxHelloBytes = 4 << 10

// client is one connection, on the local socket or the network, and its stream on the uplink.
type client struct {
	relay  *Relay
	conn   net.Conn
	link   *wire.Link
	hello  *wire.Hello        // with its true Peer
	remote *Remote            // nil on the local socket
	place  *descriptors.Place // nil on the network

	// The rest is guarded by Relay.mu.
	uplink *uplink // nil while it has no stream
	stream uint32
	gone   bool

	process   *local.Process // to be witnessed; nil once the relay has taken it over, or never will
	witnessed *witnessed

	// The rest is used only on a shared link. These come from its Welcome and its Attach.
	session   uint64
	principal string
	admin     bool
	attached  uint64      // the Attach's number
	refusal   *wire.Error // the master has said that the session is over

	calls       calls
	keepAlive   keepAlive
	cache       *clientCache // nil until it asks for a cache lease
	awaitsLease bool
	reads       int // that the store has yet to answer
	deferred    []*wire.Query
	watchers    map[uint64]*watcher
	lagging     []*watcher
	paged       []*watcher // followers of subtrees that are behind; a goroutine runs pageTrees while there are any
	trips       trips
	draining    bool // a goroutine waits for it to read what it has been sent
	unponged    bool
}

func (r *Relay) newClient(conn net.Conn) *client {
	return &client{relay: r, conn: conn, link: r.config.Budget.NewLink(conn)}
}

func (c *client) lease() time.Duration {
	return min(max(time.Duration(c.hello.LeaseMs)*time.Millisecond, wire.MinLease), wire.MaxLease)
}

// mayRead applies a read list from the master.
func (c *client) mayRead(readers *wire.Principals) bool {
	return c.admin || wire.Admits(readers.GetNames(), c.principal)
}

func (c *client) send(m *wire.ServerMessage) { c.link.Send(0, m) }

func (c *client) fail(id uint64, err *wire.Error) {
	c.send(&wire.ServerMessage{Body: &wire.ServerMessage_Answer{Answer: &wire.Answer{Id: id, Error: err}}})
}

func (c *client) refuse(err *wire.Error) {
	c.send(&wire.ServerMessage{Body: &wire.ServerMessage_Refusal{Refusal: err}})
	c.link.Finish()
}

// turnAway refuses a new client. A session that exists would end at any refusal, so it is only hung up on,
// and tries again.
func (c *client) turnAway(refusal *wire.Error) {
	if c.hello.Session != 0 {
		c.link.Close()
	} else {
		c.refuse(refusal)
	}
}

// readHello clears the connection's deadline, or else closes it.
func (c *client) readHello() error {
	var m wire.ClientMessage
	size, err := c.link.NextSize()
	if err == nil && size <= maxHelloBytes {
		var payload []byte
		if _, payload, err = c.link.Receive(); err == nil {
			err = m.UnmarshalVT(payload)
		}
	}
	if c.hello = m.GetHello(); err != nil || c.hello == nil {
		c.link.Close()
		return errors.Join(errors.New("it did not begin with a Hello"), err)
	}
	return c.conn.SetReadDeadline(time.Time{})
}

// awaitUplink holds a client until there is a master. It closes the link and returns nil if the client hangs up,
// or speaks, which it may not before it has been answered. Meanwhile a replica, unless it is nil, tells the client
// where else to try. It takes the mutex.
func (c *client) awaitUplink(replica Replica) *uplink {
	r := c.relay
	current := func() (*uplink, <-chan struct{}) {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.uplink, r.routed.Next()
	}
	u, routed := current()
	if u != nil {
		return u
	}
	heard := make(chan error, 1)
	go func() {
		_, err := c.link.NextSize()
		heard <- err
	}()
	for ; u == nil; u, routed = current() {
		var changed <-chan struct{}
		if replica != nil {
			var master *wire.Redirect
			master, changed = replica.Master()
			c.send(&wire.ServerMessage{Body: &wire.ServerMessage_Redirect{Redirect: master}})
		}
		select {
		case <-routed:
			continue
		case <-changed:
			continue
		case <-heard:
		case <-r.ctx.Done():
		}
		c.link.Close()
		return nil
	}
	_ = c.conn.SetReadDeadline(time.Unix(1, 0)) // ends the goroutine's wait, so that another can read the link
	if !os.IsTimeout(<-heard) {
		c.link.Close()
		return nil
	}
	_ = c.conn.SetReadDeadline(time.Time{})
	return u
}

// serve has the master's server or the relay read the client's messages, until its connection ends. It takes the mutex.
func (c *client) serve() {
	r := c.relay
	defer c.release()
	r.mu.Lock()
	u := r.uplink
	if u == nil || r.ctx.Err() != nil { // it has just gone, and the client will try again
		r.mu.Unlock()
		c.link.Close()
		return
	}
	if direct := r.placement.handOver(c, u); direct != nil {
		r.mu.Unlock()
		direct()
		return
	}
	if r.clients[c] = struct{}{}; c.remote != nil {
		r.remotes++
	}
	stream := u.open(c, helloMessage(c.hello))
	c.uplink, c.stream = u, stream
	r.mu.Unlock()
	if u.isShared() {
		c.handleMessages()
	} else {
		c.passMessages(u, stream)
	}
	c.link.Close()
}

// passMessages is for a link that is not shared. The master gets the client's messages as they are.
//
// A link closes when too much is unsent, so one client that floods could cut off all the others. It is made to
// wait instead. Large payloads wait much sooner than small ones, which lets KeepAlives pass them.
func (c *client) passMessages(u *uplink, stream uint32) {
	for {
		number, payload, err := c.link.Receive()
		if err != nil || number != 0 || len(payload) == 0 {
			return
		}
		if len(payload) < wire.SmallBytes {
			u.link.WaitUnsent(wire.MaxUnsentBytes / 2)
			u.link.Forward(stream, payload)
			continue
		}
		u.bulk.Lock()
		u.link.WaitUnsent(wire.AnswerWindowBytes)
		u.link.Forward(stream, payload)
		u.bulk.Unlock()
	}
}

// end implements stream. A client that has attached its session is kept for the next master.
func (c *client) end(broken bool) {
	shared := c.uplink.isShared()
	c.uplink.link.Withdraw(c.stream)
	switch c.uplink = nil; {
	case !broken:
		c.link.Finish()
		c.forget()
	case !shared || c.attached == 0 || c.refusal != nil:
		c.drop()
	}
}

// resume takes a client that was kept to a new master, with all that it is waiting for.
func (c *client) resume(u *uplink) {
	c.hello.Session, c.hello.Term = c.session, 0
	c.hello.Resume = &wire.Resume{Number: c.attached, SilentMs: uint32(c.keepAlive.silence().Milliseconds())}
	c.uplink, c.stream = u, u.open(c, helloMessage(c.hello))
	c.resendCalls()
	c.relay.keepAlives.resend(c)
}

// drop closes the client's connection. Its session lives on.
func (c *client) drop() {
	c.link.Close()
	c.forget()
}

// forget takes the client out of everything, apart from its cache while the lease on that runs. It may be repeated.
func (c *client) forget() {
	if c.gone {
		return
	}
	r := c.relay
	if _, served := r.clients[c]; served && c.remote != nil {
		r.remotes--
	}
	delete(r.clients, c)
	delete(r.placement.leaving, c)
	if c.gone = true; c.uplink != nil {
		c.uplink.link.Withdraw(c.stream)
		c.uplink.hangUp(c.principal, c.stream)
		c.uplink = nil
	}
	c.forgetCalls()
	r.subscriptions.stopAll(c)
	r.caches.onClientGone(c)
	if c.deferred = nil; c.reads > 0 {
		r.store.reviewSoon()
	}
}

// release is called once, when the client's link has been closed or finished. It takes the mutex.
func (c *client) release() {
	r := c.relay
	r.mu.Lock()
	c.forget()
	process := c.process
	if c.process = nil; c.witnessed != nil {
		r.disconnected(c.witnessed)
	}
	r.mu.Unlock()
	process.Close()
}

// whenDrained has onDrained called once the client has read most of what it was sent.
func (c *client) whenDrained() {
	if c.draining {
		return
	}
	c.draining = true
	go func() {
		c.link.WaitUnsent(wire.AnswerWindowBytes)
		c.relay.mu.Lock()
		defer c.relay.mu.Unlock()
		if c.draining = false; !c.gone {
			c.sendCredit()
			c.relay.subscriptions.catchUp(c)
			c.relay.store.retryDeferred(c)
		}
	}()
}
