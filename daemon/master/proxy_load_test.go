//go:build !race

// These move hundreds of megabytes, which would take minutes under the race detector.

package master_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/testkit/memnet"
	"chubby/internal/wire"
)

func TestKeysThatNobodyReadsAnyMoreMakeRoomForOthers(t *testing.T) {
	inCell(t, func(c *cell) {
		admin := c.connect()
		for i := range 200 {
			c.write(admin, fmt.Sprint("/conf/", i), "x")
		}
		hits := func(p *proxy) (n int) {
			u := p.connect("bystander")
			for i := range 200 {
				path := fmt.Sprint("/conf/", i)
				c.reads(u, path, "x")
				if _, _, hit, _ := u.ReadCached(path); hit {
					n++
				}
			}
			return n
		}
		long := strings.Repeat("/"+strings.Repeat("n", 250), 16) // only to need fewer reads
		var scanned []*proxy
		for m := range 3 {
			p := c.startProxy(fmt.Sprint("s", m), false)
			u := p.open("scanner")
			for i := range 11000 {
				_, err := u.Exists(c.ctx, fmt.Sprint(long, "/", i))
				c.ok(err)
			}
			u.Close()
			scanned = append(scanned, p)
		}
		time.Sleep(3 * time.Minute)
		there, elsewhere := hits(scanned[0]), hits(c.startProxy("r1", false))
		c.expect(there == 200 && elsewhere == 200, "after the scanners closed: %d of 200 cached on a member that they used, %d on another", there, elsewhere)
	})
}

func TestRelayedWriteGetsItsTurnBesideDirectWriters(t *testing.T) {
	inCell(t, func(c *cell) {
		relayed := c.startProxy("r", false).connect("bystander")
		c.disk.Store(int64(103 * time.Millisecond))
		ctx, stop := context.WithCancel(c.ctx)
		var writers sync.WaitGroup
		data := make([]byte, 1<<20)
		c.lease = time.Minute
		for range 12 {
			u := c.connectAs("flood")
			for range 7 {
				writers.Go(func() {
					for ctx.Err() == nil {
						_, _ = u.Write(c.ctx, "/big", data, client.WriteOptions{})
					}
				})
			}
		}
		time.Sleep(time.Second)
		var err error
		took := timed(func() {
			_, err = relayed.Write(c.within(15*time.Second), "/r", make([]byte, 16<<10), client.WriteOptions{})
		})
		stop()
		c.disk.Store(0)
		writers.Wait()
		c.expect(err == nil && took < 2*time.Second, "relayed bystander, 16 KiB: after %v: %v", took, err)
	})
}

// Each session keeps to its window. The member's link to the master carries 1 MiB a second.
func TestWritersOnASlowLinkKeepTheirLocks(t *testing.T) {
	const sessions = 6
	inCell(t, func(c *cell) {
		p := c.startProxy("r", false)
		ctx, stop := context.WithTimeout(c.ctx, 200*time.Second)
		defer stop()
		var all sync.WaitGroup
		hold := func(u *user, name string) {
			h := c.lock(u, "/lock/"+name, client.LockOptions{})
			all.Go(func() {
				if began := time.Now(); h.WaitInvalid(ctx) == nil {
					t.Errorf("%s: the hold read invalid after %v", name, time.Since(began))
				}
			})
		}
		hold(p.connect("app"), "idle session of the same principal")
		hold(p.connect("other"), "idle session of another principal")
		var users []*user
		for i := range sessions {
			users = append(users, p.connect("app"))
			hold(users[i], fmt.Sprint("writer ", i))
		}
		p.network.Impose(memnet.Fault{BytesPerSecond: 1 << 20}, p.route)
		data, before, began := make([]byte, 1<<20), c.stats().Commands, time.Now()
		var writers sync.WaitGroup
		var mu sync.Mutex
		done := 0
		for _, u := range users {
			for range 7 {
				writers.Go(func() {
					if _, err := u.Write(ctx, "/big", data, client.WriteOptions{}); err == nil {
						mu.Lock()
						done++
						mu.Unlock()
					}
				})
			}
		}
		writers.Wait()
		c.expect(done == 7*sessions, "%d of %d writes done in %v; the master got %d commands; %d uplinks; %d expiries", done, 7*sessions, time.Since(began), c.stats().Commands-before, p.Stats().Uplinks, c.stats().Expiries)
		stop()
		all.Wait()
		p.network.Heal(p.route)
	})
}

func TestFloodsOfSmallWritesBreakNoLink(t *testing.T) {
	inCell(t, func(c *cell) {
		p := c.startProxy("r", false)
		var floods []*raw
		for i := range 5 {
			near, far := net.Pipe()
			p.accept(far, fmt.Sprint("app", i))
			r := &raw{wire.NewLink(near), c}
			c.Cleanup(r.Close)
			r.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_Hello{Hello: &wire.Hello{Version: wire.Version, LeaseMs: 60_000}}})
			r.next()
			r.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_Attach{Attach: &wire.Attach{Number: 1}}})
			floods = append(floods, r)
		}
		p.network.Impose(memnet.Fault{BytesPerSecond: 1 << 20}, p.route)
		edit := &wire.Command_Edit{Edit: &wire.Edit{Steps: []*wire.Step{{Kind: wire.Step_WRITE, Path: "/f", Data: make([]byte, 7800)}}}}
		for _, r := range floods { // each stands for four sessions that fill their windows
			for seq := range uint64(4 * wire.CommandWindowBytes / 7800) {
				r.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_Command{Command: &wire.Command{Seq: seq + 1, Op: edit}}})
			}
		}
		time.Sleep(time.Second)
		c.expect(p.Stats().Uplinks == 1, "the member has had %d links to the master", p.Stats().Uplinks)
	})
}

func TestClientsThatHaveGoneAreForgottenWhileHandshakesQueue(t *testing.T) {
	for _, queueing := range []bool{false, true} {
		inCell(t, func(c *cell) {
			p := c.startProxy("r", true)
			c.queueing.Store(queueing)
			before := heapBytes()
			for range 3000 {
				p.open("flood").Close()
			}
			time.Sleep(time.Minute)
			each := (heapBytes() - before) / 3000
			c.expect(each < 2000, "queueing=%v: %d bytes are kept for each closed client", queueing, each)
		})
	}
}
