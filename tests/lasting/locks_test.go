package lasting

import (
	"context"
	"io/fs"
	"net"
	"path/filepath"
	"testing"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

func noted(note string) client.LockOptions { return client.LockOptions{Note: []byte(note)} }

func TestARequestKeepsItsPlaceUntilItIsCancelled(t *testing.T) {
	c, holder := start(t)
	ctx, me := cell.Context(t), newClient(t, c, client.Options{})
	hold := got(holder.Lock(ctx, "/l", exclusive))(t)
	var requests []*client.LockRequest
	for _, note := range []string{"a", "b", "c"} {
		requests = append(requests, got(me.RequestLock(ctx, "/l", noted(note)))(t))
	}
	_, err := requests[0].Wait(briefly(t))
	cell.Expect(t, client.IsTransient(err), "got %v", err)
	for i, w := range awaitWaiters(t, me, "/l", 3) {
		cell.Expect(t, w.Note[0] == "abc"[i], "%q is at place %d", w.Note, i)
	}

	waiting := cell.Background(func() (*client.Hold, error) { return requests[1].Wait(ctx) })
	cell.Expect(t, requests[1].Cancel(), "it was too late to cancel")
	cell.Expect(t, len(got(me.Waiters(ctx, "/l"))(t)) == 2, "a later call overtook the cancel")
	_, err = waiting()
	cell.Fails(t, err, client.ErrCancelled)

	cell.OK(t, hold.Release(ctx))
	hold = got(requests[0].Wait(ctx))(t)
	cell.Expect(t, !requests[0].Cancel() && hold.Valid(), "a cancel took a hold that was in use")
	cell.OK(t, hold.Release(ctx))
	requests[2].Cancel() // which has been granted by now
	got(me.Lock(ctx, "/l", client.LockOptions{Try: true}))(t)
}

func TestARequestJoinsTheQueueAgainInTheNextSession(t *testing.T) {
	c, holder := start(t)
	ctx, me := cell.Context(t), newClient(t, c, client.Options{})
	hold := got(holder.Lock(ctx, "/l", exclusive))(t)
	request := got(me.RequestLock(ctx, "/l", exclusive))(t)
	plain := cell.Background(func() (*client.Hold, error) { return me.Lock(ctx, "/l", client.LockOptions{Shared: true}) })
	awaitWaiters(t, holder, "/l", 2)
	expire(t, c, got(me.Session(ctx))(t))
	cell.OK(t, hold.Release(ctx))
	released := cell.Background(func() (any, error) {
		hold, err := plain()
		if err != nil {
			return nil, err
		}
		return nil, hold.Release(ctx)
	})
	cell.OK(t, got(request.Wait(ctx))(t).Release(ctx))
	got(released())(t)
}

func awaitLeader(t *testing.T, f *client.LockFollower, want string) {
	t.Helper()
	for last := f.Get(); ; last = got(f.Next(cell.Context(t)))(t) {
		if len(last.Holders) == 0 && want == "" || len(last.Holders) == 1 && string(last.Holders[0].Note) == want {
			return
		}
	}
}

func TestCandidatesTakeTurnsThroughExpiriesAndForce(t *testing.T) {
	c, observer := start(t)
	ctx, a, b := cell.Context(t), newClient(t, c, client.Options{}), newClient(t, c, client.Options{})
	leader := got(observer.FollowLock(ctx, "/l"))(t)
	ofA, ofB := a.Campaign("/l", noted("a")), b.Campaign("/l", noted("b"))
	first := got(ofA.Next(ctx))(t)
	awaitLeader(t, leader, "a")
	got(b.Session(ctx))(t)
	_, err := ofB.Next(briefly(t))
	cell.Expect(t, client.IsTransient(err), "got %v", err)
	awaitWaiters(t, observer, "/l", 1)

	expire(t, c, got(observer.Session(ctx))(t))
	expire(t, c, got(a.Session(ctx))(t))
	second := got(ofB.Next(ctx))(t)
	cell.Expect(t, !first.Valid(), "there are two leaders")
	cell.OK(t, second.SetNote(ctx, []byte("b, ready")))
	awaitLeader(t, leader, "b, ready")

	next := cell.Background(func() (*client.Hold, error) { return ofA.Next(ctx) })
	got(observer.ForceRelease(ctx, "/l"))(t)
	third := got(next())(t)
	cell.Expect(t, third.Token() > second.Token() && !first.Valid() && !second.Valid(), "an old hold was revived")

	next = cell.Background(func() (*client.Hold, error) { return ofB.Next(ctx) })
	awaitWaiters(t, observer, "/l", 1)
	ofB.Close(ctx)
	_, err = next()
	cell.Fails(t, err, client.ErrClosed)
	ofA.Close(ctx)
	awaitLeader(t, leader, "")
}

func TestALockFollowerDropsAHolderAsSoonAsItIsBroken(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"force", "expiry"} {
		t.Run(how, func(t *testing.T) {
			c, observer := start(t)
			ctx, s := cell.Context(t), c.Connect(client.Options{Lease: wire.MaxLease})
			hold := cell.Lock(t, s, "/l", client.LockOptions{Linger: true})
			leader := got(observer.FollowLock(ctx, "/l"))(t)
			if how == "force" {
				got(observer.ForceRelease(ctx, "/l"))(t)
			} else {
				expire(t, c, s)
			}
			cell.Expect(t, len(got(leader.Next(ctx))(t).Holders) == 0 && hold.Remaining() > 0, "the follower waited for the lease")
		})
	}
}

// The hold is its taker's to release. If a second Wait did that, the next holder would start before the work had stopped.
func TestWaitingAgainLeavesALingeringHoldAlone(t *testing.T) {
	_, me := start(t)
	ctx := cell.Context(t)
	request := got(me.RequestLock(ctx, "/l", client.LockOptions{Linger: true}))(t)
	hold := got(request.Wait(ctx))(t)
	got(me.ForceRelease(ctx, "/l"))(t)
	cell.OK(t, hold.WaitInvalid(ctx))
	_, err := request.Wait(ctx)
	cell.Fails(t, err, client.ErrLockLost)
	_, err = me.Lock(ctx, "/l", client.LockOptions{Try: true})
	cell.Fails(t, err, client.ErrLockBusy)
}

// With no cell named and none to be guessed, connecting fails at once. Python takes that for a wait that has run out,
// so its loop over the campaign would spin.
func TestACampaignThatMayStartOfflineWaitsForACell(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	me := client.New(client.Options{
		StartOffline: true,
		Getenv:       func(name string) string { return map[string]string{"TMPDIR": missing}[name] },
		Dial:         func(context.Context, string) (net.Conn, error) { return nil, fs.ErrNotExist },
	})
	defer me.Close()
	ctx := briefly(t)
	_, err := me.Campaign("/l", exclusive).Next(ctx)
	cell.Expect(t, client.IsTransient(err) && ctx.Err() != nil, "it gave up early: %v", err)
}
