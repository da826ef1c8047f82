package client

import (
	"maps"
	"math"
	"slices"
	"sort"

	"chubby/internal/wire"
)

// The lanes of calls that wait to be sent. Each has its own window, so that a release, say, never waits
// behind megabytes of writes.
const (
	laneQueries = iota
	laneEdits
	laneReleases
	laneOthers
	laneEmpty
	lanes
)

func laneOf(c *call) int {
	switch {
	case c.query != nil:
		return laneQueries
	case c.command == nil:
		return laneEmpty
	case c.release:
		return laneReleases
	case c.bytes > 0:
		return laneEdits
	}
	return laneOthers
}

// callQueue is all that a session has asked and not yet heard back on.
type callQueue struct {
	conn   *connection
	status *status
	lease  *leaseTimer
	cache  *cache

	waiting   [lanes][]*call
	commands  map[uint64]*call // sent, by seq
	queries   map[uint64]*call // sent, by ID
	editBytes int              // of the sent edits
	lastSeq   uint64
	lastQuery uint64
	acks      []uint64 // replies that the cell may forget
	ackStats  int      // in those replies
	barriers  barriers
}

// inFlight counts the calls that count against wire.MaxCallsInFlight.
func (q *callQueue) inFlight() int {
	n := len(q.commands)
	for _, queue := range q.waiting[:laneEmpty] {
		n += len(queue)
	}
	return n
}

// unanswered reports whether any call has been sent and not answered.
func (q *callQueue) unanswered() bool { return len(q.commands)+len(q.queries) > 0 }

// cork lets the caller of a lone call write it. That cannot block: every earlier call has been answered, so the
// connection's buffer is all but empty. Calls that overlap are better left to share the writes of the link's goroutine.
func (q *callQueue) cork() wire.Cork {
	if !q.conn.up() || q.unanswered() {
		return wire.Cork{}
	}
	return q.conn.link.Cork()
}

// start queues a call, and sends it if nothing is in its way.
func (q *callQueue) start(c *call) {
	c.done, c.after = make(chan struct{}), q.barriers.latest(c.task)
	if q.status.ended() {
		c.finish(q.status.err)
		return
	}
	q.conn.hurrySearch()
	// The call of an abandoned task goes ahead of those that wait for that task. All others go last.
	queue := q.waiting[laneOf(c)]
	place := sort.Search(len(queue), func(i int) bool { return queue[i].after.compare(c.after) > 0 })
	q.waiting[laneOf(c)] = slices.Insert(queue, place, c)
	q.sendWaiting()
}

// sendWaiting sends the waiting calls that may go.
func (q *callQueue) sendWaiting() {
	for lane, queue := range q.waiting {
		sent := 0
		for sent < len(queue) && q.maySend(queue[sent]) {
			q.sendFirst(queue[sent])
			sent++
		}
		clear(queue[:sent])
		if sent == len(queue) {
			q.waiting[lane] = queue[:0]
		} else {
			q.waiting[lane] = queue[sent:]
		}
	}
}

func (q *callQueue) maySend(c *call) bool {
	switch {
	case q.barriers.holdBack(c):
		return false
	case laneOf(c) == laneEmpty:
		return true
	case !q.conn.up():
		return false
	case c.query != nil:
		return len(q.queries) < wire.QueryWindow
	}
	// The window is wider than the program's limit, to leave room for releases and abandons.
	return len(q.commands) < wire.MaxCallsInFlight*3/2 && q.editBytes+c.bytes <= wire.CommandWindowBytes
}

// sendFirst numbers a call and sends it.
func (q *callQueue) sendFirst(c *call) {
	if laneOf(c) == laneEmpty {
		c.finish(nil)
		return
	}
	q.lease.expectAnswer()
	if c.query != nil {
		q.lastQuery++
		c.number, c.query.Id = q.lastQuery, q.lastQuery
		q.queries[c.number] = c
		if c.watch != nil {
			c.watch.register(c.number)
		}
		q.send(c)
		return
	}
	q.lastSeq++
	c.number, c.command.Seq = q.lastSeq, q.lastSeq
	// A master of version 1 loses the acknowledgements of a command that it refuses.
	if !c.command.NeedsPreparing() && !q.withholds(c) {
		n := min(len(q.acks), wire.MaxCallsInFlight)
		c.command.Acks, q.acks = q.acks[:n:n], q.acks[n:]
		q.ackStats = 0
	}
	if c.hold != nil {
		c.hold.request = c.number
	}
	q.commands[c.number] = c
	q.editBytes += c.bytes
	q.send(c)
}

// withholds reports whether the master must not see a call. One of version 1 would skip a field that it
// does not know, such as a write's condition, and do the rest. Later ones refuse the call themselves.
func (q *callQueue) withholds(c *call) bool {
	return q.conn.newestVersion == wire.CellVersion1 && c.needs() > wire.CellVersion1
}

// send is for a call that has its number. In place of one that is withheld goes one that any master
// refuses, so that the answer takes the usual way.
func (q *callQueue) send(c *call) {
	c.withheld, c.emptyings = q.withholds(c), q.cache.emptyings
	switch {
	case c.query != nil && q.conn.renewalFirst:
	case c.withheld && c.query != nil:
		q.conn.send(queryMessage(&wire.Query{Id: c.number, Kind: math.MaxInt32, Path: "/"}))
	case c.withheld:
		q.conn.send(commandMessage(&wire.Command{Seq: c.number}))
	case c.query != nil:
		q.conn.send(queryMessage(c.query))
	default:
		q.conn.send(commandMessage(c.command))
	}
}

// resendCommands repeats on a new link those that were unanswered on the old one.
func (q *callQueue) resendCommands() {
	for _, seq := range slices.Sorted(maps.Keys(q.commands)) {
		q.send(q.commands[seq])
	}
}

func (q *callQueue) resendQueries() {
	for id, c := range q.queries {
		if c.unwanted {
			delete(q.queries, id)
		} else {
			q.send(c)
		}
	}
	q.sendWaiting()
}

// flushAcks acknowledges a pile of replies when no command has come along to do it. Until then every
// replica keeps them, and a few idle importers could use up the room that the cell has for all replies.
func (q *callQueue) flushAcks() {
	const pile = 8
	if len(q.acks)+q.ackStats >= pile && q.conn.up() && len(q.waiting[laneOthers]) == 0 {
		q.start(&call{command: &wire.Command{Op: &wire.Command_Edit{Edit: &wire.Edit{}}}})
	}
}

// takeReply returns the command that a reply is for, which the caller must finish. It returns nil for a
// duplicate, and for a command that was abandoned.
func (q *callQueue) takeReply(reply *wire.Reply) *call {
	c := q.commands[reply.GetSeq()]
	if c == nil || reply.Result == nil {
		return nil
	}
	q.forget(c)
	q.acks, q.ackStats = append(q.acks, c.number), q.ackStats+len(reply.Result.Stats)
	q.barriers.lift(c.barrier)
	c.result = reply.Result
	return c
}

// takeAnswer is takeReply for a query.
func (q *callQueue) takeAnswer(answer *wire.Answer) *call {
	c := q.queries[answer.GetId()]
	if c != nil {
		delete(q.queries, c.number)
		c.answer = answer
	}
	return c
}

func (q *callQueue) finish(c *call, err error) {
	c.finish(err)
	q.sendWaiting()
}

func (q *callQueue) forget(c *call) {
	delete(q.commands, c.number)
	q.editBytes -= c.bytes
}

// makeBarrier holds back the calls that start from now on until c is answered.
func (q *callQueue) makeBarrier(c *call) { c.barrier = q.barriers.raise(c.task) }

// withdraw gives up an unfinished call. If that takes a command, it returns that, unless there is no link for it.
func (q *callQueue) withdraw(c *call) (abandon *call) {
	defer q.sendWaiting()
	switch {
	case c.number == 0:
		q.waiting[laneOf(c)] = slices.DeleteFunc(q.waiting[laneOf(c)], func(w *call) bool { return w == c })
	case c.query != nil:
		c.unwanted = true // it keeps its place in the window until it is answered
	default:
		q.forget(c)
		q.acks = append(q.acks, c.command.Acks...) // it may never arrive
		abandon = &call{command: &wire.Command{Op: &wire.Command_Abandon{Abandon: &wire.Abandon{Seq: c.number}}}, task: c.task, done: make(chan struct{})}
		q.sendFirst(abandon)
		q.makeBarrier(abandon)
	}
	if !q.conn.up() {
		return nil
	}
	return abandon
}

// failAll ends every call, since the session has ended.
func (q *callQueue) failAll(cause error) {
	for _, c := range q.commands {
		c.finish(c.unanswered(cause))
	}
	for _, c := range q.queries {
		c.finish(cause)
	}
	for _, c := range slices.Concat(q.waiting[:]...) {
		c.finish(cause)
	}
	q.waiting, q.commands, q.queries, q.acks, q.barriers = [lanes][]*call{}, nil, nil, nil, barriers{}
}
