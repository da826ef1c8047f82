package master_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"chubby/client"
	"chubby/daemon/master"
	"chubby/daemon/relay"
	"chubby/internal/testkit/memnet"
	"chubby/internal/wire"
)

// proxy is a real relay in front of the cell's master, with a network between them that the test controls.
type proxy struct {
	*relay.Relay
	c        *cell
	name     string
	network  *memnet.Network
	route    memnet.Route
	isMaster bool
}

func (p *proxy) Route(context.Context) (relay.Route, error) {
	near, far := p.network.Pipe(p.route)
	go p.c.servers[p.c.leader].Serve(far, master.Origin{ID: p.name, Name: p.name, Member: true, Replica: true})
	r := relay.Route{Conn: near}
	if p.isMaster {
		r.Adopt = func(*wire.Link, *wire.Hello, func(*wire.ServerMessage)) {}
	}
	return r, nil
}
func (p *proxy) Detour(context.Context) (relay.Route, error) {
	return relay.Route{}, errors.ErrUnsupported
}
func (p *proxy) Stretch(pause time.Duration) time.Duration { return pause }
func (p *proxy) Master() (*wire.Redirect, <-chan struct{}) { return &wire.Redirect{}, nil }
func (p *proxy) Addresses() []string                       { return []string{"a:1", "b:1"} }

func (c *cell) clock() time.Duration { return time.Since(c.start) }

func (c *cell) startProxy(name string, isMaster bool) *proxy {
	p := &proxy{c: c, name: name, network: memnet.New(memnet.Options{WindowBytes: 16 << 10}), route: memnet.Route{From: name, To: "m"}, isMaster: isMaster}
	p.Relay = relay.Start(relay.Config{Upstream: p, Clock: c.clock, LastBacklog: c.lastBacklog})
	c.Cleanup(p.Stop)
	time.Sleep(10 * time.Millisecond)
	return p
}

func (p *proxy) accept(conn net.Conn, name string) {
	go p.ServeRemote(conn, relay.Remote{Credentials: name, Name: name, Replica: p})
}

func (p *proxy) open(name string) *user {
	network, route := memnet.New(memnet.Options{WindowBytes: 4096}), memnet.Route{From: name, To: "cell"}
	u := &user{up: valve{network, route}, down: valve{network, route.Back()}}
	var err error
	u.Session, err = client.Connect(p.c.ctx, client.Options{Cell: "a:1", Lease: p.c.lease, Clock: p.c.clock, Dial: func(context.Context, string) (net.Conn, error) {
		near, far := network.Pipe(route)
		p.accept(far, name)
		return near, nil
	}})
	p.c.ok(err)
	return u
}

func (p *proxy) connect(name string) *user {
	u := p.open(name)
	p.c.Cleanup(func() { u.resume(); u.Close() })
	return u
}

func TestDeposedMasterRenewsNothingThroughARelay(t *testing.T) {
	inCell(t, func(c *cell) {
		hold := c.lock(c.startProxy("r", true).connect("holder"), "/l", exclusive)
		c.depose()
		time.Sleep(wire.DefaultLease)
		c.expect(!hold.Valid(), "the hold still reads valid")
	})
}

func TestSharedFollowerOrReadDoesNotWaitBehindAnothersReads(t *testing.T) {
	inCell(t, func(c *cell) {
		admin := c.connect()
		for i := range 20 {
			c.write(admin, fmt.Sprint("/big/", i), strings.Repeat("x", 1<<20))
		}
		for _, path := range []string{"/shared", "/own", "/asked"} {
			c.write(admin, path, "1")
		}
		p := c.startProxy("r", false)
		greedy, bystander := p.connect("greedy"), p.connect("bystander")
		first, err := greedy.Follow(c.ctx, "/shared")
		c.ok(err)
		shared, err := bystander.Follow(c.ctx, "/shared")
		c.ok(err)
		own, err := bystander.Follow(c.ctx, "/own")
		c.ok(err)
		first.Close() // greedy no longer even follows it
		p.network.Impose(memnet.Fault{BytesPerSecond: 1 << 20}, p.route.Back())
		var readers sync.WaitGroup
		for i := range 20 {
			readers.Go(func() { _, _, _ = greedy.Read(c.within(time.Minute), fmt.Sprint("/big/", i)) })
		}
		time.Sleep(100 * time.Millisecond)
		readers.Go(func() { _, _, _ = greedy.Read(c.within(time.Minute), "/asked") })
		time.Sleep(100 * time.Millisecond)
		c.write(admin, "/own", "2")
		c.write(admin, "/shared", "2")
		var ownTook, sharedTook, readTook time.Duration
		readers.Go(func() { ownTook = timed(func() { _, _ = own.Next(c.within(time.Minute)) }) })
		readers.Go(func() { sharedTook = timed(func() { _, _ = shared.Next(c.within(time.Minute)) }) })
		readers.Go(func() { readTook = timed(func() { _, _, _ = bystander.Read(c.within(time.Minute), "/asked") }) })
		time.Sleep(5 * time.Second)
		got := shared.Get()
		readers.Wait()
		c.expect(sharedTook < time.Second && readTook < time.Second, "own follower %v; shared follower %v (at 5 s: %q, stale=%v); read of one byte %v", ownTook, sharedTook, got.Data, got.Stale, readTook)
	})
}

func TestWritersThatAreStoppedHalfWayGiveUpTheirRoom(t *testing.T) {
	for _, principals := range [][]string{{"app"}, {"x", "y", "z"}} {
		t.Run(strings.Join(principals, ""), func(t *testing.T) {
			inCell(t, func(c *cell) {
				p := c.startProxy("r", false)
				u := p.connect("app")
				hold := c.lock(u, "/lock", client.LockOptions{})
				c.lease = time.Minute
				var writers sync.WaitGroup
				for _, name := range principals {
					for range 16 { // each is cut off in the middle of one write
						w := p.connect(name)
						w.up.throttle(100 << 10)
						writers.Go(func() { _, _ = w.Write(c.within(time.Second), "/w", make([]byte, 1<<20-64), client.WriteOptions{}) })
						time.Sleep(100 * time.Millisecond)
						w.pause()
					}
				}
				invalid := background(func() error { return hold.WaitInvalid(c.within(70 * time.Second)) })
				var err error
				took := timed(func() { _, err = u.Write(c.within(2*time.Minute), "/f", make([]byte, 16<<10), client.WriteOptions{}) })
				wasInvalid := invalid() == nil
				writers.Wait()
				c.expect(took < 3*time.Second && !wasInvalid, "a write of 16 KiB took %v (%v); the hold read invalid: %v", took, err, wasInvalid)
			})
		})
	}
}

func TestAgentHearsNothingOfChangesThatItMayNotRead(t *testing.T) {
	inCell(t, func(c *cell) {
		admin := c.connect()
		c.write(admin, "/secret/key", "1")
		c.ok(admin.SetACL(c.ctx, "/secret/key", client.ACL{Read: []string{"admin"}}))
		near, far := net.Pipe()
		go c.servers[c.leader].Serve(far, master.Origin{ID: "a1", Name: "a1", Member: true})
		r := &raw{wire.NewLink(near), c}
		c.Cleanup(r.Close)
		r.Send(1, &wire.ClientMessage{Body: &wire.ClientMessage_Hello{Hello: &wire.Hello{Version: wire.Version, Share: &wire.Share{Run: 1, Number: 1}}}})
		r.next()
		r.Send(2, &wire.ClientMessage{Body: &wire.ClientMessage_Fetch{Fetch: &wire.SharedQuery{Query: &wire.Query{Path: "/secret/key"}}}})
		answer := r.next().GetAnswer()
		r.next()
		c.write(admin, "/secret/key", "2")
		_ = near.SetReadDeadline(time.Now().Add(time.Second))
		if _, payload, err := r.Receive(); err == nil {
			var m wire.ServerMessage
			c.ok(m.UnmarshalVT(payload))
			t.Fatalf("the answer was {%v}, and after the write came {%v}", answer, &m)
		}
	})
}

// writerFunc is an io.Writer.
type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

// The master's relay sends a client away after two seconds, and the new connection takes one more.
func TestBackupOutlastsAMoveThatWasUnderWay(t *testing.T) {
	inCell(t, func(c *cell) {
		admin := c.connect()
		for i := range 3 {
			c.write(admin, fmt.Sprint("/big/", i), strings.Repeat("x", 1<<20))
		}
		proxies, dials := map[string]*proxy{"a:1": c.startProxy("a", true), "b:1": c.startProxy("b", false)}, make(chan string, 16)
		s, err := client.Connect(c.ctx, client.Options{Cell: "a:1", Clock: c.clock, Dial: func(_ context.Context, address string) (net.Conn, error) {
			if dials <- address; address == "b:1" {
				time.Sleep(time.Second)
			}
			near, far := net.Pipe()
			go proxies[address].ServeRemote(far, relay.Remote{Credentials: "root", Name: "root", Admin: true, Replica: proxies[address]})
			return near, nil
		}})
		c.ok(err)
		defer s.Close()
		for <-dials != "b:1" { //nolint:revive // it only waits
		}
		c.ok(s.Backup(c.ctx, writerFunc(func(b []byte) (int, error) {
			time.Sleep(time.Second)
			return len(b), nil
		})))
	})
}

// recallSlowly starts a write to a file that a paused client has cached, and returns a reader on a relay.
func (c *cell) recallSlowly() (paused, reader *user, written func() error) {
	writer, paused, reader := c.connect(), c.connect(), c.startProxy("r", false).connect("reader")
	c.write(writer, "/f", "old")
	c.reads(paused, "/f", "old")
	c.reads(reader, "/f", "old")
	paused.pause()
	written = background(func() error { return errorOf(writer.Write(c.ctx, "/f", []byte("new"), client.WriteOptions{})) })
	time.Sleep(time.Millisecond)
	return paused, reader, written
}

func TestPollingThroughARelayCostsOneReadForAChange(t *testing.T) {
	inCell(t, func(c *cell) {
		paused, reader, written := c.recallSlowly()
		time.AfterFunc(100*time.Millisecond, paused.resume)
		before := c.stats().Queries
		for range 200 {
			_, _, err := reader.Read(c.ctx, "/f")
			c.ok(err)
			time.Sleep(time.Millisecond)
		}
		c.ok(written())
		c.reads(reader, "/f", "new")
		c.expect(c.stats().Queries-before == 1, "the master was asked %d times", c.stats().Queries-before)
	})
}

func TestPausedClientDelaysReadsThroughARelayOnlyBriefly(t *testing.T) {
	inCell(t, func(c *cell) {
		_, reader, written := c.recallSlowly()
		took := timed(func() {
			for range 10 {
				c.reads(reader, "/f", "old")
			}
		})
		c.expect(took <= 200*time.Millisecond, "ten reads took %v", took)
		c.ok(written())
		c.reads(reader, "/f", "new")
	})
}
