package locks

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/clock"
	"chubby/tests/cell"
)

func TestPausedWaiterExpiresAndTheNextWaiterHolds(t *testing.T) {
	each(t, map[string]bool{"released after its expiry": true, "granted while it sleeps": false}, func(t *testing.T, expireFirst bool) {
		c := cell.Start(t, alone)
		s := c.Connect(long)
		first := cell.Lock(t, s, "/l", exclusive)
		sleeper := remote(t, c, shortLease)
		waiting := sleeper.Start(sleeper.Session, "session.lock", "path", "/l")
		awaitWaiters(t, s, "/l", 1)
		next := queue(t, s, "/l", exclusive)

		sleeper.Pause()
		if expireFirst {
			awaitWaiters(t, s, "/l", 1)
		}
		release(t, first)
		hold := granted(t, next)
		sleeper.Resume()
		cell.Fails(t, sleeper.Await(waiting).Err(), client.ErrSessionExpired)
		cell.Stands(t, s, hold)
	})
}

func TestWaiterFailsAtOnceWhenItsSessionEnds(t *testing.T) {
	type ending struct {
		end  func(ctx context.Context, admin, waiter *client.Session) error
		want error
	}
	each(t, map[string]ending{
		"expired": {func(ctx context.Context, admin, waiter *client.Session) error {
			return admin.ExpireSession(ctx, waiter.ID())
		}, client.ErrSessionExpired},
		"revoked": {func(ctx context.Context, admin, _ *client.Session) error {
			return admin.RevokeCredentials(ctx, "app")
		}, client.ErrSessionExpired},
		"closed": {func(_ context.Context, _, waiter *client.Session) error { return waiter.Close() }, client.ErrClosed},
	}, func(t *testing.T, e ending) {
		c := cell.Start(t, alone)
		admin, waiter := c.Connect(long), c.Connect(client.Options{Lease: longLease, Credentials: c.Issue("app", false)})
		cell.Lock(t, admin, "/l", exclusive)
		result, start := queue(t, waiter, "/l", exclusive), time.Now()
		cell.OK(t, e.end(cell.Context(t), admin, waiter))
		_, err := result()
		cell.Fails(t, err, e.want)
		awaitWaiters(t, admin, "/l", 0)
		needsNoLease(t, start)
	})
}

func TestCutOffHolderReadsInvalidBeforeTheNextGrant(t *testing.T) {
	each(t, map[string]func(*cell.Proxy){
		"both ways":     func(p *cell.Proxy) { p.Drop(cell.BothWays) },
		"requests lost": func(p *cell.Proxy) { p.Drop(cell.ToMember) },
		"replies lost":  func(p *cell.Proxy) { p.Drop(cell.FromMember) },
		"replies late": func(p *cell.Proxy) {
			p.Delay(cell.FromMember, shortLease*6/10)
			time.Sleep(shortLease / 3) // for one more KeepAlive, whose answer is late and the last
			p.Drop(cell.ToMember)
		},
	}, func(t *testing.T, cut func(*cell.Proxy)) {
		c := cell.Start(t, alone)
		holder, proxy := c.ConnectThroughProxy(short)
		hold := cell.Lock(t, holder, "/l", exclusive)
		next := queue(t, c.Connect(long), "/l", exclusive)
		cut(proxy)
		successor := granted(t, next)
		cell.Expect(t, !hold.Valid(), "two holds read valid")
		cell.Expect(t, successor.Token() > hold.Token(), "the token went from %d to %d", hold.Token(), successor.Token())

		proxy.Heal()
		cell.Fails(t, hold.WaitValid(cell.Context(t)), client.ErrLockLost)
		cell.Fails(t, holder.Err(), client.ErrSessionExpired)
	})
}

func TestHolderBesideAnIsolatedMasterReadsInvalidBeforeTheNextGrant(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Proxied: true})
	master := c.Master()
	hold := cell.Lock(t, master.Connect(short), "/l", exclusive)
	next := queue(t, c.Connect(long), "/l", exclusive)
	c.Isolate(master)
	granted(t, next)
	cell.Expect(t, !hold.Valid(), "two holds read valid")
	c.Heal()
	cell.Fails(t, hold.WaitValid(cell.Context(t)), client.ErrLockLost)
}

func TestPausedHoldersSequencerIsRefused(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, alone)
	s, old := c.Connect(long), remote(t, c, shortLease)
	oldHold := take(old, 0)
	stale := oldHold.Text("sequencer")
	cell.OK(t, old.Await(startGuardedWrite(old, oldHold)).Err())
	old.Pause()
	hold := cell.Lock(t, s, "/l", exclusive)
	_, err := s.Write(cell.Context(t), "/data", []byte("successor"), client.WriteOptions{Sequencer: hold.Sequencer()})
	cell.OK(t, err)

	write := startGuardedWrite(old, oldHold)
	old.Resume()
	late := old.Await(write)
	cell.Expect(t, late.Err() != nil && !readsValid(old, oldHold), "the late write ended as %+v", late)
	// A server that the old holder talks to has a live session, and only the sequencer to go by.
	_, err = s.Write(cell.Context(t), "/data", nil, client.WriteOptions{Sequencer: stale})
	cell.Fails(t, err, client.ErrStaleSequencer)
	cell.Fails(t, s.Delete(cell.Context(t), "/data", client.DeleteOptions{Sequencer: stale}), client.ErrStaleSequencer)
	_, err = s.Check(cell.Context(t), stale, client.CheckOptions{})
	cell.Fails(t, err, client.ErrStaleSequencer)
	cell.Reads(t, s, "/data", "successor")
}

func TestLeaseAndLockDelayNeverEndEarly(t *testing.T) {
	each(t, map[string]time.Duration{"no lock-delay": 0, "lock-delay": 2 * time.Second}, func(t *testing.T, delay time.Duration) {
		c := cell.Start(t, alone)
		s, start := c.Connect(long), time.Now()
		holder := remote(t, c, shortLease)
		hold := take(holder, delay)
		asked := time.Now()
		promised := time.Duration(holder.Must(hold.ID, "hold.state").Number("remaining_ns"))
		holder.Kill()
		cell.Lock(t, s, "/l", exclusive)
		cell.Expect(t, time.Since(start) >= shortLease+delay, "the lock came free after %v", time.Since(start))
		cell.Expect(t, time.Since(asked) >= promised+delay, "the holder was promised %v, and got %v", promised, time.Since(asked))
	})
}

func TestClockThatLeapsCostsNeitherSessionNorLock(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, alone)
	var leap atomic.Int64
	s := c.Connect(client.Options{Clock: func() time.Duration { return clock.Now() + time.Duration(leap.Load()) }})
	hold, other := cell.Lock(t, s, "/l", exclusive), c.Connect(long)
	for _, step := range []time.Duration{time.Second, 365 * 24 * time.Hour} {
		leap.Add(int64(step))
		isBusy(t, other, "/l")
		cell.Stands(t, other, hold)
	}
}

func TestSleeperTrustsNeitherLockNorCache(t *testing.T) {
	t.Parallel()
	t.Run("machine suspended", func(t *testing.T) {
		t.Parallel()
		c := cell.Start(t, alone)
		var slept atomic.Int64 // passes on the lease's clock, and not for Go's timers
		s, proxy := c.ConnectThroughProxy(client.Options{Lease: longLease, Clock: func() time.Duration { return clock.Now() + time.Duration(slept.Load()) }})
		hold := cell.Lock(t, s, "/l", exclusive)
		cell.Write(t, s, "/f", "old")
		cached := func() bool { _, _, hit, _ := s.ReadCached("/f"); return hit }
		cell.Eventually(t, "the file to be cached", func() bool { cell.Reads(t, s, "/f", "old"); return cached() })
		proxy.Drop(cell.BothWays)
		slept.Store(int64(time.Hour))
		cell.Expect(t, !hold.Valid() && !cached() && s.State() == client.Jeopardy, "after an hour's sleep: valid %v, cached %v, %v", hold.Valid(), cached(), s.State())
		proxy.Heal()
	})
	t.Run("process paused", func(t *testing.T) {
		t.Parallel()
		c := cell.Start(t, alone)
		s, sleeper := c.Connect(long), remote(t, c, shortLease)
		cell.Write(t, s, "/f", "old")
		hold := take(sleeper, 0)
		sleeper.Must(sleeper.Session, "session.read", "path", "/f")
		sleeper.Pause()
		cell.Write(t, s, "/f", "new")
		cell.Lock(t, s, "/l", exclusive)
		c.Master().Pause() // so that the sleeper hears nothing when it wakes
		state := sleeper.Start(hold.ID, "hold.state")
		read := sleeper.Start(sleeper.Session, "session.read", "path", "/f")
		sleeper.Resume()
		cell.Expect(t, sleeper.Await(state).Text("valid") == "false", "the sleeper's hold reads valid")
		c.Member("r1").Resume()
		cell.Expect(t, sleeper.Await(read).Text("data") != "old", "the sleeper read from its cache")
	})
}
