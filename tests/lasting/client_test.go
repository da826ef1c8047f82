package lasting

import (
	"context"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

func TestFollowersAndRegistrationsGoOnButHoldsDoNot(t *testing.T) {
	t.Parallel()
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			c, other := start(t)
			ctx, states := cell.Context(t), make(chan client.State, 100)
			me := newClient(t, c, client.Options{OnState: func(s client.State) { states <- s }})
			f := got(me.Follow(ctx, "/config"))(t)
			r := got(me.Register(ctx, "/web/a", []byte("one")))(t)
			cell.OK(t, r.Set(ctx, []byte("two")))
			hold := got(me.Lock(ctx, "/l", exclusive))(t)
			work, before, first := hold.Context(), awaitFile(t, other, "/web/a", "two"), got(me.Session(ctx))(t)
			cell.OK(t, work.Err())

			end(t, c, first)
			cell.Eventually(t, "the file to come back", func() bool {
				stat, err := other.Stat(ctx, "/web/a")
				return err == nil && stat.Instance != before.Instance && r.Listed()
			})
			awaitFile(t, other, "/web/a", "two")
			got(other.Write(ctx, "/config", []byte("new"), client.WriteOptions{}))(t)
			cell.Expect(t, string(got(f.Next(ctx))(t).Data) == "new", "the follower has %q", f.Get().Data)
			cell.Eventually(t, "the follower to be fresh", func() bool { return !f.Get().Stale })

			<-work.Done()
			cell.Fails(t, context.Cause(work), client.ErrLockLost)
			cell.Expect(t, !hold.Valid() && hold.Context().Err() != nil, "the hold was revived")
			_, err := me.Write(ctx, "/data", nil, client.WriteOptions{Sequencer: hold.Sequencer()})
			cell.Fails(t, err, client.ErrStaleSequencer)

			cell.OK(t, me.Close())
			_, err = f.Next(ctx)
			cell.Fails(t, err, client.ErrClosed)
			_, _, err = me.Read(ctx, "/config")
			cell.Fails(t, err, client.ErrClosed)
			isGone(t, other, "/web/a")
			var heard []client.State
			for !slices.Contains(heard, client.Closed) {
				heard = append(heard, <-states)
			}
			cell.Expect(t, slices.Equal(heard[len(heard)-3:], []client.State{client.Expired, client.Safe, client.Closed}), "it heard %v", heard)
		})
	}
}

func TestFollowersKeepTheirValuesThroughAnOutage(t *testing.T) {
	c, me := start(t)
	ctx := cell.Context(t)
	r := got(me.Register(ctx, "/f", []byte("old")))(t)
	got(me.Lock(ctx, "/l", client.LockOptions{Note: []byte("here")}))(t)
	file, lock := got(me.Follow(ctx, "/f"))(t), got(me.FollowLock(ctx, "/l"))(t)
	c.Members[0].Kill()
	cell.Eventually(t, "all to be stale", func() bool { return file.Get().Stale && lock.Get().Stale && !r.Listed() })
	cell.Expect(t, string(file.Get().Data) == "old" && string(lock.Get().Holders[0].Note) == "here", "a value is gone")
	err := r.Set(briefly(t), []byte("set in the outage"))
	cell.Expect(t, client.IsTransient(err), "got %v", err)
	_, err = newClient(t, c, client.Options{}).Stat(briefly(t), "/f")
	cell.Fails(t, err, client.ErrUnavailable)

	c.Members[0].Start()
	cell.Expect(t, string(got(file.Next(ctx))(t).Data) == "set in the outage", "the follower has %q", file.Get().Data)
}

func TestAChangeThatWasSentIsNotRepeatedInTheNextSession(t *testing.T) {
	c, other := start(t)
	ctx, proxy := cell.Context(t), c.Members[0].SocketProxy()
	me := newClient(t, c, client.Options{Cell: proxy.Address, NoCache: true})
	first := got(me.Session(ctx))(t)
	proxy.Drop(cell.FromMember)
	write := cell.Background(func() (client.Stat, error) { return me.Write(ctx, "/f", []byte("mine"), client.WriteOptions{}) })
	awaitFile(t, other, "/f", "mine")
	read := cell.Background(func() (bool, error) { return me.Exists(ctx, "/f") })
	got(other.Write(ctx, "/f", []byte("later"), client.WriteOptions{}))(t)
	endings["recover"](t, c, first)
	proxy.Cut()
	proxy.Heal()

	_, err := write()
	cell.Fails(t, err, client.ErrOutcomeUnknown)
	cell.Expect(t, got(read())(t), "the read found nothing")
	data, _, err := me.Read(ctx, "/f")
	cell.Expect(t, string(data) == "later", "the file has %q (%v)", data, err)
}

func TestAClientReadsItsCredentialsAgainAfterARecover(t *testing.T) {
	c, local := start(t)
	ctx, credentials := cell.Context(t), c.Credentials
	me := newClient(t, c, client.Options{Cell: c.Addresses(), Credentials: credentials, Lease: 3 * time.Second})
	got(me.Register(ctx, "/a", []byte("here")))(t)
	first := got(me.Session(ctx))(t)
	endings["recover"](t, c, first)
	cell.Eventually(t, "the session to end", func() bool { return first.Err() != nil })
	_, err := me.Stat(ctx, "/a")
	cell.Fails(t, err, client.ErrPermissionDenied)
	c.Adopt(c.Members[0])
	cell.OK(t, os.Rename(c.Credentials, credentials))
	awaitFile(t, local, "/a", "here")
}

func TestManyFirstCallsShareOneSession(t *testing.T) {
	c, other := start(t)
	me := newClient(t, c, client.Options{})
	var calls sync.WaitGroup
	for range 50 {
		calls.Go(func() { _, _ = me.Exists(cell.Context(t), "/f") })
	}
	calls.Wait()
	sessions := got(got(other.Session(cell.Context(t)))(t).Sessions(cell.Context(t)))(t)
	mine := slices.DeleteFunc(sessions, func(s client.SessionInfo) bool { return s.PID != os.Getpid() })
	cell.Expect(t, len(mine) == 2, "there are %d sessions", len(mine))
}

func TestBadOptionsFailEachCall(t *testing.T) {
	_, err := client.New(client.Options{Lease: time.Millisecond}).Lock(cell.Context(t), "/l", exclusive)
	cell.Fails(t, err, client.ErrInvalidArgument)
}

// The session is back a round trip before the changes that it has missed.
func TestAFollowerIsStaleUntilItHasCaughtUp(t *testing.T) {
	c, other := start(t)
	ctx, proxy := cell.Context(t), c.Members[0].SocketProxy()
	me := newClient(t, c, client.Options{Cell: proxy.Address, Lease: wire.MaxLease})
	file, lock, tree := got(me.Follow(ctx, "/f"))(t), got(me.FollowLock(ctx, "/f"))(t), got(me.FollowTree(ctx, "/f"))(t)
	quiet := got(me.FollowLock(ctx, "/quiet"))(t)
	proxy.Drop(cell.BothWays)
	got(other.Write(ctx, "/f", nil, client.WriteOptions{}))(t)
	got(other.Lock(ctx, "/f", exclusive))(t)
	proxy.Cut()
	cell.Eventually(t, "the followers to be stale", file.Stale)
	proxy.Heal()
	proxy.Delay(cell.FromMember, 50*time.Millisecond)
	for stale := true; stale && ctx.Err() == nil; time.Sleep(time.Millisecond) {
		f, l, all := file.Get(), lock.Get(), tree.Get()
		cell.Expect(t, f.Stale || f.Exists, "the file of before the outage passes for current")
		cell.Expect(t, l.Stale || len(l.Holders) == 1, "the holders of before the outage pass for current")
		cell.Expect(t, all.Stale || all.Len() == 1, "the tree of before the outage passes for current")
		stale = f.Stale || l.Stale || all.Stale || quiet.Stale()
	}
	cell.OK(t, ctx.Err())
}

// No further Next would tell a program that the value has since stopped being stale.
func TestAChangeThatANewSessionBringsIsNotStale(t *testing.T) {
	c, other := start(t)
	ctx, proxy := cell.Context(t), c.Members[0].SocketProxy()
	me := newClient(t, c, client.Options{Cell: proxy.Address})
	f := got(me.Follow(ctx, "/f"))(t)
	for i := range 10 {
		next := cell.Background(func() (client.Followed, error) { return f.Next(ctx) })
		cell.OK(t, me.Current().Close())
		got(other.Write(ctx, "/f", nil, client.WriteOptions{}))(t)
		cell.Expect(t, !got(next())(t).Stale, "change %d came as stale", i)
	}
}
