package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"chubby/internal/wait"
	"chubby/internal/wire"
)

// settleTimeout is how long a caller that gives up waits for the cell to agree. Nothing depends on it. But
// a program whose lock request has timed out may tell another to go ahead, which should not find the
// first still in the queue.
const settleTimeout = 40 * time.Millisecond

// run sends a call and waits for its end or that of the context.
func (s *Session) run(ctx context.Context, c *call) error {
	if err := s.begin(ctx, c); err != nil {
		return err
	}
	return s.awaitCall(ctx, c)
}

// begin is the first half of run. Unless it fails, awaitCall must follow.
func (s *Session) begin(ctx context.Context, c *call) error {
	if ctx.Err() != nil {
		return interrupted(ctx)
	}
	c.task = s.taskOf(ctx)
	s.mu.Lock()
	if s.calls.inFlight() >= wire.MaxCallsInFlight {
		s.mu.Unlock()
		if s.awaitAbandoned(ctx); ctx.Err() != nil {
			return interrupted(ctx)
		}
		s.mu.Lock()
	}
	if s.calls.inFlight() >= wire.MaxCallsInFlight {
		s.mu.Unlock()
		return wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the session has %d calls in flight, which is the limit; wait for some to end", wire.MaxCallsInFlight)
	}
	cork := s.calls.cork()
	s.calls.start(c)
	s.mu.Unlock()
	cork.Pull()
	return nil
}

func (s *Session) awaitCall(ctx context.Context, c *call) error {
	select {
	case <-c.done:
	case <-ctx.Done():
	}
	if !c.finished() {
		if err := s.giveUp(ctx, c); err != nil {
			return err
		}
	}
	if c.withheld && (c.answer != nil || c.result != nil) {
		return s.tooOld(ctx, c)
	}
	return c.err
}

// giveUp withdraws a call and says why, or returns nil if the call has just finished.
func (s *Session) giveUp(ctx context.Context, c *call) error {
	s.mu.Lock()
	if c.finished() {
		s.mu.Unlock()
		return nil
	}
	err, abandon := c.unanswered(s.whyUnansweredLocked(ctx)), s.calls.withdraw(c)
	s.mu.Unlock()
	if abandon != nil {
		wait.SleepOrWake(context.Background(), settleTimeout, abandon.done)
	}
	return err
}

func (s *Session) whyUnansweredLocked(ctx context.Context) error {
	err := interrupted(ctx)
	if errors.Is(err, ErrTimeout) && (s.conn.searching() || s.status.state == Jeopardy) {
		return wire.Errorf(wire.Code_UNAVAILABLE, "the cell has no master that can be reached; `chubby status` shows which members are running")
	}
	return err
}

// tooOld is the error of a call that was withheld. It names the replicas to upgrade, as a later master would.
func (s *Session) tooOld(ctx context.Context, c *call) error {
	status, _ := askStatus(ctx, &s.opts, s.endpoints) // the error will do without the names
	var outdated []string
	for _, m := range status.GetMembers() {
		if m.Role != "agent" && m.Version < c.needs() {
			outdated = append(outdated, m.Name)
		}
	}
	err := wire.TooOld(c.needs(), outdated)
	if len(outdated) > 0 && !slices.ContainsFunc(status.Members, func(m *wire.MemberStatus) bool { return m.Version != 0 }) {
		err.Message += "; a member of version 1 has answered, and cannot tell which of them are done"
	}
	return err
}

// awaitRelease waits for a command that frees a lock or a file, and reports whether it was answered in time.
// Such a command is never withdrawn: if the context ends first, it goes on as a barrier.
func (s *Session) awaitRelease(ctx context.Context, c *call) bool {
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
		s.calls.makeBarrier(c)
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
