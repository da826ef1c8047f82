package master_test

import (
	"testing"
	"time"

	"chubby/internal/wire"
)

// behindAnEntry runs then while a slow commit of first is under way, and returns how long it took.
func (c *cell) behindAnEntry(first, then func()) time.Duration {
	c.disk.Store(int64(commitTime))
	c.write(c.connect(), "/slow", "")
	go first()
	time.Sleep(commitTime / 10)
	return timed(then)
}

func TestCommandDoesNotWaitOutASlowCommit(t *testing.T) {
	inCell(t, func(c *cell) {
		a, b := c.connect(), c.connect()
		took := c.behindAnEntry(func() { c.write(a, "/a", "") }, func() { c.write(b, "/b", "") })
		c.expect(took == commitTime, "the write took %v", took)
	})
}

func TestEntriesThatOverlapAreNoMoreWorkThanOne(t *testing.T) {
	inCell(t, func(c *cell) {
		a, b := c.connect(), c.connect()
		wholeEntry := func() {
			_, err := c.servers[0].Propose(c.ctx, &wire.Command{Op: &wire.Command_Checkpoint{Checkpoint: &wire.Checkpoint{}}}, nil)
			c.ok(err)
		}
		took := c.behindAnEntry(wholeEntry, func() { c.write(b, "/b", "") })
		c.expect(took > commitTime, "a write joined a full entry")
		took = c.behindAnEntry(func() { c.write(a, "/a", "") }, wholeEntry)
		c.expect(took > commitTime, "a full entry joined a write")
	})
}

func TestConditionSeesEveryEarlierEntryApplied(t *testing.T) {
	inCell(t, func(c *cell) {
		a, began := c.connect(), time.Time{}
		c.behindAnEntry(func() { c.write(a, "/a", "") }, func() {
			began = time.Now()
			_, _ = c.servers[0].Propose(c.ctx, &wire.Command{Op: &wire.Command_Continue{Continue: &wire.Continue{}}}, func(uint32, *wire.Roster) *wire.Error {
				if waited := time.Since(began); waited < commitTime*9/10 {
					t.Errorf("the condition was asked after %v", waited)
				}
				return nil
			})
		})
	})
}

// If two records of the timers were under way, the first could release a lease whose timer the second has started.
func TestTimersAreRecordedOnlyBehindAppliedEntries(t *testing.T) {
	inCell(t, func(c *cell) {
		a := c.connect()
		c.lease = time.Second
		c.connectAs("dead").pause()
		c.disk.Store(int64(commitTime))
		for began := time.Now(); time.Since(began) < 2*c.lease; {
			c.write(a, "/a", "")
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		records := 0
		for i, e := range c.missed {
			batch, err := wire.ParseBatch(e.Data)
			c.ok(err)
			if batch.Commands[len(batch.Commands)-1].GetElapse() != nil {
				records++
				before, _ := wire.ParseBatch(c.missed[i-1].Data)
				c.expect(batch.UnixMs-before.UnixMs >= commitTime.Milliseconds(), "entry %d was made while the one before was under way", e.Index)
			}
		}
		c.expect(records > 10, "there were %d records", records)
	})
}
