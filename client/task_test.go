package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"chubby/internal/wire"
)

// scriptedMaster keeps a session's leases alive, and answers its calls only when the test says so.
type scriptedMaster struct {
	t    *testing.T
	link *wire.Link

	mu    sync.Mutex
	calls []*wire.ClientMessage // not yet looked at by expect
}

// withScriptedMaster runs a test in a bubble, where it can tell that a call has not been sent.
func withScriptedMaster(t *testing.T, test func(*testing.T, *Session, *scriptedMaster)) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		m, began := &scriptedMaster{t: t, link: wire.NewLink(theirs)}, time.Now()
		defer m.link.Close()
		go m.serve()
		s := must(Connect(t.Context(), Options{
			Cell:   "master",
			Getenv: func(string) string { return "" },
			Dial:   func(context.Context, string) (net.Conn, error) { return ours, nil },
			Clock:  func() time.Duration { return time.Hour + time.Since(began) },
		}))
		defer s.Close()
		test(t, s, m)
	})
}

func (m *scriptedMaster) serve() {
	for _, payload, err := m.link.Receive(); err == nil; _, payload, err = m.link.Receive() {
		in, out := new(wire.ClientMessage), new(wire.ServerMessage)
		if err := in.UnmarshalVT(payload); err != nil {
			panic(err)
		}
		switch body := in.Body.(type) {
		case *wire.ClientMessage_Hello:
			out.Body = &wire.ServerMessage_Welcome{Welcome: &wire.Welcome{Session: 1, Term: 1, Renewal: &wire.Renewal{}}}
		case *wire.ClientMessage_KeepAlive:
			out.Body = &wire.ServerMessage_Renewal{Renewal: &wire.Renewal{Stamp: body.KeepAlive.Stamp}}
		case *wire.ClientMessage_RenewCache:
			out.Body = &wire.ServerMessage_CacheRenewal{CacheRenewal: body.RenewCache}
		case *wire.ClientMessage_Ping:
			out.Body = &wire.ServerMessage_Pong{Pong: true}
		case *wire.ClientMessage_Command, *wire.ClientMessage_Query:
			m.mu.Lock()
			m.calls = append(m.calls, in)
			m.mu.Unlock()
		}
		if out.Body != nil {
			m.link.Send(0, out)
		}
	}
}

// received returns the calls that have come since the last look.
func (m *scriptedMaster) received() []*wire.ClientMessage {
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	calls := m.calls
	m.calls = nil
	return calls
}

// expect is received, and requires that the calls be of these kinds.
func (m *scriptedMaster) expect(kinds ...string) []*wire.ClientMessage {
	m.t.Helper()
	calls := m.received()
	var got []string
	for _, c := range calls {
		if c.GetQuery() != nil {
			got = append(got, "Query")
		} else {
			got = append(got, fmt.Sprintf("%T", c.GetCommand().Op)[len("*wire.Command_"):])
		}
	}
	if !slices.Equal(got, kinds) {
		m.t.Fatalf("the master received %v, want %v", got, kinds)
	}
	return calls
}

func (m *scriptedMaster) answer(calls []*wire.ClientMessage) {
	for _, c := range calls {
		if q := c.GetQuery(); q != nil {
			m.link.Send(0, &wire.ServerMessage{Body: &wire.ServerMessage_Answer{Answer: &wire.Answer{Id: q.Id, Cacheable: true}}})
		} else {
			m.link.Send(0, &wire.ServerMessage{Body: &wire.ServerMessage_Reply{Reply: &wire.Reply{Seq: c.GetCommand().Seq, Result: &wire.Result{Token: 1}}}})
		}
	}
	synctest.Wait()
}

func (m *scriptedMaster) grant(s *Session) *Hold {
	granted := make(chan *Hold)
	go func() { granted <- must(s.Lock(m.t.Context(), "/lock", LockOptions{})) }()
	m.answer(m.expect("Acquire"))
	return <-granted
}

// lateTask starts a task whose goroutine is slow: its calls learn that it was cancelled only after a second.
func lateTask(s *Session, work func(context.Context)) *Task {
	return s.Go(context.Background(), func(ctx context.Context) {
		late, cancel := context.WithCancel(context.WithoutCancel(ctx))
		context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })
		work(late)
	})
}

func nothingToUndo(context.Context) {}

func write(ctx context.Context, s *Session) { _, _ = s.Write(ctx, "/file", nil, WriteOptions{}) }

func release(ctx context.Context, h *Hold) { _ = h.Release(ctx) }

func TestReleaseFollowsTheWithdrawalOfAFreedWrite(t *testing.T) {
	withScriptedMaster(t, func(t *testing.T, s *Session, m *scriptedMaster) {
		hold := m.grant(s)
		task := lateTask(s, func(ctx context.Context) { write(ctx, s) })
		m.expect("Edit")
		task.Abandon(nothingToUndo)
		go release(t.Context(), hold)
		if m.expect(); hold.Valid() {
			t.Error("the hold is valid while its release waits")
		}
		time.Sleep(2 * time.Second)
		m.answer(m.expect("Abandon"))
		m.expect("Release")
	})
}

func TestReleaseWaitsForNoCleaningUp(t *testing.T) {
	withScriptedMaster(t, func(t *testing.T, s *Session, m *scriptedMaster) {
		kept, gained := m.grant(s), m.grant(s)
		s.Go(t.Context(), func(context.Context) {}).Abandon(func(ctx context.Context) { release(ctx, gained) })
		undoing := m.expect("Release")
		go func() { _, _ = s.Lock(t.Context(), "/lock", LockOptions{}) }()
		m.expect()
		go release(t.Context(), kept)
		m.expect("Release")
		m.answer(undoing)
		m.expect("Acquire")
	})
}

func TestLaterCallsFollowAFreedReleaseThatHasNotStarted(t *testing.T) {
	withScriptedMaster(t, func(t *testing.T, s *Session, m *scriptedMaster) {
		first, second := m.grant(s), m.grant(s)
		s.Go(t.Context(), func(ctx context.Context) {
			time.Sleep(time.Second)
			release(ctx, first)
		}).Abandon(nothingToUndo)
		go release(t.Context(), second)
		go write(t.Context(), s)
		m.expect()
		time.Sleep(2 * time.Second)
		freed := m.expect("Release")
		if got := freed[0].GetCommand().GetRelease().Request; got != first.request {
			t.Fatalf("request %d was released first", got)
		}
		m.answer(freed)
		m.expect("Edit", "Release")
	})
}

func TestAnAbandonedTaskKeepsItsOwnCallsInOrder(t *testing.T) {
	withScriptedMaster(t, func(t *testing.T, s *Session, m *scriptedMaster) {
		hold := m.grant(s)
		task := s.Go(t.Context(), func(ctx context.Context) {
			defer release(ctx, hold)
			write(ctx, s)
		})
		m.expect("Edit")
		task.Abandon(nothingToUndo)
		go write(t.Context(), s)
		time.Sleep(time.Second)
		m.answer(m.expect("Abandon"))
		m.answer(m.expect("Release"))
		m.expect("Edit")
	})
}

func TestTheCacheAnswersOnlyAfterAnAbandonedTask(t *testing.T) {
	withScriptedMaster(t, func(t *testing.T, s *Session, m *scriptedMaster) {
		results := make(chan error, 2)
		read := func() {
			_, _, err := s.Read(t.Context(), "/file")
			results <- err
		}
		go read()
		m.answer(m.expect("Query"))
		undone := make(chan struct{})
		s.Go(t.Context(), func(context.Context) {}).Abandon(func(context.Context) { <-undone })
		go read()
		m.expect()
		if _, _, hit, _ := s.ReadCached("/file"); hit || len(results) != 1 {
			t.Error("the cache answered before the task was undone")
		}
		close(undone)
		m.expect()
		if err := errors.Join(<-results, <-results); err != nil {
			t.Fatal(err)
		}
	})
}

func TestAbandonedTasksLeaveRoomForLaterCalls(t *testing.T) {
	withScriptedMaster(t, func(t *testing.T, s *Session, m *scriptedMaster) {
		lock := func(ctx context.Context) { _, _ = s.Lock(ctx, "/lock", LockOptions{}) }
		for range wire.MaxCallsInFlight - 1 {
			go lock(t.Context())
		}
		task := lateTask(s, lock)
		m.received()
		task.Abandon(nothingToUndo)
		go write(t.Context(), s)
		time.Sleep(2 * time.Second)
		m.answer(m.expect("Abandon"))
		m.expect("Edit")
	})
}
