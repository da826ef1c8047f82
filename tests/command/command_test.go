// Package command tests the chubby command against real daemons.
package command

import (
	"encoding/json"
	"strings"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

// shell is a cell of one replica, as its host's shell sees it.
type shell struct {
	*cell.Member
	t       *testing.T
	cell    *cell.Cell
	session *client.Session
}

func newShell(t *testing.T) *shell {
	t.Helper()
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	return &shell{Member: c.Members[0], t: t, cell: c, session: c.Connect(client.Options{})}
}

// expect checks an exit code, and that standard error has the given text.
func expect(t *testing.T, r cell.Result, code int, message string) {
	t.Helper()
	if r.Code != code || !strings.Contains(r.Stderr, message) {
		t.Fatalf("got exit code %d and %q; want %d and %q", r.Code, r.Stderr, code, message)
	}
}

func same[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %#v; want %#v", got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type object = map[string]any

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	must(t, decoder.Decode(&value))
	return value
}

func (s *shell) hold(path string, options client.LockOptions) *client.Hold {
	s.t.Helper()
	hold, err := s.session.Lock(cell.Context(s.t), path, options)
	must(s.t, err)
	return hold
}

func (s *shell) holders(path string) []client.Request {
	s.t.Helper()
	holders, err := s.session.Holders(cell.Context(s.t), path)
	must(s.t, err)
	return holders
}

func (s *shell) waiters(path string) []client.Request {
	s.t.Helper()
	waiters, err := s.session.Waiters(cell.Context(s.t), path)
	must(s.t, err)
	return waiters
}

func (s *shell) awaitWaiters(path string, n int) {
	s.t.Helper()
	cell.Eventually(s.t, "the queue of "+path, func() bool { return len(s.waiters(path)) == n })
}

// otherSessions counts the sessions but the test's own.
func (s *shell) otherSessions() int {
	s.t.Helper()
	sessions, err := s.session.Sessions(cell.Context(s.t))
	must(s.t, err)
	return len(sessions) - 1
}

func awaitText(t *testing.T, output func() string, text string) {
	t.Helper()
	cell.Eventually(t, "the output "+text, func() bool { return strings.Contains(output(), text) })
}
