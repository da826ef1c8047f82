//go:build upgrade

package upgrade

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

// stock is what users keep in a cell: files and access lists, and what lasts only as long as their sessions.
type stock struct {
	c        *mixedCell
	files    []string // as described when they were stored
	sessions []string // likewise
	highest  uint64   // of the numbers that the cell had given out

	owner    *client.Session
	holds    []*client.Hold // the owner's; the first has a queue
	waiters  []func() (*client.Hold, error)
	stranger string // credentials that the access lists shut out
}

var stockedFiles = map[string]string{
	"/stock/text":         "two\nlines, naïve",
	"/stock/empty":        "",
	"/stock/größe 1":      "\x00\xff",
	"/stock/large":        strings.Repeat("0123456789abcdef", wire.MaxFileBytes/16),
	"/stock/private/file": "secret",
	deepPath:              "deep",
}

const (
	stockedDirectory = "/stock/directory"
	ephemeralFile    = "/live/ephemeral"
)

// newStock fills a cell. The owner's session goes through a member, and the waiters' over the network.
func newStock(c *mixedCell, via *cell.Member) *stock {
	t := c.t
	ctx, cancel := context.WithTimeout(t.Context(), 3*cell.Patience) // the waiters wait for most of the test
	t.Cleanup(cancel)
	t.Helper()
	k := &stock{c: c, owner: via.Connect(client.Options{Lease: wire.MaxLease}), stranger: c.TempDir() + "/stranger"}
	for path, data := range stockedFiles {
		result := c.RunWithInput(data, "put", path)
		cell.Expect(t, result.Code == 0, "put fails: %s", result.Stderr)
	}
	c.MustRun("mkdir", stockedDirectory)
	c.MustRun("acl", "-R", "/stock/private", "--read", "operator,root@*", "--write", "operator", "--admin", "*@r1")
	c.MustRun("credentials", "issue", "stranger", "-o", k.stranger)

	_, err := k.owner.Create(ctx, ephemeralFile, []byte("here"), client.CreateOptions{Ephemeral: true})
	cell.OK(t, err)
	for i, options := range []client.LockOptions{
		{Note: []byte(strings.Repeat("n", wire.MaxNoteBytes))}, {Shared: true}, {Limit: 2, LockDelay: wire.MaxLockDelay},
	} {
		k.holds = append(k.holds, cell.Lock(t, k.owner, fmt.Sprint("/live/lock", i), options))
	}
	for queued := k.holds[0].Path(); len(k.waiters) < 3; {
		s := c.Connect(client.Options{Lease: wire.MaxLease})
		k.waiters = append(k.waiters, cell.Background(func() (*client.Hold, error) { return s.Lock(ctx, queued, client.LockOptions{}) }))
		cell.Eventually(t, "a waiter to queue", func() bool {
			waiters, _ := k.owner.Waiters(ctx, queued)
			return len(waiters) == len(k.waiters)
		})
	}
	s := c.Connect(client.Options{})
	defer s.Close()
	k.files, k.sessions = k.describeFiles(s), k.describeSessions(s)
	k.highest = cell.Write(t, s, "/latest", "").Generation
	return k
}

func (k *stock) describeFiles(s *client.Session) (lines []string) {
	t, ctx := k.c.t, cell.Context(k.c.t)
	t.Helper()
	paths := []string{"/stock", "/stock/private", stockedDirectory}
	for path, data := range stockedFiles {
		cell.Reads(t, s, path, data)
		paths = append(paths, path)
	}
	slices.Sort(paths)
	for _, path := range paths {
		stat, err := s.Stat(ctx, path)
		cell.OK(t, err)
		acl, err := s.ACL(ctx, path)
		cell.OK(t, err)
		lines = append(lines, fmt.Sprintf("%.40s %+v %+v", path, stat, acl))
	}
	return lines
}

func (k *stock) describeSessions(s *client.Session) (lines []string) {
	t, ctx := k.c.t, cell.Context(k.c.t)
	t.Helper()
	locks, err := s.Locks(ctx, "/live")
	cell.OK(t, err)
	stat, err := s.Stat(ctx, ephemeralFile)
	cell.OK(t, err)
	stat.Owner = 0 // which the release does not tell
	sessions, err := s.Sessions(ctx)
	cell.OK(t, err)
	sessions = slices.DeleteFunc(sessions, func(i client.SessionInfo) bool { return i.Lease != wire.MaxLease })
	return []string{fmt.Sprintf("%+v", locks), fmt.Sprintf("%+v", stat), fmt.Sprintf("%+v", sessions)}
}

func (k *stock) same(got, want []string) {
	k.c.t.Helper()
	cell.Expect(k.c.t, slices.Equal(got, want), "the cell has\n%s\nand it had\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
}

// checkFiles wants the files as they were stored, with their numbers and lists, and new numbers above the old.
func (k *stock) checkFiles(s *client.Session) {
	t := k.c.t
	t.Helper()
	k.same(k.describeFiles(s), k.files)
	stat := cell.Write(t, s, "/latest", "")
	cell.Expect(t, stat.Generation > k.highest, "generation %d is not above %d", stat.Generation, k.highest)
}

// checkRestored is for a new cell that was made from the stocked one. No session lives on there.
func (k *stock) checkRestored(m *cell.Member) {
	t, s := k.c.t, m.Connect(client.Options{})
	t.Helper()
	defer s.Close()
	k.checkFiles(s)
	_, _, err := s.Read(cell.Context(t), ephemeralFile)
	cell.Fails(t, err, client.ErrNotFound)
	_, err = s.Check(cell.Context(t), k.holds[0].Sequencer(), client.CheckOptions{})
	cell.Fails(t, err, client.ErrStaleSequencer)
}

// checkAll is for the stocked cell itself, in which the sessions and the credentials live on.
func (k *stock) checkAll() {
	t, s := k.c.t, k.c.Connect(client.Options{})
	t.Helper()
	defer s.Close()
	k.checkFiles(s)
	k.same(k.describeSessions(s), k.sessions)
	for _, hold := range k.holds {
		cell.Stands(t, k.owner, hold)
	}
	stranger := k.c.Connect(client.Options{Credentials: k.stranger})
	defer stranger.Close()
	cell.Reads(t, stranger, "/stock/text", stockedFiles["/stock/text"])
	_, _, err := stranger.Read(cell.Context(t), "/stock/private/file")
	cell.Fails(t, err, client.ErrPermissionDenied)
}

// unwind ends the owner's session. Its ephemeral file must go, and its lock pass down the queue in order.
func (k *stock) unwind() {
	t, s := k.c.t, k.c.Connect(client.Options{})
	t.Helper()
	cell.OK(t, k.owner.Close())
	last := k.highest
	for _, granted := range k.waiters {
		hold, err := granted()
		cell.OK(t, err)
		cell.Expect(t, hold.Token() > last, "token %d is not above %d", hold.Token(), last)
		last = hold.Token()
		cell.OK(t, hold.Release(cell.Context(t)))
	}
	_, _, err := s.Read(cell.Context(t), ephemeralFile)
	cell.Fails(t, err, client.ErrNotFound)
	cell.Write(t, s, deepPath, "still usable")
	cell.OK(t, s.Delete(cell.Context(t), "/d", client.DeleteOptions{Recursive: true}))
}
