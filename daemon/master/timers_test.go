package master_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/state"
	"chubby/internal/wire"
)

// underFlapping changes the master at intervals until wait has returned, and says how long that took.
func (c *cell) underFlapping(every time.Duration, wait func() error) time.Duration {
	c.Helper()
	began, done := time.Now(), make(chan error, 1)
	go func() { done <- wait() }()
	for {
		select {
		case err := <-done:
			c.ok(err)
			return time.Since(began)
		case <-time.After(every):
			c.depose()()
		}
	}
}

func (c *cell) locker(path string) func() error {
	u, ctx := c.connect(), c.within(5*time.Minute)
	return func() error { return errorOf(u.Lock(ctx, path, exclusive)) }
}

func TestDeadHolderIsFreedHoweverOftenTheMasterChanges(t *testing.T) {
	for _, lease := range []time.Duration{time.Second, wire.DefaultLease, wire.MaxLease} {
		for _, every := range []time.Duration{300 * time.Millisecond, 900 * time.Millisecond, 1900 * time.Millisecond, lease - 100*time.Millisecond} {
			t.Run(fmt.Sprint(lease, every), func(t *testing.T) {
				inCell(t, func(c *cell) {
					wait := c.locker("/l")
					c.lease = lease
					holder := c.connect()
					hold := c.lock(holder, "/l", exclusive)
					holder.pause()
					took := c.underFlapping(every, wait)
					limit := lease + 2*time.Second
					if every <= lease/4+time.Second/4 { // the first master fell before it could miss a KeepAlive
						limit += every
					}
					c.expect(!hold.Valid() && took >= lease && took <= limit, "freed after %v; valid: %v", took, hold.Valid())
				})
			})
		}
	}
}

func TestLockDelayAndForcedHoldEndHoweverOftenTheMasterChanges(t *testing.T) {
	inCell(t, func(c *cell) {
		const delay = 20 * time.Second
		admin, holder := c.connect(), c.connect()
		c.lock(holder, "/l", client.LockOptions{LockDelay: delay, Linger: true}) // so it never confirms
		_, err := admin.ForceRelease(c.ctx, "/l")
		c.ok(err)
		took := c.underFlapping(time.Second, c.locker("/l"))
		c.expect(took >= wire.DefaultLease+delay && took <= wire.DefaultLease+delay+2*time.Second, "granted after %v", took)
	})
}

func TestFreezeEndsHoweverOftenTheMasterChanges(t *testing.T) {
	m, snapshot := state.New(), new(bytes.Buffer)
	m.Reincarnate(&wire.Member{Id: "m", Name: "m"}, 0)
	if _, err := m.Snapshot().WriteTo(snapshot); err != nil {
		t.Fatal(err)
	}
	inCellFrom(t, snapshot.Bytes(), func(c *cell) {
		_, err := c.connect().Lock(c.ctx, "/l", client.LockOptions{Try: true})
		c.fails(err, client.ErrUnavailable)
		took := c.underFlapping(5*time.Second, c.locker("/l"))
		c.expect(took >= wire.MaxLease && took <= wire.MaxLease+2*time.Second, "granted after %v", took)
	})
}

func TestLiveSessionsOutlastAnyNumberOfFailOvers(t *testing.T) {
	inCell(t, func(c *cell) {
		c.lease = 2 * time.Second
		idle := c.connect()
		hold := c.lock(idle, "/l", exclusive)
		c.underFlapping(400*time.Millisecond, func() error { time.Sleep(time.Minute); return nil })
		c.expect(hold.Valid(), "the session is %v", idle.State())
	})
}

// The next master must not go on from a timer that was recorded before the holder came back.
func TestHolderThatCameBackHasItsWholeLeaseUnderTheNextMaster(t *testing.T) {
	inCell(t, func(c *cell) {
		wait, holder := c.locker("/l"), c.connect()
		hold := c.lock(holder, "/l", exclusive)
		holder.reachOnly("none")
		holder.cut()
		time.Sleep(10 * time.Second)
		holder.reachOnly("")
		time.Sleep(time.Second)
		c.expect(hold.Remaining() > 10*time.Second, "the holder has %v left", hold.Remaining())
		holder.pause()
		c.depose()()
		c.ok(wait())
		c.expect(!hold.Valid(), "the lock has two holders")
	})
}

// Nor from one that a cache lease has outrun: the session's end tells the master that its cache is dead.
func TestCacheLeaseOfASilentSessionStopsItsTimer(t *testing.T) {
	inCell(t, func(c *cell) {
		reader := c.connectRaw()
		time.Sleep(wire.MaxLease - 100*time.Millisecond)
		reader.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_RenewCache{RenewCache: &wire.Renew{}}})
		c.expect(reader.next().GetCacheRenewal() != nil, "no cache lease came")
		c.depose()()
		time.Sleep(wire.CacheLease - time.Millisecond)
		c.expect(c.stats().Sessions == 1, "the session has ended before its cache lease")
	})
}

func TestCellAtRestLogsNothing(t *testing.T) {
	inCell(t, func(c *cell) {
		c.lock(c.connect(), "/l", exclusive)
		c.failOver()
		time.Sleep(10 * time.Second)
		before := c.stats().Entries
		time.Sleep(time.Minute)
		c.expect(c.stats().Entries == before, "%d entries in a quiet minute", c.stats().Entries-before)
	})
}
