package lasting

import (
	"testing"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

func TestARegistrationComesBackAfterADeleteUntilItIsClosed(t *testing.T) {
	_, me := start(t)
	ctx := cell.Context(t)
	r := got(me.Register(ctx, "/web/a", []byte("here")))(t)
	cell.Fails(t, r.Set(ctx, make([]byte, wire.MaxFileBytes+1)), client.ErrLimitExceeded)
	for _, path := range []string{"/web/a", "/web"} {
		cell.OK(t, me.Delete(ctx, path, client.DeleteOptions{Recursive: true}))
		cell.Expect(t, awaitFile(t, me, "/web/a", "here").Ephemeral, "the file is permanent")
	}
	cell.OK(t, r.Close(ctx))
	isGone(t, me, "/web/a")
	cell.Fails(t, r.Set(ctx, nil), client.ErrClosed)
}

// A hold that lingers keeps the expired session, and so its file, in the cell for the whole lease.
func TestARegistrationReplacesTheFileOfItsDeadSession(t *testing.T) {
	c, other := start(t)
	ctx, me := cell.Context(t), newClient(t, c, client.Options{Lease: wire.MaxLease})
	got(me.Lock(ctx, "/l", client.LockOptions{Linger: true}))(t)
	got(me.Register(ctx, "/a", []byte("here")))(t)
	before := awaitFile(t, other, "/a", "here")
	expire(t, c, got(me.Session(ctx))(t))
	cell.Eventually(t, "a new file", func() bool { return awaitFile(t, other, "/a", "here").Instance != before.Instance })
	cell.Expect(t, len(got(other.Holders(ctx, "/l"))(t)) == 1, "the old session went first")
	cell.OK(t, me.Close())
	cell.Expect(t, len(got(other.Holders(ctx, "/l"))(t)) == 0, "closing left the old session's hold")
}

func TestOfTwoRegistrationsOfOnePathTheOlderWaits(t *testing.T) {
	c, first := start(t)
	ctx, second := cell.Context(t), newClient(t, c, client.Options{})
	older := got(first.Register(ctx, "/a", []byte("older")))(t)
	newer := got(second.Register(ctx, "/a", []byte("newer")))(t)
	cell.Fails(t, older.Set(ctx, []byte("older, changed")), client.ErrAlreadyExists)
	cell.Expect(t, !older.Listed() && newer.Listed(), "the wrong one is listed")
	awaitFile(t, first, "/a", "newer")
	cell.OK(t, newer.Close(ctx))
	awaitFile(t, first, "/a", "older, changed")
}

func TestARegistrationSparesAPermanentFile(t *testing.T) {
	_, me := start(t)
	got(me.Write(cell.Context(t), "/a", []byte("kept"), client.WriteOptions{}))(t)
	_, err := me.Register(cell.Context(t), "/a", nil)
	cell.Fails(t, err, client.ErrAlreadyExists)
	awaitFile(t, me, "/a", "kept")
}

func TestFollowersAndRegistrationsCanStartInAnOutage(t *testing.T) {
	c, other := start(t)
	ctx := cell.Context(t)
	got(other.Write(ctx, "/file", []byte("value"), client.WriteOptions{}))(t)
	c.Members[0].Kill()
	_, err := newClient(t, c, client.Options{}).Follow(briefly(t), "/file")
	cell.Fails(t, err, client.ErrUnavailable)

	me := newClient(t, c, client.Options{StartOffline: true})
	file, lock, tree := got(me.Follow(briefly(t), "/file"))(t), got(me.FollowLock(briefly(t), "/l"))(t), got(me.FollowTree(briefly(t), "/none"))(t)
	listing, withdrawn := got(me.Register(briefly(t), "/a", []byte("old")))(t), got(me.Register(briefly(t), "/b", nil))(t)
	cell.Fails(t, file.Pending(), client.ErrUnavailable)
	cell.Expect(t, file.Get().Stale && lock.Get().Stale && tree.Get().Stale && !listing.Listed(), "something passes for current")
	cell.Fails(t, listing.Set(briefly(t), []byte("new")), client.ErrOutcomeUnknown)
	cell.OK(t, withdrawn.Close(ctx))
	_, err = me.Register(briefly(t), "/c", make([]byte, wire.MaxFileBytes+1))
	cell.Fails(t, err, client.ErrLimitExceeded)

	c.Members[0].Start()
	cell.Expect(t, string(got(file.Next(ctx))(t).Data) == "value", "the first value is not the file's")
	cell.OK(t, file.Pending())
	got(lock.Next(ctx))(t)
	got(tree.Next(ctx))(t)
	awaitFile(t, other, "/a", "new")
	isGone(t, other, "/b")
}
