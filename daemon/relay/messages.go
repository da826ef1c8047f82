package relay

import (
	"cmp"
	"time"

	"chubby/internal/wire"
)

// This file takes each message of a client, and each that the master has for one, to the part that deals with it.

// handleMessages reads a client's messages on a shared link, until its connection ends. It takes the mutex.
func (c *client) handleMessages() {
	r := c.relay
	for attached := false; ; attached = true {
		size, err := c.link.NextSize()
		if err != nil {
			return
		}
		if size >= wire.SmallBytes && !attached {
			return
		}
		room := r.edits.await(c, size)
		var m wire.ClientMessage
		number, payload, err := c.receiveInto(room)
		valid := err == nil && number == 0 && m.UnmarshalVT(payload) == nil
		r.mu.Lock()
		valid = valid && !c.gone && c.handle(&m, payload, room)
		room.release()
		u, principal := c.uplink, c.principal
		r.mu.Unlock()
		if !valid {
			return
		}
		c.link.WaitUnsent(2 * wire.LaggingBytes) // only a client that ignores the protocol's windows ever waits here
		if u != nil && (m.GetCommand() != nil || m.GetQuery() != nil) {
			u.awaitBacklog(principal)
		}
	}
}

// handle reports whether the message was in its place.
func (c *client) handle(message *wire.ClientMessage, payload []byte, room *editRoom) bool {
	r := c.relay
	if c.attached == 0 {
		return c.attach(message.GetAttach().GetNumber())
	}
	switch m := message.Body.(type) {
	case *wire.ClientMessage_Command:
		return c.onCommand(m.Command, payload, room)
	case *wire.ClientMessage_Query:
		return c.onQuery(m.Query, payload)
	case *wire.ClientMessage_KeepAlive:
		r.keepAlives.add(c, m.KeepAlive)
	case *wire.ClientMessage_RenewCache:
		r.caches.onRenew(c, time.Duration(m.RenewCache.GetStamp()))
	case *wire.ClientMessage_Invalidated:
		r.caches.acknowledge(c.cache, m.Invalidated)
	case *wire.ClientMessage_CacheEmptied:
		r.caches.drop(c.cache)
	case *wire.ClientMessage_Unwatch:
		r.subscriptions.stop(c.watchers[m.Unwatch], nil)
	case *wire.ClientMessage_Ping:
		if r.onPing(c); c.uplink != nil {
			c.uplink.expectAnswer()
		}
	default:
		return false
	}
	return true
}

func (c *client) attach(number uint64) bool {
	if c.session == 0 || number == 0 {
		return false
	}
	c.attached = number
	c.uplink.link.Send(c.stream, &wire.ClientMessage{Body: &wire.ClientMessage_Attach{Attach: &wire.Attach{Number: number}}})
	c.relay.caches.dropSession(c.session, number)
	c.relay.placement.onAttach(c)
	return true
}

func (c *client) onQuery(q *wire.Query, payload []byte) bool {
	if q == nil || len(payload) > 5*wire.MaxPathBytes { // no client makes such a query
		return false
	}
	r := c.relay
	watch := q.Kind == wire.Query_WATCH || q.Kind == wire.Query_FOLLOW || q.Kind == wire.Query_FOLLOW_TREE
	leased := q.Leased && q.After == "" && (q.Kind == wire.Query_READ || q.Kind == wire.Query_STAT || q.Kind == wire.Query_LIST)
	if !watch && !leased || q.Needs() > wire.NewestCellVersion {
		return c.forwardQuery(q, payload)
	}
	switch err := cmp.Or(c.refusal, q.Validate()); {
	case err != nil:
		c.fail(q.Id, err)
	case watch:
		r.subscriptions.start(c, q)
	default:
		c.reads++
		r.store.read(c, q)
	}
	return c.reads <= maxQueries
}

// deliver implements stream. What the relay does not act on is passed on as it came, so that fields which this
// build does not know get through.
func (c *client) deliver(payload []byte) {
	switch kind, number := wire.Peek(payload); {
	case kind == wire.KindReply:
		c.forgetCommand(number)
		c.link.Forward(0, payload)
	case kind == wire.KindAnswer:
		c.link.Forward(0, payload)
		c.onAnswer(number, len(payload))
	case !c.uplink.isShared():
		c.notice(decode(payload))
		c.link.Forward(0, payload)
	default:
		c.deliverShared(payload)
	}
}

func (c *client) deliverShared(payload []byte) {
	r, message := c.relay, decode(payload)
	c.notice(message)
	switch m := message.GetBody().(type) {
	case *wire.ServerMessage_Welcome:
		c.session, c.principal, c.admin = m.Welcome.GetSession(), m.Welcome.GetPrincipal(), m.Welcome.GetAdmin()
		if m.Welcome.PatienceMs = uint32(r.patience().Milliseconds()); c.remote != nil {
			m.Welcome.Addresses = c.remote.Replica.Addresses()
		}
		if m.Welcome.Renewal != nil {
			c.keepAlive.heardAt = time.Now()
		}
		c.send(message)
	case *wire.ServerMessage_Renewal:
		r.keepAlives.renew(c, m.Renewal)
	case *wire.ServerMessage_Busy:
		c.resendLater(m.Busy)
	case *wire.ServerMessage_Refusal:
		c.refusal = m.Refusal
		c.link.Forward(0, payload)
		r.subscriptions.stopAll(c)
	default:
		c.link.Forward(0, payload)
	}
}
