package master_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"chubby/client"
	"chubby/internal/wire"
)

func (c *cell) watch(u *user, path string, recursive bool) *client.Watch {
	c.Helper()
	w, err := u.Watch(c.ctx, path, recursive)
	c.ok(err)
	return w
}

func (c *cell) hears(w *client.Watch, want string) {
	c.Helper()
	var got []string
	for {
		event, err := w.Next(c.within(2 * time.Second))
		if err != nil {
			c.fails(err, client.ErrTimeout)
			break
		}
		got = append(got, fmt.Sprint(event.Kind, " ", event.Path))
	}
	c.expect(strings.Join(got, ", ") == want, "heard %q, want %q", strings.Join(got, ", "), want)
}

func TestWatchCoversItsPathAndChildrenOrItsSubtree(t *testing.T) {
	inCell(t, func(c *cell) {
		a := c.connect()
		near, deep, leaf := c.watch(a, "/d", false), c.watch(a, "/d", true), c.watch(a, "/d/e/f", false)
		c.write(a, "/d/e/f", "1")
		c.write(a, "/d/e/f", "2")
		c.write(a, "/dd", "")
		c.lock(a, "/d/l", exclusive)
		c.hears(near, "created /d, created /d/e, lock /d/l")
		c.hears(deep, "created /d, created /d/e, created /d/e/f, changed /d/e/f, lock /d/l")
		c.ok(a.Delete(c.ctx, "/d", client.DeleteOptions{Recursive: true}))
		c.hears(near, "deleted /d/e, deleted /d")
		c.hears(leaf, "created /d/e/f, changed /d/e/f, deleted /d/e/f")
	})
}

func TestWatchHearsWhatItMissedAcrossAFailOver(t *testing.T) {
	inCell(t, func(c *cell) {
		a, b := c.connect(), c.connect()
		w := c.watch(a, "/", false)
		c.write(b, "/heard", "")
		c.hears(w, "created /heard")
		a.reachOnly("nowhere")
		a.cut()
		c.write(b, "/before", "")
		c.failOver()
		c.write(b, "/after", "")
		a.reachOnly("")
		c.hears(w, "failover /, created /before, created /after")
	})
}

func TestLostEventsBecomeOneResync(t *testing.T) {
	flood := func(c *cell, u *user, changes int) {
		var txn client.Txn
		for range wire.MaxEditSteps {
			txn.Write("/d/f", nil, nil)
		}
		for range changes/wire.MaxEditSteps + 1 {
			_, err := u.Commit(c.ctx, &txn)
			c.ok(err)
		}
	}
	inCell(t, func(c *cell) {
		a, b := c.connect(), c.connect()
		away := c.watch(a, "/quiet", false)
		a.reachOnly("nowhere")
		a.cut()
		c.write(b, "/quiet", "")
		flood(c, b, 2*wire.MaxRecentChanges)
		a.reachOnly("")
		c.hears(away, "resync /quiet")

		slow := c.watch(a, "/d", false)
		flood(c, b, 2*wire.MaxQueuedEvents)
		synctest.Wait() // the writer may have its replies before the watcher has its events
		event, err := slow.Next(c.ctx)
		c.expect(err == nil && event.Kind == client.Resync, "a slow consumer heard %v, %v", event, err)
	})
}

func TestWatchHidesWhatItsPrincipalMayNotRead(t *testing.T) {
	inCell(t, func(c *cell) {
		admin, guest := c.connect(), c.connectAs("guest")
		c.ok(admin.Mkdir(c.ctx, "/secret"))
		c.ok(admin.SetACL(c.ctx, "/secret", client.ACL{Read: []string{}}))
		_, err := guest.Watch(c.ctx, "/secret/f", false)
		c.fails(err, client.ErrPermissionDenied)
		w := c.watch(guest, "/", true)
		c.write(admin, "/secret/f", "")
		c.lock(admin, "/secret/l", exclusive)
		c.write(admin, "/open", "")
		c.hears(w, "created /open")
	})
}

func TestFollowerKeepsTheLastContentsThroughAnOutage(t *testing.T) {
	inCell(t, func(c *cell) {
		a, b := c.connect(), c.connect()
		f, err := a.Follow(c.ctx, "/config")
		c.ok(err)
		shows := func(data string, exists, stale bool) {
			c.Helper()
			time.Sleep(2 * time.Second)
			got := f.Get()
			c.expect(string(got.Data) == data && got.Exists == exists && got.Stale == stale, "got %+v", got)
		}
		shows("", false, false)
		c.write(b, "/config", "1")
		shows("1", true, false)
		a.reachOnly("nowhere")
		a.cut()
		c.write(b, "/config", "2")
		shows("1", true, true)
		a.reachOnly("")
		shows("2", true, false)
	})
}

func TestWatchAndFollowerAreToldWhenTheyMayNoLongerRead(t *testing.T) {
	for name, shutOut := range map[string]func(c *cell, admin *user){
		"its own list changes": func(c *cell, admin *user) { c.ok(admin.SetACL(c.ctx, "/d/f", client.ACL{Read: []string{}})) },
		"it is made again in a closed directory": func(c *cell, admin *user) {
			c.ok(admin.SetACL(c.ctx, "/d", client.ACL{Read: []string{}}))
			var txn client.Txn
			txn.Delete("/d/f", false, nil)
			txn.Write("/d/f", []byte("secret"), nil)
			c.ok(errorOf(admin.Commit(c.ctx, &txn)))
		},
	} {
		inCell(t, func(c *cell) {
			admin, bob := c.connect(), c.connectAs("bob")
			c.write(admin, "/d/f", "one")
			f, err := bob.Follow(c.ctx, "/d/f")
			c.ok(err)
			defer f.Close()
			w, err := bob.Watch(c.ctx, "/d/f", false)
			c.ok(err)
			shutOut(c, admin)
			for err == nil {
				_, err = w.Next(c.within(time.Second))
			}
			c.fails(err, client.ErrPermissionDenied)
			time.Sleep(time.Millisecond)
			c.expect(f.Get().Stale, "when %s, the follower has %+v", name, f.Get())

			c.write(admin, "/d/f", "two")
			c.ok(admin.SetACL(c.ctx, "/d/f", client.ACL{Read: []string{"bob"}}))
			time.Sleep(time.Second)
			c.expect(!f.Get().Stale && string(f.Get().Data) == "two", "with the right back, the follower has %+v", f.Get())
		})
	}
}

func TestWatchOnAMissingPathEndsWhenItsAncestorIsClosed(t *testing.T) {
	inCell(t, func(c *cell) {
		admin, bob := c.connect(), c.connectAs("bob")
		c.write(admin, "/d/open", "")
		c.ok(admin.SetACL(c.ctx, "/d/open", client.ACL{Read: []string{"bob"}}))
		missing, err := bob.Watch(c.ctx, "/d/not/yet", true)
		c.ok(err)
		open, err := bob.Watch(c.ctx, "/d/open", false)
		c.ok(err)
		c.ok(admin.SetACL(c.ctx, "/d", client.ACL{Read: []string{}}))
		c.fails(errorOf(missing.Next(c.within(time.Second))), client.ErrPermissionDenied)
		c.write(admin, "/d/open", "x")
		c.ok(errorOf(open.Next(c.within(time.Second))))
	})
}
