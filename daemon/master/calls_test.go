package master_test

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/wire"
)

func TestRetriedCallAppliesOnceAndReturnsItsFirstResult(t *testing.T) {
	inCell(t, func(c *cell) {
		a, b := c.connect(), c.connect()
		a.down.close()
		var first client.Stat
		wait := background(func() (err error) {
			first, err = a.Write(c.ctx, "/f", []byte("a"), client.WriteOptions{})
			return err
		})
		second := c.write(b, "/f", "b")
		c.failOver()
		a.cut()
		a.down.open()
		c.ok(wait())
		c.expect(first.Generation < second.Generation, "generations %d, then %d", first.Generation, second.Generation)
		c.reads(a, "/f", "b")
	})
}

func TestAbandonedWriteNeverAppliesAfterALaterCall(t *testing.T) {
	inCell(t, func(c *cell) {
		a, reader := c.connect(), c.connect()
		c.write(a, "/f", "old")
		hold := c.lock(a, "/l", exclusive)
		c.reads(reader, "/f", "old")
		reader.pause() // so the write waits at the master
		_, err := a.Write(c.within(100*time.Millisecond), "/f", []byte("late"), client.WriteOptions{})
		c.fails(err, client.ErrOutcomeUnknown)
		c.ok(hold.Release(c.ctx))
		time.Sleep(2 * time.Second)
		c.reads(a, "/f", "old")
	})
}

func TestTimedOutRequestLeavesNoHoldEvenWhenGrantedUnheard(t *testing.T) {
	inCell(t, func(c *cell) {
		a, b := c.connect(), c.connect()
		a.down.close()
		_, err := a.Lock(c.within(50*time.Millisecond), "/l", exclusive)
		c.fails(err, client.ErrLockBusy)
		c.lock(b, "/l", client.LockOptions{Try: true})
	})
}

func TestAbandonedCreateLeavesNoEphemeralFile(t *testing.T) {
	inCell(t, func(c *cell) {
		a := c.connect()
		a.down.close()
		_, err := a.Create(c.within(50*time.Millisecond), "/e", nil, client.CreateOptions{Ephemeral: true})
		c.fails(err, client.ErrOutcomeUnknown)
		a.down.open()
		_, err = a.Stat(c.ctx, "/e")
		c.fails(err, client.ErrNotFound)
	})
}

func TestALongSessionStaysWithinItsWindow(t *testing.T) {
	inCell(t, func(c *cell) {
		a, b := c.connect(), c.connect()
		hold := c.lock(b, "/l", exclusive)
		waiting := background(func() error { _, err := a.Lock(c.ctx, "/l", exclusive); return err })
		for range 2*wire.MaxCallsInFlight + 100 {
			c.write(a, "/f", "")
		}
		c.ok(hold.Release(c.ctx))
		c.ok(waiting())
	})
}

func TestManyLargeCallsAtOnceAllSucceed(t *testing.T) {
	inCell(t, func(c *cell) {
		a, data := c.connect(), bytes.Repeat([]byte{7}, wire.MaxFileBytes)
		errs := make([]error, 150)
		var calls sync.WaitGroup
		for i := range errs {
			calls.Go(func() {
				path := fmt.Sprint("/f", i)
				_, writeErr := a.Write(c.ctx, path, data, client.WriteOptions{})
				got, _, readErr := a.Read(c.ctx, path)
				if errs[i] = errors.Join(writeErr, readErr); errs[i] == nil && !bytes.Equal(got, data) {
					errs[i] = errors.New("wrong contents")
				}
			})
		}
		calls.Wait()
		c.ok(errors.Join(errs...))
	})
}

func TestCloseWakesCallsAndFreesEverything(t *testing.T) {
	inCell(t, func(c *cell) {
		a, b := c.connect(), c.connect()
		hold := c.lock(a, "/l", client.LockOptions{LockDelay: time.Minute})
		_, err := a.Create(c.ctx, "/e", []byte("up"), client.CreateOptions{Ephemeral: true})
		c.ok(err)
		c.reads(b, "/e", "up")
		wait := background(func() error { _, err := a.Lock(c.ctx, "/l", exclusive); return err })
		c.expect(timed(func() { c.ok(a.Close()) }) == 0, "Close waited")
		c.fails(wait(), client.ErrClosed)
		c.expect(!hold.Valid(), "the hold outlived its session")
		_, _, err = b.Read(c.ctx, "/e")
		c.fails(err, client.ErrNotFound)
		c.lock(b, "/l", client.LockOptions{Try: true})
	})
}

func TestLargeFileCrossesASlowLink(t *testing.T) {
	inCell(t, func(c *cell) {
		a, data := c.connect(), string(bytes.Repeat([]byte{7}, wire.MaxFileBytes))
		hold := c.lock(a, "/l", exclusive)
		a.up.throttle(wire.MaxFileBytes / 5)
		a.down.throttle(wire.MaxFileBytes / 5)
		c.write(a, "/f", data)
		time.Sleep(time.Second)
		got, _, err := a.Read(c.within(time.Minute), "/f")
		c.ok(err)
		c.expect(string(got) == data && hold.Valid(), "read %d bytes; the session is %v", len(got), a.State())
	})
}

func TestWriteThatCannotCrossTheLinkCostsNoSession(t *testing.T) {
	inCell(t, func(c *cell) {
		a := c.connect()
		hold := c.lock(a, "/l", exclusive)
		a.up.throttle(wire.MaxFileBytes / 30)
		_, err := a.Write(c.within(time.Minute), "/f", make([]byte, wire.MaxFileBytes), client.WriteOptions{})
		c.fails(err, client.ErrOutcomeUnknown)
		c.expect(hold.Valid(), "the session is %v", a.State())
	})
}

func TestReadThatCannotCrossTheLinkCostsNoSession(t *testing.T) {
	inCell(t, func(c *cell) {
		a := c.connect()
		hold := c.lock(a, "/l", exclusive)
		c.write(a, "/f", string(make([]byte, wire.MaxFileBytes)))
		a.down.throttle(wire.MaxFileBytes / 30)
		_, _, err := a.Read(c.within(time.Minute), "/f")
		c.expect(err != nil && hold.Valid(), "the read gave %v, and the session is %v", err, a.State())
	})
}

func TestWritesThatWaitForACacheHoldUpNoAcknowledgements(t *testing.T) {
	inCell(t, func(c *cell) {
		a, reader := c.connect(), c.connect()
		c.write(a, "/f", "old")
		c.lock(a, "/l", exclusive)
		c.reads(reader, "/f", "old")
		reader.pause()
		for range 3 {
			errs := make([]error, wire.MaxCallsInFlight*3/4)
			a.down.close() // so that the next write acknowledges all of them
			var calls sync.WaitGroup
			for i := range errs {
				calls.Go(func() { _, errs[i] = a.Lock(c.ctx, "/l", client.LockOptions{Try: true}) })
			}
			time.Sleep(commitTime)
			a.down.open()
			calls.Wait()
			for _, err := range errs {
				c.fails(err, client.ErrLockBusy)
			}
			background(func() error { _, err := a.Write(c.ctx, "/f", nil, client.WriteOptions{}); return err })
		}
	})
}
