// Package lasting tests Client, and all that it keeps going from one session to the next, on real daemons.
package lasting

import (
	"context"
	"errors"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

var exclusive = client.LockOptions{}

func TestMain(m *testing.M) { cell.Main(m) }

// start returns a cell of one replica, and an administrator's Client.
func start(t *testing.T) (*cell.Cell, *client.Client) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	return c, newClient(t, c, client.Options{})
}

func newClient(t *testing.T, c *cell.Cell, o client.Options) *client.Client {
	o.Getenv, o.Timeout = cell.NoEnv, cell.Patience
	if o.Cell == "" {
		o.Cell = c.Members[0].Socket
	}
	made := client.New(o)
	t.Cleanup(func() { go made.Close() })
	return made
}

// got fails the test unless a call has succeeded: got(c.Follow(...))(t).
func got[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		cell.OK(t, err)
		return value
	}
}

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

// endings are the ways in which a Client loses its session.
var endings = map[string]func(*testing.T, *cell.Cell, *client.Session){
	"expiry": expire,
	"recover": func(_ *testing.T, c *cell.Cell, _ *client.Session) {
		c.Members[0].Kill()
		c.MustRun("recover", "--yes", "--data", c.Members[0].Dir)
		c.Members[0].Start()
	},
}

func expire(t *testing.T, c *cell.Cell, s *client.Session) {
	cell.OK(t, c.Members[0].Connect(client.Options{}).ExpireSession(cell.Context(t), s.ID()))
	cell.Eventually(t, "the session to end", func() bool { return s.Err() != nil })
}

func awaitFile(t *testing.T, conn client.Conn, path, want string) (stat client.Stat) {
	t.Helper()
	cell.Eventually(t, path+" to hold "+want, func() bool {
		data, st, err := conn.Read(cell.Context(t), path)
		stat = st
		return err == nil && string(data) == want
	})
	return stat
}

func isGone(t *testing.T, conn client.Conn, path string) {
	t.Helper()
	_, err := conn.Stat(cell.Context(t), path)
	cell.Expect(t, errors.Is(err, client.ErrNotFound), "%s is still there (%v)", path, err)
}

func awaitWaiters(t *testing.T, conn client.Conn, path string, count int) (waiters []client.Request) {
	t.Helper()
	cell.Eventually(t, "the queue to have its length", func() bool {
		waiters = got(conn.Waiters(cell.Context(t), path))(t)
		return len(waiters) == count
	})
	return waiters
}
