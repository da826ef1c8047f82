package master_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"chubby/client"
	"chubby/daemon/master"
	"chubby/internal/wire"
)

// refused checks that a call fails at once, with an error that names its limit, and that the session lives on.
func (c *cell) refused(u *user, limit any, call func() error) {
	c.Helper()
	var err error
	took := timed(func() { err = call() })
	c.fails(err, client.ErrLimitExceeded)
	c.expect(took <= time.Millisecond && strings.Contains(err.Error(), fmt.Sprint(limit)), "after %v, for the limit %v: %.300v", took, limit, err)
	c.expect(u.State() == client.Safe, "the session is %v", u.State())
}

// commit logs many of the master's own commands in one entry.
func (c *cell) commit(count int, command func(name string, n int) *wire.Command) {
	batch := &wire.Batch{Version: wire.NewestCellVersion, Term: c.term.number, UnixMs: time.Now().UnixMilli()}
	for n := range count {
		batch.Commands = append(batch.Commands, command(fmt.Sprint("n", n), n))
	}
	data, err := batch.MarshalVT()
	c.ok(err)
	c.ok(c.term.Propose(data))
}

// many makes calls side by side, each with a path of its own.
func (c *cell) many(count int, call func(path string) error) {
	const threads = 256
	var all sync.WaitGroup
	for thread := range threads {
		all.Go(func() {
			for n := thread; n < count; n += threads {
				if err := call(fmt.Sprint("/many/", n)); err != nil {
					c.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
}

func errorOf[T any](_ T, err error) error { return err }

func TestEachSizeWorksAtItsLimitAndIsRefusedPastIt(t *testing.T) {
	inCell(t, func(c *cell) {
		u := c.connect()
		write := func(path string, size int) error {
			return errorOf(u.Write(c.ctx, path, make([]byte, size), client.WriteOptions{}))
		}
		lock := func(o client.LockOptions) error { o.Shared = true; return errorOf(u.Lock(c.ctx, "/l", o)) }
		hold := c.lock(u, "/held", client.LockOptions{})
		for _, size := range []struct {
			limit int
			call  func(n int) error
		}{
			{wire.MaxFileBytes, func(n int) error { return write("/f", n) }},
			{wire.MaxNameBytes, func(n int) error { return write("/"+strings.Repeat("n", n), 0) }},
			{wire.MaxPathBytes, func(n int) error { return write(strings.Repeat("/"+strings.Repeat("n", 100), n)[:n-1]+"z", 0) }},
			{wire.MaxPathDepth, func(n int) error { return write(strings.Repeat("/d", n), 0) }},
			{wire.MaxNoteBytes, func(n int) error { return lock(client.LockOptions{Note: make([]byte, n)}) }},
			{wire.MaxNoteBytes, func(n int) error { return hold.SetNote(c.ctx, make([]byte, n)) }},
			{int(wire.MaxLockDelay.Seconds()), func(n int) error { return lock(client.LockOptions{LockDelay: time.Duration(n) * time.Second}) }},
			{wire.MaxACLEntries, func(n int) error {
				return u.SetACL(c.ctx, "/f", client.ACL{Read: strings.Split(strings.Repeat("x", n), "")})
			}},
			{wire.MaxEditSteps, func(n int) error {
				var txn client.Txn
				for range n {
					txn.Check("/", nil)
				}
				return errorOf(u.Commit(c.ctx, &txn))
			}},
			{wire.MaxEditBytes, func(n int) error {
				var txn client.Txn
				const overheadBytes = 14 // of each of these steps
				for _, extra := range []int{0, 0, 0, n % 4} {
					txn.Write("/f", make([]byte, n/4-overheadBytes+extra), nil)
				}
				return errorOf(u.Commit(c.ctx, &txn))
			}},
		} {
			c.refused(u, size.limit, func() error { return size.call(size.limit + 1) })
			c.ok(size.call(size.limit))
		}
	})
}

func TestLeaseOutOfRangeIsRefused(t *testing.T) {
	for _, lease := range []time.Duration{-time.Second, wire.MinLease - time.Millisecond, wire.MaxLease + time.Millisecond} {
		_, err := client.Connect(t.Context(), client.Options{Cell: "unix:" + t.TempDir() + "/none", Lease: lease})
		if wire.CodeOf(err) != wire.Code_INVALID_ARGUMENT || !strings.Contains(err.Error(), "1s to 60s") {
			t.Errorf("a lease of %v: %v", lease, err)
		}
	}
}

func TestSessionHasItsLimitOfEachThingAndNoMore(t *testing.T) {
	for name, thing := range map[string]struct {
		limit int
		take  func(ctx context.Context, u *user, path string) (drop func(), err error)
	}{
		"locks": {wire.MaxLockRequests, func(ctx context.Context, u *user, path string) (func(), error) {
			hold, err := u.Lock(ctx, path, client.LockOptions{})
			return func() { _ = hold.Release(ctx) }, err
		}},
		"ephemeral files": {wire.MaxEphemeralFiles, func(ctx context.Context, u *user, path string) (func(), error) {
			handle, err := u.Create(ctx, path, nil, client.CreateOptions{Ephemeral: true})
			return func() { handle.Close(ctx) }, err
		}},
		"watches": {wire.MaxWatches, func(ctx context.Context, u *user, path string) (func(), error) {
			w, err := u.Watch(ctx, path, false)
			return w.Close, err
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inCell(t, func(c *cell) {
				u := c.connect()
				take := func(path string) error { return errorOf(thing.take(c.ctx, u, path)) }
				drop, err := thing.take(c.ctx, u, "/first")
				c.ok(err)
				c.many(thing.limit-1, take)
				c.refused(u, thing.limit, func() error { return take("/last") })
				drop()
				c.ok(take("/last"))
			})
		})
	}
}

func TestReleaseStillWorksAtTheLimitOfCallsInFlight(t *testing.T) {
	inCell(t, func(c *cell) {
		u := c.connect()
		hold := c.lock(u, "/l", client.LockOptions{})
		var all sync.WaitGroup
		for range wire.MaxCallsInFlight {
			all.Go(func() {
				if _, err := u.Lock(c.ctx, "/l", client.LockOptions{Shared: true}); err != nil {
					c.Error(err)
				}
			})
		}
		synctest.Wait()
		c.refused(u, wire.MaxCallsInFlight, func() error { return u.Mkdir(c.ctx, "/d") })
		c.ok(hold.Release(c.ctx))
		all.Wait()
		c.ok(u.Mkdir(c.ctx, "/d"))
	})
}

func TestCellHasItsLimitOfSessions(t *testing.T) {
	inCell(t, func(c *cell) {
		u := c.connect()
		open := func(name string, n int) *wire.Command {
			return &wire.Command{Op: &wire.Command_OpenSession{OpenSession: &wire.OpenSession{Key: uint64(n), Principal: name, Via: name, LeaseMs: 60_000}}}
		}
		c.commit(wire.MaxSessions-1, open)
		c.refused(u, wire.MaxSessions, func() error { return errorOf(c.tryConnect("late")) })
		c.write(u, "/f", "")
		c.ok(u.Close())
		c.connect()
	})
}

func TestRosterHasItsLimits(t *testing.T) {
	secret := make([]byte, 32)
	invite := func(name string, _ int) *wire.Command {
		return &wire.Command{Op: &wire.Command_AddInvitation{AddInvitation: &wire.Invitation{Id: name, SecretHash: secret, Agent: true, TtlMs: 1 << 30}}}
	}
	for limit, command := range map[int]func(string, int) *wire.Command{
		wire.MaxInvitations: invite,
		wire.MaxCredentials: func(name string, _ int) *wire.Command {
			return &wire.Command{Op: &wire.Command_AddCredential{AddCredential: &wire.Credential{Id: name, Name: name, Certificate: secret}}}
		},
		wire.MaxMembers: func(name string, _ int) *wire.Command {
			return &wire.Command{Op: &wire.Command_Enrol{Enrol: &wire.Enrol{Invitation: "n0", SecretHash: secret, Member: &wire.Member{Id: name, Name: name, Agent: true}}}}
		},
	} {
		inCell(t, func(c *cell) {
			u := c.connect()
			add := func(name string) error { return errorOf(c.servers[c.leader].Propose(c.ctx, command(name, 0), nil)) }
			c.commit(1, invite)
			c.commit(limit-1, command)
			c.ok(add("last"))
			c.refused(u, limit, func() error { return add("more") })
		})
	}
}

func TestFullCacheIsEmptiedAndStaysConsistent(t *testing.T) {
	inCell(t, func(c *cell) {
		u, writer := c.connect(), c.connect()
		contents := strings.Repeat("x", wire.MaxFileBytes)
		const files = wire.MaxCacheBytes/wire.MaxFileBytes + 2
		for n := range files {
			c.write(writer, fmt.Sprint("/", n), contents)
			synctest.Wait() // the reply leaves before the write is out of the gate, and a read until then is not cached
			c.reads(u, fmt.Sprint("/", n), contents)
		}
		_, _, hit, _ := u.ReadCached("/0")
		c.expect(!hit, "the cache has more than its limit")
		for n := range files {
			c.write(writer, fmt.Sprint("/", n), "new")
			c.reads(u, fmt.Sprint("/", n), "new")
		}
	})
}

func TestMasterStopsReadingAFloodThatItCannotCommit(t *testing.T) {
	inCell(t, func(c *cell) {
		near, far := net.Pipe()
		go c.servers[c.leader].Serve(far, master.Origin{ID: "flood", Name: "flood"})
		link := wire.NewLink(near)
		defer link.Close()
		link.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_Hello{Hello: &wire.Hello{Version: wire.Version, LeaseMs: 60_000}}})
		_, _, err := link.Receive()
		c.ok(err)
		link.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_Attach{Attach: &wire.Attach{Number: 1}}})
		c.depose()

		edit := &wire.Edit{Steps: []*wire.Step{{Kind: wire.Step_WRITE, Path: "/f", Data: make([]byte, wire.MaxFileBytes)}}}
		for taken := 0; link.Unsent() == 0; taken += wire.MaxFileBytes {
			c.expect(taken <= wire.MaxQueuedBytes+2*wire.MaxFileBytes, "the master has taken %d bytes, and reads on", taken)
			link.Send(0, command(&wire.Command{Seq: 1, Op: &wire.Command_Edit{Edit: edit}}))
			synctest.Wait()
		}
	})
}
