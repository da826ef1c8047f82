package files

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

func followTree(t *testing.T, s client.Conn, path string) *client.TreeFollower {
	t.Helper()
	f, err := s.FollowTree(cell.Context(t), path)
	cell.OK(t, err)
	t.Cleanup(f.Close)
	return f
}

// awaitTree waits until a follower has what a read gives.
func awaitTree(t *testing.T, f *client.TreeFollower, reader *client.Session) {
	t.Helper()
	want, err := reader.ReadTree(cell.Context(t), f.Get().Path)
	cell.OK(t, err)
	cell.Eventually(t, "the follower to catch up", func() bool { got := f.Get(); return got.Revision == want.Revision && !got.Stale })
	same := func(a, b client.Node) bool {
		return a.Path == b.Path && a.Stat == b.Stat && string(a.Data) == string(b.Data)
	}
	got := f.Get()
	cell.Expect(t, slices.EqualFunc(slices.Collect(got.All()), slices.Collect(want.All()), same), "the follower has %d nodes, and they differ from the %d read", got.Len(), want.Len())
}

func TestTreeIsNeverTornThroughAFailOver(t *testing.T) {
	t.Parallel()
	c, ctx := cell.Start(t, cell.Options{}), cell.Context(t)
	master, relays := c.Master(), c.Followers()
	writer, reader := relays[0].Connect(long), relays[1].Connect(long)
	populate(t, writer, "/t/ballast", 20000) // so that the pair are several pages apart
	write := func(version int) error {
		var txn client.Txn
		txn.Write("/t/a.cert", []byte(strconv.Itoa(version)), nil)
		txn.Write("/t/z.key", []byte(strconv.Itoa(version)), nil)
		_, err := writer.Commit(ctx, &txn)
		return err
	}
	cell.OK(t, write(0))
	busy, stop := context.WithCancel(ctx)
	writing := cell.Background(func() (version int, err error) {
		for ; busy.Err() == nil && err == nil; version++ {
			err = write(version)
		}
		return version, err
	})
	direct, _ := c.ConnectThroughProxy(long)
	followers := []*client.TreeFollower{followTree(t, reader, "/t"), followTree(t, direct, "/t"), followTree(t, c.AddAgent().Connect(long), "/t")}
	for i := range 20 {
		if i == 10 {
			master.Kill()
		}
		tree, err := reader.ReadTree(ctx, "/t")
		cell.OK(t, err)
		trees := []*client.Tree{tree}
		for _, f := range followers {
			next, err := f.Next(ctx)
			cell.OK(t, err)
			cell.Expect(t, slices.Equal(next.Changed, []string{"/t/a.cert", "/t/z.key"}), "%d paths have changed", len(next.Changed))
			trees = append(trees, next.Tree)
		}
		for _, tree := range trees {
			cert, _ := tree.Get("/t/a.cert")
			key, _ := tree.Get("/t/z.key")
			cell.Expect(t, string(cert.Data) == string(key.Data) && tree.Len() == 20004, "a tree of %d has certificate %s and key %s", tree.Len(), cert.Data, key.Data)
		}
	}
	stop()
	_, err := writing()
	cell.OK(t, err)
	cell.OK(t, writer.Delete(ctx, "/t/ballast", client.DeleteOptions{Recursive: true}))
	for _, f := range followers {
		awaitTree(t, f, reader)
	}
}

func TestCheckTreeRefusesAfterAnyChangeBelow(t *testing.T) {
	t.Parallel()
	c, ctx := cell.Start(t, alone), cell.Context(t)
	s := c.Connect(long)
	_, err := s.ReadTree(ctx, "/cfg")
	cell.Fails(t, err, client.ErrNotFound)
	commit := func(revision uint64) error {
		var txn client.Txn
		txn.CheckTree("/cfg", revision)
		txn.Write("/cfg/deep/er/f", nil, nil)
		_, err := s.Commit(ctx, &txn)
		return err
	}
	cell.OK(t, commit(0))
	cell.Fails(t, commit(0), client.ErrConflict)
	tree, err := s.ReadTree(ctx, "/cfg/")
	cell.OK(t, err)
	cell.Write(t, s, "/cfg2", "a neighbour")
	cell.OK(t, commit(tree.Revision))
	tree, err = s.ReadTree(ctx, "/cfg")
	cell.OK(t, err)
	cell.OK(t, s.Delete(ctx, "/cfg/deep/er/f", client.DeleteOptions{}))
	cell.Fails(t, commit(tree.Revision), client.ErrConflict)
}

func TestTreesObeyTheListsAsTheyChange(t *testing.T) {
	t.Parallel()
	c, ctx := cell.Start(t, cell.Options{}), cell.Context(t)
	admin := c.Connect(long)
	credentials := client.Options{Lease: long.Lease, Credentials: c.Issue("web", false)}
	for name, s := range map[string]*client.Session{"agent": c.AddAgent().Connect(long), "network": c.Connect(credentials)} {
		root := "/" + name
		allow := func(path string, readers ...string) {
			cell.OK(t, admin.SetACL(ctx, root+path, client.ACL{Read: readers}))
		}
		f := followTree(t, s, root)
		sees := func(want ...string) {
			t.Helper()
			cell.Eventually(t, fmt.Sprint("the follower to have ", want), func() bool {
				got := f.Get()
				return !got.Stale && strings.Join(slices.Sorted(maps.Keys(maps.Collect(got.Files()))), " ") == root+strings.Join(want, " "+root)
			})
			awaitTree(t, f, s)
		}
		cell.Write(t, admin, root+"/open", "")
		cell.Write(t, admin, root+"/secret", "one")
		sees("/open", "/secret")
		allow("/secret", "pay")
		cell.Write(t, admin, root+"/secret", "two")
		sees("/open")
		tree, err := s.ReadTree(ctx, root)
		cell.Expect(t, err == nil && tree.Partial, "the tree does not say that it is partial: %v", err)

		allow("", "pay")
		cell.Eventually(t, "the follower to be refused", func() bool { got := f.Get(); return got.Stale && errors.Is(got.Err, client.ErrPermissionDenied) })
		_, err = s.ReadTree(ctx, root)
		cell.Fails(t, err, client.ErrPermissionDenied)
		_, err = s.FollowTree(ctx, root)
		cell.Fails(t, err, client.ErrPermissionDenied)
		allow("/secret", "*")
		allow("", "*")
		sees("/open", "/secret")
		cell.OK(t, admin.Delete(ctx, root, client.DeleteOptions{Recursive: true}))
		cell.Eventually(t, "the tree to go", func() bool { got := f.Get(); return got.Len() == 0 && got.Revision == 0 })
	}
}

func TestTreePastTheLimitIsRefusedAndItsFollowersSaySo(t *testing.T) {
	t.Parallel()
	c, ctx := cell.Start(t, alone), cell.Context(t)
	s := c.Connect(long)
	populate(t, s, "/t/small", 120000)
	followers := []*client.TreeFollower{followTree(t, s, "/t"), followTree(t, c.AddAgent().Connect(long), "/t")}
	for _, f := range followers {
		awaitTree(t, f, s)
	}
	for i := range 48 {
		cell.Write(t, s, fmt.Sprint("/t/large/", i), strings.Repeat("x", wire.MaxFileBytes))
	}
	_, err := s.ReadTree(ctx, "/t")
	cell.Fails(t, err, client.ErrLimitExceeded)
	cell.Expect(t, strings.Contains(err.Error(), "64 MiB"), "the error is %v", err)
	for _, f := range followers {
		cell.Eventually(t, "the follower to be refused", func() bool { got := f.Get(); return got.Stale && errors.Is(got.Err, client.ErrLimitExceeded) })
	}
	cell.OK(t, s.Delete(ctx, "/t/small", client.DeleteOptions{Recursive: true}))
	for _, f := range followers {
		awaitTree(t, f, s)
	}
}

func TestNextTellsOfAFileThatOnlyGetHasShown(t *testing.T) {
	t.Parallel()
	c, ctx := cell.Start(t, alone), cell.Context(t)
	s := c.Connect(long)
	cell.OK(t, s.Mkdir(ctx, "/t"))
	f := followTree(t, s, "/t")
	cell.Write(t, s, "/t/shown", "") // on the master's own host, the follower hears of it before the reply
	_, shown := f.Get().Get("/t/shown")
	cell.Expect(t, shown, "the follower lacks the session's own write")
	cell.Write(t, s, "/t/fleeting", "")
	cell.OK(t, s.Delete(ctx, "/t/fleeting", client.DeleteOptions{}))
	cell.OK(t, s.Delete(ctx, "/t/shown", client.DeleteOptions{}))
	awaitTree(t, f, s)
	next, err := f.Next(ctx)
	cell.Expect(t, err == nil && slices.Equal(next.Changed, []string{"/t/shown"}), "the changes are %q, %v", next.Changed, err)
}
