package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"chubby/internal/wire"
)

// settleTimeout is how long a caller that gives up waits for the cell to agree. Nothing depends
// on it, but those whom the caller tells next should not find it still in a queue.
const settleTimeout = 40 * time.Millisecond

// run sends a call and waits for its end or that of the context.
func (s *Session) run(ctx context.Context, c *call) error {
	if ctx.Err() != nil {
		return interrupted(ctx)
	}
	s.mu.Lock()
	if s.inFlight() >= wire.MaxCallsInFlight {
		s.mu.Unlock()
		return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the session has %d calls in flight, which is the limit; wait for some to end", wire.MaxCallsInFlight)
	}
	s.start(c)
	s.mu.Unlock()
	select {
	case <-c.done:
		if c.withheld && (c.answer != nil || c.result != nil) {
			return s.tooOld(ctx, c)
		}
		return c.err
	case <-ctx.Done():
	}
	abandon, err := s.giveUp(ctx, c)
	if abandon != nil {
		sleep(context.Background(), settleTimeout, abandon.done)
	}
	return err
}

// giveUp withdraws a call, unless it has just ended. It returns the abandon that it sent, if any.
func (s *Session) giveUp(ctx context.Context, c *call) (*call, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.finished() {
		return nil, c.err
	}
	err := c.givenUp(s.whyUnanswered(ctx))
	switch {
	case c.number == 0:
		s.waiting[c.lane()] = slices.DeleteFunc(s.waiting[c.lane()], func(w *call) bool { return w == c })
		s.pump()
	case c.query != nil:
		c.unwanted = true
	default:
		s.forget(c)
		s.acks = append(s.acks, c.command.Acks...) // it may never arrive
		abandon := &call{
			command: &wire.Command{Op: &wire.Command_Abandon{Abandon: &wire.Abandon{Seq: c.number}}},
			done:    make(chan struct{}),
		}
		s.transmit(abandon)
		s.makeBarrier(abandon)
		s.pump()
		if s.link != nil {
			return abandon, err
		}
	}
	return nil, err
}

// givenUp is the error of a call that gets no answer. A lock request is always undone, so only
// other commands leave a doubt.
func (c *call) givenUp(cause error) error {
	if c.command != nil && c.number != 0 && c.hold == nil {
		return outcomeUnknown(cause)
	}
	return cause
}

func (s *Session) whyUnanswered(ctx context.Context) error {
	err := interrupted(ctx)
	if errors.Is(err, ErrTimeout) && (s.stopSearch != nil || s.state == Jeopardy) {
		return wire.Errorf(wire.Code_UNAVAILABLE, "the cell has no master that can be reached; `chubby status` shows which members are running")
	}
	return err
}

// makeBarrier holds back the calls that start from now on until c is answered.
func (s *Session) makeBarrier(c *call) {
	s.lastBarrier++
	c.barrier = s.lastBarrier
	s.barriers = append(s.barriers, c.barrier)
}

// letGo waits for a command that frees something. It goes on after the context ends, and reports
// whether it was answered in time.
func (s *Session) letGo(ctx context.Context, c *call) bool {
	ctx, cancel := s.opts.bound(ctx)
	defer cancel()
	select {
	case <-c.done:
		return c.result != nil
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !c.finished() {
		s.makeBarrier(c)
	}
	return c.result != nil
}

// command runs a command within the session's timeout.
func (s *Session) command(ctx context.Context, command *wire.Command) (*wire.Result, error) {
	if err := command.Validate(); err != nil {
		return nil, err
	}
	ctx, cancel := s.opts.bound(ctx)
	defer cancel()
	c := &call{command: command, bytes: command.GetEdit().SizeVT()}
	if err := s.run(ctx, c); err != nil {
		return nil, err
	}
	return c.result, nil
}

// query runs a query within the session's timeout.
func (s *Session) query(ctx context.Context, query *wire.Query) (*wire.Answer, error) {
	if err := query.Validate(); err != nil {
		return nil, err
	}
	ctx, cancel := s.opts.bound(ctx)
	defer cancel()
	c := &call{query: query}
	if err := s.run(ctx, c); err != nil {
		return nil, err
	}
	return c.answer, c.answer.Error.Err()
}

// pages runs the queries that next returns, until an answer is the last. The first call of next
// gets nil, and each later one the answer before.
func (s *Session) pages(ctx context.Context, next func(*wire.Answer) *wire.Query) ([]*wire.Answer, error) {
	var pages []*wire.Answer
	for last := (*wire.Answer)(nil); last == nil || last.More; pages = append(pages, last) {
		var err error
		if last, err = s.query(ctx, next(last)); err != nil {
			return nil, err
		}
	}
	return pages, nil
}

// lastOf returns the last of a page's items, or nil, whose getters give zero values.
func lastOf[T any](items []*T) *T {
	if len(items) == 0 {
		return nil
	}
	return items[len(items)-1]
}
