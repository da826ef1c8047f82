package relay

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"chubby/internal/wire"
)

// What a client may have unanswered. One that keeps to its windows stays well below.
const (
	maxCommands = 4 * wire.MaxCallsInFlight
	maxQueries  = 4 * wire.QueryWindow
)

const (
	// busyPause is how long a command waits after the master has had no room for it.
	busyPause = 50 * time.Millisecond
	// callOverheadBytes is counted for each call that is kept, beside its payload.
	callOverheadBytes = 96
)

// calls is what a client has asked of the master and not yet heard back on. The client's connection outlasts a
// fail-over, so it does not know to ask again. The relay does that for it, just as the client would have.
type calls struct {
	commands map[uint64]command // by seq
	queries  map[uint64][]byte  // by ID
	credit   int                // bytes of large answers that the client has been sent, and the master not told of
}

type command struct {
	payload []byte
	room    *editRoom
}

// keep returns a payload that stays valid, and counts it against the budget.
func (c *client) keep(payload []byte) []byte {
	c.link.Charge(len(payload) + callOverheadBytes)
	if len(payload) < wire.SmallBytes {
		return bytes.Clone(payload)
	}
	return payload
}

func (c *client) forward(payload []byte) {
	if u := c.uplink; u != nil {
		u.link.ForwardAs(c.principal, c.stream, payload)
		u.expectAnswer()
	}
}

func (c *client) onCommand(m *wire.Command, payload []byte, room *editRoom) bool {
	if m == nil || len(c.calls.commands) >= maxCommands {
		return false
	}
	if abandon := m.GetAbandon(); abandon != nil { // which may never be answered now
		c.forgetCommand(abandon.Seq)
	}
	if m.GetCloseSession() != nil { // a client empties its cache before it says that
		c.relay.caches.drop(c.cache)
	}
	if c.forgetCommand(m.Seq); c.calls.commands == nil {
		c.calls.commands = map[uint64]command{}
	}
	kept := command{payload: c.keep(payload)}
	if m.GetEdit() != nil {
		kept.room = room.take()
	}
	c.calls.commands[m.Seq] = kept
	c.forward(kept.payload)
	c.relay.placement.countTrip(c)
	return true
}

func (c *client) forgetCommand(seq uint64) {
	if kept, ok := c.calls.commands[seq]; ok {
		delete(c.calls.commands, seq)
		c.link.Charge(-len(kept.payload) - callOverheadBytes)
		kept.room.release()
	}
}

func (c *client) resendLater(seq uint64) {
	u := c.uplink
	c.relay.after(busyPause, func() {
		if kept, ok := c.calls.commands[seq]; ok && c.uplink == u {
			c.forward(kept.payload)
		}
	})
}

func (c *client) forwardQuery(q *wire.Query, payload []byte) bool {
	if c.forgetQuery(q.Id); c.calls.queries == nil {
		c.calls.queries = map[uint64][]byte{}
	}
	c.calls.queries[q.Id] = c.keep(payload)
	c.forward(c.calls.queries[q.Id])
	c.relay.placement.countTrip(c)
	return len(c.calls.queries) <= maxQueries
}

func (c *client) forgetQuery(id uint64) {
	if payload, ok := c.calls.queries[id]; ok {
		delete(c.calls.queries, id)
		c.link.Charge(-len(payload) - callOverheadBytes)
	}
}

// onAnswer follows an answer that has been passed on.
func (c *client) onAnswer(id uint64, size int) {
	if c.forgetQuery(id); size >= wire.SmallBytes && c.uplink.isShared() {
		c.calls.credit += size
		c.sendCredit()
	}
}

// sendCredit lets the master send more large answers, once the client has read most of those before.
func (c *client) sendCredit() {
	switch {
	case c.calls.credit == 0 || c.uplink == nil:
	case c.link.Unsent() > wire.AnswerWindowBytes:
		c.whenDrained()
	default:
		c.uplink.link.Send(c.stream, &wire.ClientMessage{Body: &wire.ClientMessage_Credit{Credit: uint64(c.calls.credit)}})
		c.calls.credit = 0
	}
}

func (c *client) resendCalls() {
	c.calls.credit = 0
	if len(c.calls.commands) > 0 {
		for _, seq := range slices.Sorted(maps.Keys(c.calls.commands)) {
			c.forward(c.calls.commands[seq].payload)
		}
	}
	for _, payload := range c.calls.queries {
		c.forward(payload)
	}
}

func (c *client) forgetCalls() {
	for _, kept := range c.calls.commands {
		kept.room.release()
	}
	c.calls = calls{}
}
