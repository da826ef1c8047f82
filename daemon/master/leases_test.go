package master_test

import (
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/wire"
)

var exclusive client.LockOptions

func TestSilentHolderReadsInvalidBeforeTheNextGrant(t *testing.T) {
	for name, silence := range map[string]func(*user){
		"both ways": (*user).pause,
		"requests":  func(u *user) { u.up.close() },
		"replies":   func(u *user) { u.down.close() },
	} {
		t.Run(name, func(t *testing.T) {
			inCell(t, func(c *cell) {
				a, b := c.connect(), c.connect()
				first := c.lock(a, "/l", exclusive)
				silence(a)
				var invalidAt time.Time
				noticed := background(func() error { defer func() { invalidAt = time.Now() }(); return first.WaitInvalid(c.ctx) })
				second := c.lock(b, "/l", exclusive)
				grantedAt := time.Now()
				c.ok(noticed())
				c.expect(grantedAt.Sub(invalidAt) > wire.DefaultLease/20, "granted only %v after the hold read invalid", grantedAt.Sub(invalidAt))
				c.expect(second.Token() > first.Token(), "the token did not rise")
				a.resume()
				c.fails(first.WaitValid(c.ctx), client.ErrLockLost)
				c.expect(a.State() == client.Expired, "state %v", a.State())
			})
		})
	}
}

func TestExpiryIsOnTimeAndLockDelayFollowsIt(t *testing.T) {
	for _, delay := range []time.Duration{0, 7 * time.Second} {
		inCell(t, func(c *cell) {
			b, a := c.connect(), c.connect()
			c.lock(a, "/l", client.LockOptions{LockDelay: delay})
			a.pause()
			late := timed(func() { c.lock(b, "/l", exclusive) }) - wire.DefaultLease - delay
			c.expect(late >= 0 && late <= 250*time.Millisecond, "with a delay of %v the grant was %v late", delay, late)
		})
	}
}

func TestLockDelayFollowsTheEndOfAGracePeriod(t *testing.T) {
	inCell(t, func(c *cell) {
		const delay = 30 * time.Second
		b := c.connect()
		c.grace = time.Second
		a := c.connect()
		c.lock(a, "/l", client.LockOptions{LockDelay: delay})
		a.down.close() // it can still speak
		waited := timed(func() { c.lock(b, "/l", exclusive) })
		c.expect(a.State() == client.Expired, "the session is %v", a.State())
		c.expect(waited >= wire.DefaultLease+delay, "the lock moved on after %v", waited)
	})
}

func TestDeposedMasterRenewsNothing(t *testing.T) {
	inCell(t, func(c *cell) {
		a, b := c.connect(), c.connect()
		a.reachOnly("a:1")
		first := c.lock(a, "/l", exclusive)
		c.depose()
		c.lock(b, "/l", exclusive)
		c.expect(!first.Valid(), "two holders")
	})
}

func TestOutageOfAnyLengthCostsNoSession(t *testing.T) {
	inCell(t, func(c *cell) {
		a := c.connect()
		hold := c.lock(a, "/l", exclusive)
		c.mu.Lock()
		c.term.deposed = true
		c.mu.Unlock()
		time.Sleep(10 * time.Minute)
		c.expect(a.State() == client.Jeopardy && !hold.Valid() && !hold.Lost(), "state %v", a.State())
		_, err := a.Stat(c.ctx, "/")
		c.fails(err, client.ErrUnavailable)
		c.failOver()
		c.ok(hold.WaitValid(c.within(5 * time.Second)))
		c.ok(hold.Release(c.ctx))
	})
}

func TestForcedReleaseWaitsForTheHolderOrItsLease(t *testing.T) {
	inCell(t, func(c *cell) {
		a, b := c.connect(), c.connect()
		force := func(path string) time.Duration {
			_, err := b.ForceRelease(c.ctx, path)
			c.ok(err)
			return timed(func() { c.lock(b, path, exclusive) })
		}
		told := c.lock(a, "/told", exclusive)
		c.expect(force("/told") < time.Second && told.Lost(), "a holder that hears is replaced at once")

		lingering := c.lock(a, "/linger", client.LockOptions{Linger: true})
		c.expect(force("/linger") > wire.DefaultLease/2 && lingering.Remaining() < 0, "a lingering holder has its lease")

		time.Sleep(time.Second) // between two KeepAlives, so that one more keeps the session past the hold
		deaf := c.lock(a, "/deaf", exclusive)
		a.down.close()
		force("/deaf")
		c.expect(!deaf.Valid(), "two holders")
		a.cut()
		a.down.open()
		c.fails(deaf.WaitValid(c.ctx), client.ErrLockLost)
		c.expect(a.State() == client.Safe, "the session is %v", a.State())
	})
}

func TestExpiredWaiterFailsAtOnce(t *testing.T) {
	inCell(t, func(c *cell) {
		a, b := c.connect(), c.connect()
		c.lock(a, "/l", exclusive)
		wait := background(func() error { _, err := b.Lock(c.ctx, "/l", exclusive); return err })
		c.ok(a.ExpireSession(c.ctx, b.ID()))
		c.expect(timed(func() { c.fails(wait(), client.ErrSessionExpired) }) == 0, "it was told late")
	})
}

func TestGrantToAPausedWaiterIsNeverReturned(t *testing.T) {
	inCell(t, func(c *cell) {
		a, b := c.connect(), c.connect()
		hold := c.lock(a, "/l", exclusive)
		wait := background(func() error { _, err := b.Lock(c.ctx, "/l", exclusive); return err })
		b.pause()
		c.ok(hold.Release(c.ctx))
		c.lock(a, "/l", exclusive)
		b.resume()
		c.fails(wait(), client.ErrSessionExpired)
	})
}

func TestExpiredSessionLingersUntilItsLastRelease(t *testing.T) {
	inCell(t, func(c *cell) {
		a, b, linger := c.connect(), c.connect(), client.LockOptions{Linger: true}
		first, second := c.lock(a, "/1", linger), c.lock(a, "/2", linger)
		c.ok(b.ExpireSession(c.ctx, a.ID()))
		<-a.Done()
		c.fails(first.Release(c.ctx), client.ErrLockLost)
		_, err := b.Lock(c.within(time.Second), "/2", exclusive)
		c.fails(err, client.ErrLockBusy)
		c.expect(second.Remaining() > 0, "the other hold lost its time")
		c.fails(second.Release(c.ctx), client.ErrLockLost)
		c.expect(timed(func() { c.lock(b, "/2", exclusive) }) < time.Second, "the cell waited out the lease")
	})
}

func TestWaitForAMasterUsesUpNoGracePeriod(t *testing.T) {
	inCell(t, func(c *cell) {
		c.lease, c.grace = time.Second, 500*time.Millisecond
		c.mu.Lock()
		c.term.deposed = true
		c.mu.Unlock()
		time.AfterFunc(1900*time.Millisecond, c.failOver)
		a := c.connect()
		time.Sleep(time.Second)
		c.expect(a.State() == client.Safe, "the session is %v: %v", a.State(), a.Err())
	})
}
