package master_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"chubby/client"
)

func (c *cell) fillTree(u *user, dir string, files int) {
	var txn client.Txn
	for i := range files {
		txn.Write(fmt.Sprintf("%s/%04d", dir, i), []byte(strings.Repeat("x", 1000)), nil)
	}
	c.ok(errorOf(u.Commit(c.ctx, &txn)))
}

// The tree would take a minute to cross the follower's network.
func TestChangeCostsAFollowerItsOwnSize(t *testing.T) {
	inCell(t, func(c *cell) {
		writer, reader := c.connect(), c.connect()
		c.fillTree(writer, "/t", 600)
		f, err := reader.FollowTree(c.ctx, "/t")
		c.ok(err)
		defer f.Close()
		reader.down.throttle(10000)
		for name, fault := range map[string]func(){"nothing": func() {}, "a lost connection": reader.cut, "a fail-over": c.failOver} {
			c.write(writer, "/t/going", "")
			c.ok(errorOf(f.Next(c.within(5 * time.Second))))
			reader.down.close()
			var txn client.Txn
			txn.Delete("/t/going", false, nil)
			txn.Write("/t/0000", []byte(name), nil)
			c.ok(errorOf(writer.Commit(c.ctx, &txn)))
			fault()
			reader.down.open()
			reader.down.throttle(10000)
			next, err := f.Next(c.within(5 * time.Second))
			c.expect(err == nil && slices.Equal(next.Changed, []string{"/t/0000", "/t/going"}), "after %s the changes are %q, %v", name, next.Changed, err)
		}
	})
}

func TestReadOfATreeIsOneInstantHoweverSlow(t *testing.T) {
	inCell(t, func(c *cell) {
		writer, reader := c.connect(), c.connect()
		c.fillTree(writer, "/t", 1000)
		reader.down.throttle(1 << 20)
		var tree *client.Tree
		read := background(func() (err error) { tree, err = reader.ReadTree(c.ctx, "/t"); return err })
		time.Sleep(100 * time.Millisecond)
		c.write(writer, "/t/0999", "later")
		c.ok(writer.Delete(c.ctx, "/t", client.DeleteOptions{Recursive: true}))
		c.ok(read())
		last, _ := tree.Get("/t/0999")
		c.expect(tree.Len() == 1001 && len(last.Data) == 1000, "the tree has %d nodes, and its last file %.20q", tree.Len(), last.Data)
	})
}

func TestNextHolderDoesNotFindTheDeadOnesFileInATree(t *testing.T) {
	inCell(t, func(c *cell) {
		first, next, cacher := c.connect(), c.connect(), c.connect()
		c.ok(errorOf(first.Create(c.ctx, "/t/d/primary", []byte("a"), client.CreateOptions{Ephemeral: true})))
		c.lock(first, "/l", client.LockOptions{})
		c.reads(cacher, "/t/d/primary", "a")
		cacher.pause() // which holds up the sweep
		closed := background(first.Close)
		c.lock(next, "/l", client.LockOptions{})
		tree, err := next.ReadTree(c.ctx, "/t")
		c.ok(err)
		c.expect(tree.Len() == 2, "the tree has %d nodes", tree.Len())
		c.ok(closed())
	})
}

func TestDeposedMasterServesNoStaleTree(t *testing.T) {
	inCell(t, func(c *cell) {
		reader, a := c.connect(), c.connect()
		reader.reachOnly("a:1")
		c.write(a, "/t/f", "old")
		c.depose()
		c.write(a, "/t/f", "new")
		_, err := reader.ReadTree(c.ctx, "/t")
		c.expect(err != nil, "it read the old tree")
	})
}

func TestFollowerLosesAllThatARecursiveDeleteTakes(t *testing.T) {
	inCell(t, func(c *cell) {
		a := c.connect()
		c.write(a, "/t/dir/f", "x")
		f, err := a.FollowTree(c.ctx, "/t")
		c.ok(err)
		defer f.Close()
		c.ok(a.Delete(c.ctx, "/t/dir", client.DeleteOptions{Recursive: true}))
		tree, err := f.Next(c.within(time.Minute))
		c.ok(err)
		_, kept := tree.Get("/t/dir/f")
		c.expect(!kept, "it still has the file")
	})
}

func TestFollowerShowsNoPartOfATransactionThatTakesManyPages(t *testing.T) {
	inCell(t, func(c *cell) {
		writer, reader := c.connect(), c.connect()
		c.write(writer, "/t/0000", "")
		f, err := reader.FollowTree(c.ctx, "/t")
		c.ok(err)
		defer f.Close()
		reader.down.throttle(1 << 20)
		c.fillTree(writer, "/t", 200)
		for end := time.Now().Add(time.Second); time.Now().Before(end); time.Sleep(time.Millisecond) {
			nodes := f.Get().Len()
			c.expect(nodes == 2 || nodes == 201, "it shows a part, of %d nodes", nodes)
		}
		c.expect(f.Get().Len() == 201, "the transaction has not come")
	})
}
