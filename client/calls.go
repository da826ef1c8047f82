package client

import (
	"maps"
	"slices"

	"chubby/internal/wire"
)

// call is a command or a query on its way. It gets its number when it is first sent, so one that
// is given up before then leaves no trace in the cell.
type call struct {
	command *wire.Command
	query   *wire.Query
	bytes   int    // of an edit
	hold    *Hold  // that an acquire is for
	watch   *Watch // that a query starts

	number     uint64 // seq or query ID; 0 until sent
	after      uint64 // it is sent only when the barriers up to this one are gone
	barrier    uint64 // its own place among the barriers, or 0
	cacheEpoch uint64
	unwanted   bool
	withheld   bool // from the master that it was last sent to, which is too old for it

	done   chan struct{} // closed when one of the following is set
	result *wire.Result
	answer *wire.Answer
	leased bool // the answer came under a cache lease
	err    error
}

// The lanes of calls that wait to be sent. Each has its own window, so none holds up another.
const (
	laneQueries = iota
	laneEdits
	laneOthers
	lanes
)

// calls is all that a session has asked and not yet heard back on. Session.mu guards it.
type calls struct {
	waiting     [lanes][]*call
	commands    map[uint64]*call // sent, by seq
	queries     map[uint64]*call // sent, by ID
	editBytes   int              // of the sent edits
	lastSeq     uint64
	lastQuery   uint64
	acks        []uint64 // replies that the cell may forget
	barriers    []uint64 // commands that nobody waits for, and that later calls must not pass
	lastBarrier uint64
}

func (c *call) lane() int {
	switch {
	case c.query != nil:
		return laneQueries
	case c.bytes > 0:
		return laneEdits
	}
	return laneOthers
}

func (c *call) finish(err error) {
	c.err = err
	close(c.done)
}

func (c *call) finished() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func commandMessage(c *wire.Command) *wire.ClientMessage {
	return &wire.ClientMessage{Body: &wire.ClientMessage_Command{Command: c}}
}

func queryMessage(q *wire.Query) *wire.ClientMessage {
	return &wire.ClientMessage{Body: &wire.ClientMessage_Query{Query: q}}
}

// start queues a call, and sends it if nothing is in its way.
func (s *Session) start(c *call) {
	c.done, c.after = make(chan struct{}), s.lastBarrier
	if s.err != nil {
		c.finish(s.err)
		return
	}
	s.hurrySearch()
	s.waiting[c.lane()] = append(s.waiting[c.lane()], c)
	s.pump()
}

func (s *Session) inFlight() int {
	return len(s.commands) + len(s.waiting[laneEdits]) + len(s.waiting[laneOthers]) + len(s.waiting[laneQueries])
}

// pump sends the waiting calls that may go.
func (s *Session) pump() {
	for lane, queue := range s.waiting {
		sent := 0
		for sent < len(queue) && s.maySend(queue[sent]) {
			s.transmit(queue[sent])
			sent++
		}
		clear(queue[:sent])
		if sent == len(queue) {
			s.waiting[lane] = queue[:0]
		} else {
			s.waiting[lane] = queue[sent:]
		}
	}
}

func (s *Session) maySend(c *call) bool {
	switch {
	case s.link == nil, len(s.barriers) > 0 && s.barriers[0] <= c.after:
		return false
	case c.query != nil:
		return len(s.queries) < wire.QueryWindow
	}
	return len(s.commands) < wire.MaxCallsInFlight*3/2 && s.editBytes+c.bytes <= wire.CommandWindowBytes
}

func (s *Session) transmit(c *call) {
	s.expectAnswer()
	if c.query != nil {
		s.lastQuery++
		c.number, c.query.Id, c.cacheEpoch = s.lastQuery, s.lastQuery, s.cacheEpoch
		s.queries[c.number] = c
		if c.watch != nil {
			c.watch.id = c.number
			s.watches[c.number] = c.watch
		}
		s.sendCall(c)
		return
	}
	s.lastSeq++
	c.number, c.command.Seq = s.lastSeq, s.lastSeq
	// A master of version 1 loses the acknowledgements of a command that it refuses.
	if !c.command.NeedsPreparing() && !s.withholds(c) {
		n := min(len(s.acks), wire.MaxCallsInFlight)
		c.command.Acks, s.acks = s.acks[:n:n], s.acks[n:]
	}
	if c.hold != nil {
		c.hold.request = c.number
	}
	s.commands[c.number] = c
	s.editBytes += c.bytes
	s.sendCall(c)
}

// flushAcks acknowledges a pile of replies when no command comes along to do it. Until then every
// replica keeps them.
func (s *Session) flushAcks() {
	const pile = 256
	if len(s.acks) >= pile && s.inFlight() == 0 {
		s.start(&call{command: &wire.Command{Op: &wire.Command_Edit{Edit: &wire.Edit{}}}})
	}
}

// resendCalls repeats on a new link all that was unanswered on the old one.
func (s *Session) resendCalls() {
	for _, seq := range slices.Sorted(maps.Keys(s.commands)) {
		s.sendCall(s.commands[seq])
	}
	for id, c := range s.queries {
		if c.unwanted {
			delete(s.queries, id)
			continue
		}
		c.cacheEpoch = s.cacheEpoch
		s.sendCall(c)
	}
	s.pump()
}

func (s *Session) onReply(reply *wire.Reply) {
	c := s.commands[reply.GetSeq()]
	if c == nil || reply.Result == nil {
		return // a duplicate, or abandoned
	}
	s.forget(c)
	s.acks = append(s.acks, c.number)
	if i, found := slices.BinarySearch(s.barriers, c.barrier); found {
		s.barriers = slices.Delete(s.barriers, i, i+1)
	}
	c.result = reply.Result
	if c.hold != nil && c.result.Error == nil {
		s.onGrant(c.hold, c.result.Token)
	}
	c.finish(c.result.Error.Err())
	s.pump()
}

func (s *Session) forget(c *call) {
	delete(s.commands, c.number)
	s.editBytes -= c.bytes
}

func (s *Session) onAnswer(answer *wire.Answer) {
	if w := s.watches[answer.GetId()]; w != nil {
		w.onStart(answer)
	}
	c := s.queries[answer.GetId()]
	if c == nil {
		return
	}
	delete(s.queries, c.number)
	c.answer = answer
	if c.query.Leased {
		c.leased = s.opts.Clock() < s.cacheUntil
		if answer.Cacheable && c.cacheEpoch == s.cacheEpoch {
			s.remember(c.query, answer)
		}
	}
	c.finish(nil)
	s.pump()
}

// failCalls ends every call, since the session has ended.
func (s *Session) failCalls(cause error) {
	for _, c := range s.commands {
		c.finish(c.givenUp(cause))
	}
	for _, c := range s.queries {
		c.finish(cause)
	}
	for _, c := range slices.Concat(s.waiting[:]...) {
		c.finish(cause)
	}
	s.calls = calls{lastSeq: s.lastSeq}
}
