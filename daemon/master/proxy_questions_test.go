//go:build !race

// These move hundreds of megabytes, which would take minutes under the race detector.

package master_test

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/testkit/memnet"
	"chubby/internal/wire"
)

func heapBytes() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// The watches' paths come to 16 MB, which a new link has to carry again.
func TestLeakedWatchesCostNobodyALockInAFailOver(t *testing.T) {
	inCell(t, func(c *cell) {
		p := c.startProxy("r", false)
		leaker, bystander := p.connect("leaker"), p.connect("bystander")
		hold := c.lock(bystander, "/lock", exclusive)
		own, err := bystander.Follow(c.ctx, "/own")
		c.ok(err)
		long := strings.Repeat("/"+strings.Repeat("n", 250), 16) // only to need fewer watches
		watches := make([]*client.Watch, wire.MaxWatches)
		for i := range watches {
			watches[i], err = leaker.Watch(c.ctx, fmt.Sprint(long, "/", i), false)
			c.ok(err)
		}
		invalid := background(func() error { return hold.WaitInvalid(c.within(30 * time.Second)) })
		p.network.Impose(memnet.Fault{BytesPerSecond: 1 << 20}, p.route)
		c.failOver()
		c.failOver() // while most of them still wait for room
		admin := c.connect()
		c.write(admin, "/own", "new")
		took := timed(func() { _, _ = own.Next(c.within(time.Minute)) })
		for i := 0; i < len(watches); i += 100 {
			c.write(admin, fmt.Sprint(long, "/", i), "new")
		}
		wasInvalid := invalid() == nil
		c.expect(took < time.Second && !wasInvalid, "the bystander's follower took %v; its hold read invalid: %v", took, wasInvalid)
		for i := 0; i < len(watches); i += 100 {
			for event := (client.Event{}); event.Kind != client.Created; {
				event, err = watches[i].Next(c.within(time.Second))
				c.ok(err)
			}
		}
	})
}

// startReading has a session ask for 20 files of a megabyte, over a link that carries one a second.
func (p *proxy) startReading(u *user) (wait func()) {
	c, admin := p.c, p.c.connect()
	var readers sync.WaitGroup
	for i := range 20 {
		c.write(admin, fmt.Sprint("/big/", i), strings.Repeat("x", 1<<20))
	}
	c.write(admin, "/conf", strings.Repeat("c", 16<<10))
	p.network.Impose(memnet.Fault{BytesPerSecond: 1 << 20}, p.route.Back())
	for i := range 20 {
		readers.Go(func() { _, _, _ = u.Read(c.within(time.Minute), fmt.Sprint("/big/", i)) })
	}
	time.Sleep(100 * time.Millisecond)
	return readers.Wait
}

func TestReadsOfAClientThatHasGoneDelayNobody(t *testing.T) {
	inCell(t, func(c *cell) {
		p := c.startProxy("r", false)
		gone, next := p.connect("app"), p.connect("app")
		defer p.startReading(gone)()
		shared := background(func() error {
			_, _, err := next.Read(c.within(time.Minute), "/big/19")
			return err
		})
		gone.Close()
		took := timed(func() {
			c.reads(next, "/conf", strings.Repeat("c", 16<<10))
			c.ok(shared())
		})
		c.expect(took < 4*time.Second, "the next program's reads took %v", took)
	})
}

func TestReadOfALargeFileDoesNotWaitInTheTurnOfAnotherWhoAskedForIt(t *testing.T) {
	inCell(t, func(c *cell) {
		p := c.startProxy("r", false)
		greedy, bystander := p.connect("greedy"), p.connect("bystander")
		defer p.startReading(greedy)()
		first := background(func() error {
			_, _, err := greedy.Read(c.within(time.Minute), "/conf")
			return err
		})
		took := timed(func() { c.reads(bystander, "/conf", strings.Repeat("c", 16<<10)) })
		c.ok(first())
		c.expect(took < 2*time.Second, "the bystander's read took %v", took)
	})
}

func TestMemberKeepsItsLimitOfFollowedFilesThoughTheyAreSmall(t *testing.T) {
	const files, size = 12000, 8000
	inCell(t, func(c *cell) {
		admin, data := c.connect(), strings.Repeat("x", size)
		for i := range files {
			c.write(admin, fmt.Sprint("/f/", i), data)
		}
		p, before := c.startProxy("r", false), heapBytes()
		var u *user
		for i := range files {
			if i%wire.MaxWatches == 0 {
				u = p.connect("app")
			}
			f, err := u.Follow(c.ctx, fmt.Sprint("/f/", i))
			c.ok(err)
			c.Cleanup(f.Close)
		}
		kept := (heapBytes() - before - files*size) >> 20 // beyond the followers' own copies
		c.expect(kept < 100, "%d MiB are kept", kept)
	})
}

func TestSubscriptionsShareTheirReadList(t *testing.T) {
	inCell(t, func(c *cell) {
		readers := []string{"app"}
		for i := range wire.MaxACLEntries - 1 {
			readers = append(readers, fmt.Sprint("somebody@host-", i))
		}
		c.ok(c.connect().SetACL(c.ctx, "/", client.ACL{Read: readers}))
		u, before := c.startProxy("r", false).connect("app"), heapBytes()
		for i := range wire.MaxWatches {
			_, err := u.Watch(c.ctx, fmt.Sprint("/f/", i), false)
			c.ok(err)
		}
		each := (heapBytes() - before) / wire.MaxWatches
		c.expect(each < 4000, "%d bytes are kept for each watch", each)
	})
}
