// Package operations tests running cells under restarts, bad disks, bad networks and overload.
package operations

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

var (
	long      = client.Options{Lease: wire.MaxLease}
	exclusive = client.LockOptions{}
)

func TestMain(m *testing.M) { cell.Main(m) }

// load is sessions that each keep a lock of their own, and take turns to raise a counter.
type load struct {
	t        *testing.T
	sessions []*client.Session
	holds    []*client.Hold
	rounds   []atomic.Int64
	results  []func() (int64, error)
	stopping atomic.Bool
	failed   atomic.Bool
}

func startLoad(t *testing.T, sessions ...*client.Session) *load {
	l := &load{t: t, sessions: sessions, rounds: make([]atomic.Int64, len(sessions))}
	cell.Write(t, sessions[0], "/count", "0")
	for i, s := range sessions {
		l.holds = append(l.holds, cell.Lock(t, s, fmt.Sprint("/own/", i), exclusive))
		l.results = append(l.results, cell.Background(func() (int64, error) {
			for !l.stopping.Load() {
				if err := raise(t.Context(), s); err != nil {
					l.failed.Store(true)
					return 0, err
				}
				l.rounds[i].Add(1)
			}
			return l.rounds[i].Load(), nil
		}))
	}
	return l
}

func raise(ctx context.Context, s *client.Session) error {
	ctx, cancel := context.WithTimeout(ctx, cell.Patience)
	defer cancel()
	hold, err := s.Lock(ctx, "/count", exclusive)
	if err != nil {
		return err
	}
	data, _, readErr := s.Read(ctx, "/count")
	n, parseErr := strconv.Atoi(string(data))
	_, err = s.Write(ctx, "/count", []byte(strconv.Itoa(n+1)), client.WriteOptions{Sequencer: hold.Sequencer()})
	return errors.Join(readErr, parseErr, err, hold.Release(ctx))
}

// advances waits until every session has done a whole round more.
func (l *load) advances() {
	l.t.Helper()
	for i := range l.rounds {
		before := l.rounds[i].Load()
		cell.Eventually(l.t, "every session to get on", func() bool { return l.failed.Load() || l.rounds[i].Load() > before+1 })
	}
}

// finish fails the test if any call failed, any lock was lost or the count is wrong.
func (l *load) finish() {
	l.t.Helper()
	l.advances()
	l.stopping.Store(true)
	var total int64
	for i, result := range l.results {
		rounds, err := result()
		cell.OK(l.t, err)
		cell.Stands(l.t, l.sessions[i], l.holds[i])
		total += rounds
	}
	cell.Reads(l.t, l.sessions[0], "/count", fmt.Sprint(total))
}

// everywhere opens a session over the network, and one on each member's socket.
func everywhere(c *cell.Cell, options client.Options) []*client.Session {
	sessions := []*client.Session{c.Connect(options)}
	for _, m := range c.Members {
		sessions = append(sessions, m.Connect(options))
	}
	return sessions
}
