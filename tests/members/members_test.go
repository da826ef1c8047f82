// Package members tests how cells form, change and survive, on real daemons.
package members

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

// TestMain runs more tests at once than there are processors, since they mostly wait.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// refused checks a command's exit code, and that its message has all the words.
func refused(t *testing.T, result cell.Result, code int, words ...string) {
	t.Helper()
	if result.Code != code || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(result.Stderr, w) }) {
		t.Errorf("got exit code %d and %q, want %d and %q", result.Code, result.Stderr, code, words)
	}
}

func absent(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s was left behind (%v)", path, err)
	}
}

func write(t *testing.T, s *client.Session, path, data string) client.Stat {
	t.Helper()
	stat, err := s.Write(cell.Context(t), path, []byte(data), client.WriteOptions{})
	must(t, err)
	return stat
}

func expect(t *testing.T, s *client.Session, path, want string) {
	t.Helper()
	if got, _, err := s.Read(cell.Context(t), path); err != nil || string(got) != want {
		t.Errorf("%s reads %.40q (%v), want %.40q", path, got, err, want)
	}
}

func lock(t *testing.T, s *client.Session, path string) *client.Hold {
	t.Helper()
	hold, err := s.Lock(cell.Context(t), path, client.LockOptions{})
	must(t, err)
	return hold
}

// entry returns nil for a member that the status does not list.
func entry(status *client.CellStatus, name string) *wire.MemberStatus {
	for _, m := range status.Members {
		if m.Name == name {
			return m
		}
	}
	return nil
}

func withRole(status *client.CellStatus, role string) (names []string) {
	for _, m := range status.Members {
		if m.Role == role {
			names = append(names, m.Name)
		}
	}
	return names
}

func awaitEnd(t *testing.T, s *client.Session) {
	t.Helper()
	cell.Eventually(t, "the session to end", func() bool { return s.State() == client.Expired })
}

func awaitCaughtUp(c *cell.Cell, m *cell.Member) {
	c.WaitStatus(m.Name+" to catch up", func(s *client.CellStatus) bool {
		e := entry(s, m.Name)
		return e != nil && e.Alive && e.LagEntries != nil && *e.LagEntries == 0
	})
}
