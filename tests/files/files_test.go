package files

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

func TestHandleIsBoundToOneInstance(t *testing.T) {
	t.Parallel()
	s, ctx := cell.Start(t, alone).Connect(long), cell.Context(t)
	cell.Write(t, s, "/f", "first")
	handle, err := s.Open(ctx, "/f")
	cell.OK(t, err)
	cell.Write(t, s, "/f", "second")
	data, _, err := handle.Read(ctx)
	cell.Expect(t, err == nil && string(data) == "second", "the handle reads %q: %v", data, err)

	cell.OK(t, s.Delete(ctx, "/f", client.DeleteOptions{}))
	cell.Expect(t, cell.Write(t, s, "/f", "another").Instance > handle.Instance(), "the instance number did not rise")
	_, _, err = handle.Read(ctx)
	cell.Fails(t, err, client.ErrNotFound)
	_, err = handle.Write(ctx, nil, client.WriteOptions{})
	cell.Fails(t, err, client.ErrNotFound)
	_, err = handle.Lock(ctx, client.LockOptions{})
	cell.Fails(t, err, client.ErrNotFound)
	cell.Reads(t, s, "/f", "another")
}

func TestReplacedEphemeralFileBelongsToItsNewOwner(t *testing.T) {
	t.Parallel()
	c, ctx := cell.Start(t, alone), cell.Context(t)
	before, after, monitor := c.Connect(long), c.Connect(long), c.Connect(long)
	old, err := before.Create(ctx, "/workers/w", []byte("old"), client.CreateOptions{Ephemeral: true})
	cell.OK(t, err)
	_, err = after.Write(ctx, "/workers/w", nil, client.WriteOptions{})
	cell.Fails(t, err, client.ErrPermissionDenied)
	_, err = after.Create(ctx, "/workers/w", nil, client.CreateOptions{Ephemeral: true})
	cell.Fails(t, err, client.ErrAlreadyExists)
	cell.Reads(t, monitor, "/workers/w", "old")

	_, err = after.Create(ctx, "/workers/w", []byte("new"), client.CreateOptions{Ephemeral: true, Replace: true})
	cell.OK(t, err)
	_, err = old.Write(ctx, nil, client.WriteOptions{})
	cell.Fails(t, err, client.ErrNotFound)
	cell.OK(t, old.Close(ctx))
	cell.OK(t, before.Close())
	cell.Reads(t, monitor, "/workers/w", "new")
	cell.OK(t, after.Close())
	cell.Eventually(t, "the file to go with its session", func() bool { return !exists(t, monitor, "/workers/w") })
}

func TestTransactionAppliesWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	s, ctx := cell.Start(t, alone).Connect(long), cell.Context(t)
	stale, current := cell.Write(t, s, "/from", "1").Generation, cell.Write(t, s, "/from", "2").Generation
	released := cell.Lock(t, s, "/l", client.LockOptions{})
	cell.OK(t, released.Release(ctx))
	hold := cell.Lock(t, s, "/l", client.LockOptions{})
	move := func(generation uint64, guard *client.Hold, needed string) error {
		var txn client.Txn
		txn.Guard(guard.Sequencer())
		txn.Write("/new/to", []byte("2"), new(uint64(0)))
		txn.Delete("/from", false, &generation)
		txn.Check(needed, nil)
		_, err := s.Commit(ctx, &txn)
		cell.Expect(t, exists(t, s, "/new") == (err == nil) && exists(t, s, "/from") == (err != nil), "part of a transaction applied: %v", err)
		return err
	}
	cell.Fails(t, move(stale, hold, "/"), client.ErrConflict)
	cell.Fails(t, move(current, released, "/"), client.ErrStaleSequencer)
	cell.Fails(t, move(current, hold, "/missing"), client.ErrNotFound)
	cell.OK(t, move(current, hold, "/new/to"))
}

func TestNoReaderSeesTheOldValueOnceAWriteHasReturned(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Agents: 1})
	writer, readers := c.Connect(long), []*client.Session{c.Connect(long), c.Member("a1").Connect(long), c.Followers()[0].Connect(long)}
	for n := range 30 {
		if n == 15 {
			c.Master().Restart()
		}
		cell.Write(t, writer, "/f", fmt.Sprint(n))
		for _, reader := range readers {
			cell.Reads(t, reader, "/f", fmt.Sprint(n))
		}
	}
}

func TestHugeDirectoryIsListedAndDeletedUnderAHeldLock(t *testing.T) {
	t.Parallel()
	const children = 200_000
	var upsets atomic.Int32
	s := cell.Start(t, cell.Options{}).Connect(client.Options{OnState: func(client.State) { upsets.Add(1) }})
	hold := cell.Lock(t, s, "/big", client.LockOptions{})
	populate(t, s, "/big", children)
	ctx := cell.Context(t)
	names, err := s.List(ctx, "/big")
	cell.Expect(t, err == nil && len(names) == children, "listed %d names: %v", len(names), err)
	for n, got := range names {
		if got != name(n) {
			t.Fatalf("name %d is %q", n, got)
		}
	}
	w := watch(t, s, "/big")
	cell.Fails(t, s.Delete(ctx, "/big", client.DeleteOptions{}), client.ErrNotEmpty)
	cell.OK(t, s.Delete(ctx, "/big", client.DeleteOptions{Recursive: true}))
	cell.Expect(t, !exists(t, s, "/big") && next(t, w).Kind == client.Resync, "the directory stays, or its watch was not told")
	cell.Stands(t, s, hold)
	cell.Expect(t, upsets.Load() == 0, "the session was in jeopardy")
}

func TestDeletesAndLocksStillWorkAtTheQuota(t *testing.T) {
	t.Parallel()
	c, ctx := cell.Start(t, cell.Options{Replicas: 1, Flags: []string{"--quota=1MiB"}}), cell.Context(t)
	s, files := c.Connect(long), 0
	hold := cell.Lock(t, s, "/l", client.LockOptions{})
	var err error
	for _, size := range []int{100_000, 1000, 0} {
		for err = nil; err == nil && files < 10_000; files++ {
			_, err = s.Write(ctx, "/"+name(files), make([]byte, size), client.WriteOptions{})
		}
		cell.Fails(t, err, client.ErrLimitExceeded)
		cell.Expect(t, strings.Contains(err.Error(), "quota of 1048576"), "the error does not name the quota: %v", err)
	}
	cell.OK(t, hold.Release(ctx))
	cell.Lock(t, c.Connect(long), "/l", client.LockOptions{})
	cell.Write(t, s, "/"+name(0), strings.Repeat("x", 100_000)) // no larger than it was
	cell.OK(t, s.Delete(ctx, "/"+name(1), client.DeleteOptions{}))
	cell.Write(t, s, "/room", strings.Repeat("x", 90_000))
}
