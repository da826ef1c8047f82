package client

import (
	"chubby/internal/wait"
	"chubby/internal/wire"
)

// call is a command or a query on its way. It gets its number when it is first sent, so one that
// is given up before then leaves no trace in the cell. An empty call, which is neither,
// sends nothing: it finishes as soon as no barrier holds it back.
type call struct {
	command *wire.Command
	query   *wire.Query
	bytes   int    // of an edit
	hold    *Hold  // that an acquire is for
	watch   *Watch // that a query starts
	release bool   // it frees a lock or an ephemeral file
	task    *Task  // that made the call, or nil

	number    uint64 // seq or query ID; 0 until sent
	after     rank   // it is sent only when the barriers up to this one are gone
	barrier   rank   // its own, or zero if it is no barrier
	emptyings uint64 // the cache's count when it was sent
	unwanted  bool   // a query that was given up
	withheld  bool   // from the master that it was last sent to, which is too old for it

	done   chan struct{} // closed when one of the following is set
	result *wire.Result
	answer *wire.Answer
	leased bool // the answer came under a cache lease
	err    error
}

func (c *call) finish(err error) {
	c.err = err
	close(c.done)
}

func (c *call) finished() bool { return wait.IsClosed(c.done) }

// unanswered is the error of a call that will get no answer. A command that was sent may have applied.
// For a lock request that does not matter, since it is always undone.
func (c *call) unanswered(cause error) error {
	if c.command != nil && c.number != 0 && c.hold == nil {
		return outcomeUnknown(cause)
	}
	return cause
}

// needs returns the cell version that a call needs.
func (c *call) needs() uint32 {
	if c.query != nil {
		return c.query.Needs()
	}
	return c.command.Needs()
}

func commandMessage(c *wire.Command) *wire.ClientMessage {
	return &wire.ClientMessage{Body: &wire.ClientMessage_Command{Command: c}}
}

func queryMessage(q *wire.Query) *wire.ClientMessage {
	return &wire.ClientMessage{Body: &wire.ClientMessage_Query{Query: q}}
}
