package client

import (
	"context"
	"sync"
	"sync/atomic"
)

// Task is work with a session that runs on a goroutine of its own, and that its owner can give up without
// waiting for it. A language binding runs each of its non-blocking calls as one.
type Task struct {
	session  atomic.Pointer[Session] // that it works with. A Client's task has none until there is one.
	binding  sync.Mutex              // orders a change of session and Abandon
	ctx      context.Context         // carries the task to the calls that it makes
	cancel   context.CancelFunc
	returned chan struct{} // closed when the work has returned

	// latest is the rank of the last barrier that the task's own calls wait for. It is zero except while the
	// task's barrier stands, and is guarded by session.mu.
	latest rank
}

type taskKey struct{}

// taskOf returns the task that a call belongs to, or nil.
func (s *Session) taskOf(ctx context.Context) *Task {
	if t, _ := ctx.Value(taskKey{}).(*Task); t != nil && t.session.Load() == s {
		return t
	}
	return nil
}

func (t *Task) isAbandoned() bool { return t != nil && t.latest != rank{} }

// Go starts a task. The work must make its calls with the context that it is given, or one derived from that,
// and must return soon after that context ends.
func (s *Session) Go(ctx context.Context, work func(context.Context)) *Task {
	return startTask(ctx, s, work)
}

// Go is Session.Go. The task moves from one session to the next with its calls.
func (c *Client) Go(ctx context.Context, work func(context.Context)) *Task {
	return startTask(ctx, c.current.Load(), work)
}

// moveTask makes s the session of the context's task, if it has one. A task that has been abandoned stays where
// its barrier is. Its context is cancelled, so it sends nothing in the new session.
func moveTask(ctx context.Context, s *Session) {
	if t, _ := ctx.Value(taskKey{}).(*Task); t != nil && t.session.Load() != s {
		t.binding.Lock()
		defer t.binding.Unlock()
		if t.ctx.Err() == nil {
			t.session.Store(s)
		}
	}
}

func startTask(ctx context.Context, s *Session, work func(context.Context)) *Task {
	t := &Task{returned: make(chan struct{})}
	t.session.Store(s)
	t.ctx, t.cancel = context.WithCancel(context.WithValue(ctx, taskKey{}, t))
	go func() {
		defer close(t.returned)
		defer t.cancel()
		work(t.ctx)
	}()
	return t
}

// Abandon cancels the task and returns at once. It may be called only once. When the work has returned, undo is
// called to give back whatever the work gained, with a context that is not cancelled.
//
// Nothing that the work does takes effect after a call of the session that starts from now on, and no such call
// is answered from the cache before then. The same goes for undo, except that a Hold's Release and a Handle's
// Close do not wait for it.
func (t *Task) Abandon(undo func(context.Context)) {
	t.binding.Lock()
	defer t.binding.Unlock()
	s := t.session.Load()
	if s == nil {
		t.cancel()
		go func() {
			<-t.returned
			undo(context.WithoutCancel(t.ctx))
		}()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	barrier := s.calls.barriers.raise(nil)
	t.latest = rank{turn: barrier.turn}
	s.abandonedTasks++
	t.cancel()
	go func() {
		<-t.returned
		s.mu.Lock()
		s.calls.barriers.markUndoing(barrier)
		s.calls.sendWaiting()
		s.mu.Unlock()

		undo(context.WithoutCancel(t.ctx))

		s.mu.Lock()
		defer s.mu.Unlock()
		t.latest = rank{}
		s.abandonedTasks--
		s.calls.barriers.lift(barrier)
		s.calls.sendWaiting()
	}()
}

// awaitAbandoned lets the tasks that have been abandoned finish, unless the context ends first.
//
// No ordering depends on this: the barriers see to that. It is for a call that would fare worse if it went ahead,
// by missing the cache, or by finding the limit on calls used up by those that are about to be withdrawn.
func (s *Session) awaitAbandoned(ctx context.Context) {
	s.mu.Lock()
	if s.abandonedTasks == 0 {
		s.mu.Unlock()
		return
	}
	empty := &call{task: s.taskOf(ctx)}
	s.calls.start(empty)
	s.mu.Unlock()
	select {
	case <-empty.done:
	case <-ctx.Done():
		_ = s.giveUp(ctx, empty) // the caller looks at the context itself
	}
}
