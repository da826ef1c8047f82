package master_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/wire"
)

func TestRepeatedReadSendsOnlyRenewals(t *testing.T) {
	inCell(t, func(c *cell) {
		a := c.connect()
		c.write(a, "/d/f", "x")
		look := func() {
			c.reads(a, "/d/f", "x")
			_, err := a.List(c.ctx, "/d")
			c.ok(err)
			_, err = a.Stat(c.ctx, "/missing")
			c.fails(err, client.ErrNotFound)
		}
		look()
		before := c.stats()
		for range 100 {
			time.Sleep(100 * time.Millisecond)
			look()
		}
		time.Sleep(time.Second)
		busy := c.stats()
		time.Sleep(time.Minute)
		c.expect(c.stats().CacheRenewals == busy.CacheRenewals, "an idle client renewed its cache lease")
		look()
		c.expect(c.stats().Queries == before.Queries, "%d reads reached the master", c.stats().Queries-before.Queries)
	})
}

func TestPausedReaderDelaysOnlyWhatItCached(t *testing.T) {
	inCell(t, func(c *cell) {
		reader, a, b := c.connect(), c.connect(), c.connect()
		c.write(a, "/f", "old")
		c.reads(reader, "/f", "old")
		reader.pause()
		start := time.Now()
		first := background(func() error { _, err := a.Write(c.ctx, "/f", []byte("new"), client.WriteOptions{}); return err })
		c.expect(timed(func() {
			c.write(a, "/other", "x")
			c.lock(a, "/f", exclusive)
			c.reads(b, "/f", "old")
		}) == 0, "other work waited")
		c.write(b, "/f", "new")
		_, _, hit, _ := reader.ReadCached("/f")
		c.expect(!hit, "a second write passed the first, and the old value is still served")
		c.ok(first())
		c.expect(time.Since(start) <= wire.CacheLease, "the write took %v", time.Since(start))
		reader.resume()
		c.reads(reader, "/f", "new")
		c.reads(b, "/f", "new")
	})
}

func TestNewMasterWaitsOutCacheLeases(t *testing.T) {
	inCell(t, func(c *cell) {
		reader, a := c.connect(), c.connect()
		c.write(a, "/f", "old")
		c.reads(reader, "/f", "old")
		reader.pause()
		c.failOver()
		c.expect(timed(func() { c.lock(a, "/l", exclusive) }) == 0, "a lock waited for a cache")
		c.write(a, "/f", "new")
		_, _, hit, _ := reader.ReadCached("/f")
		c.expect(!hit, "the old value is still served")
	})
}

func TestNewMasterDoesNotWaitForIdleOrReturnedReaders(t *testing.T) {
	inCell(t, func(c *cell) {
		idle, a := c.connect(), c.connect()
		c.write(a, "/f", "old")
		c.reads(idle, "/f", "old")
		time.Sleep(6 * time.Second)
		idle.pause()
		c.reads(a, "/f", "old")
		c.failOver()
		c.expect(timed(func() { c.write(a, "/f", "new") }) == 0, "the write waited")
	})
}

func TestDeposedMasterServesNoStaleRead(t *testing.T) {
	inCell(t, func(c *cell) {
		reader, a := c.connect(), c.connect()
		reader.reachOnly("a:1")
		c.write(a, "/f", "old")
		c.reads(reader, "/f", "old")
		c.depose()
		c.write(a, "/f", "new")
		data, _, err := reader.Read(c.ctx, "/f")
		c.expect(err != nil, "it read %q", data)
	})
}

func TestNextHolderNeverSeesTheDeadHoldersFile(t *testing.T) {
	for name, finds := range map[string]func(c *cell, u *user) bool{
		"read": func(c *cell, u *user) bool {
			_, _, err := u.Read(c.ctx, "/e")
			return !errors.Is(err, client.ErrNotFound)
		},
		"acl": func(c *cell, u *user) bool { _, err := u.ACL(c.ctx, "/e"); return !errors.Is(err, client.ErrNotFound) },
		"follow": func(c *cell, u *user) bool {
			f, err := u.Follow(c.ctx, "/e")
			c.ok(err)
			defer f.Close()
			return f.Get().Exists
		},
	} {
		inCell(t, func(c *cell) {
			a, b, reader := c.connect(), c.connect(), c.connect()
			c.lock(a, "/l", exclusive)
			_, err := a.Create(c.ctx, "/e", []byte("a"), client.CreateOptions{Ephemeral: true})
			c.ok(err)
			c.reads(b, "/e", "a")
			c.reads(reader, "/e", "a")
			reader.pause()
			closed := background(a.Close)
			c.lock(b, "/l", client.LockOptions{Try: true})
			c.expect(!finds(c, b), "%s finds it", name)
			c.ok(closed())
		})
	}
}

// After every change, all that a session has cached must equal what a new session reads.
func TestCacheAgreesWithTheCellAfterAnyChange(t *testing.T) {
	paths := []string{"/", "/a", "/a/b", "/a/b/c", "/a/c", "/ab", "/a-", "/b"}
	inCell(t, func(c *cell) {
		random := rand.New(rand.NewPCG(1, 2))
		reader, a := c.connectAs("reader"), c.connect()
		view := func(u *user) (all []string) {
			for _, path := range paths {
				data, stat, readErr := u.Read(c.ctx, path)
				entries, listErr := u.Entries(c.ctx, path)
				all = append(all, fmt.Sprint(path, string(data), stat, wire.CodeOf(readErr), entries, wire.CodeOf(listErr)))
			}
			return all
		}
		for step := range 600 {
			path, other := paths[random.IntN(len(paths))], paths[random.IntN(len(paths))]
			switch random.IntN(7) {
			case 0:
				_, _ = a.Write(c.ctx, path, []byte{byte(step)}, client.WriteOptions{})
			case 1:
				_ = a.Mkdir(c.ctx, path)
			case 2:
				_ = a.Delete(c.ctx, path, client.DeleteOptions{Recursive: step%2 == 0})
			case 3:
				_, _ = a.Create(c.ctx, path, nil, client.CreateOptions{Replace: true, Ephemeral: true})
			case 4:
				_ = a.SetACL(c.ctx, path, client.ACL{Read: []string{[]string{"*", "*", "nobody"}[step%3]}})
			case 5:
				var txn client.Txn
				txn.Delete(path, true, nil)
				txn.Write(other, nil, nil)
				_, _ = a.Commit(c.ctx, &txn)
			case 6:
				c.ok(a.Close())
				a = c.connect()
			}
			fresh := c.connectAs("reader")
			got, want := view(reader), view(fresh)
			for i := range got {
				c.expect(got[i] == want[i], "step %d: cached %s, want %s", step, got[i], want[i])
			}
			c.ok(fresh.Close())
		}
	})
}

func TestSuccessorWaitsOnlyForCacheLeasesThatWereNotGivenBack(t *testing.T) {
	for _, heard := range []bool{true, false} {
		inCell(t, func(c *cell) {
			reader, a := c.connect(), c.connect()
			c.write(a, "/f", "old")
			c.reads(reader, "/f", "old")
			if !heard {
				reader.pause()
			}
			c.servers[c.leader].Retire()
			_, _, _ = reader.Read(c.within(10*time.Millisecond), "/f") // it gets no new lease
			reader.pause()
			c.failOver()
			waited := timed(func() { c.write(a, "/f", "new") })
			_, _, hit, _ := reader.ReadCached("/f")
			c.expect(!hit, "the old value is still served")
			c.expect(!heard || waited < 100*time.Millisecond, "the write waited %v", waited)
		})
	}
}
