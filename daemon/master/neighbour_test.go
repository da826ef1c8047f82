package master_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/wire"
)

const commitTime = 10 * time.Millisecond

func writes(dir string, count int) *client.Txn {
	var txn client.Txn
	for i := range count {
		txn.Write(fmt.Sprint(dir, "/", i), nil, nil)
	}
	return &txn
}

func TestOnePrincipalsBacklogDelaysNeitherOthersNorAnExpiry(t *testing.T) {
	inCell(t, func(c *cell) {
		bystander, careless := c.connectAs("bystander"), c.connectAs("careless")
		c.lease = time.Second
		dead := c.connectAs("dead")
		c.lock(dead, "/l", exclusive)
		dead.pause()
		c.disk.Store(int64(10 * commitTime))
		for range 400 { // which take 50 entries
			go func() { _, _ = careless.Commit(c.within(time.Minute), writes("/import", wire.MaxEditSteps)) }()
		}
		time.Sleep(commitTime)
		took := timed(func() { c.write(bystander, "/f", "small") })
		c.expect(took <= 30*commitTime, "a small write took %v", took)
		took += timed(func() { c.lock(bystander, "/l", exclusive) })
		c.expect(took <= c.lease+40*commitTime, "a dead holder was replaced after %v", took)
	})
}

func TestSmallDeletesShareAnEntryWhateverTheirLists(t *testing.T) {
	inCell(t, func(c *cell) {
		admin, user := c.connect(), c.connectAs("user")
		c.many(1000, func(path string) error {
			c.write(admin, path+"/f", "")
			return admin.SetACL(c.ctx, path+"/f", client.ACL{Read: []string{"user"}})
		})
		c.disk.Store(int64(commitTime))
		took := timed(func() {
			c.many(1000, func(path string) error { return user.Delete(c.ctx, path, client.DeleteOptions{Recursive: true}) })
		})
		c.expect(took <= 10*commitTime, "they took %v", took)
	})
}

func TestAnIdleSessionAcknowledgesLargeReplies(t *testing.T) {
	inCell(t, func(c *cell) {
		importer := c.connect()
		c.lock(c.connect(), "/l", exclusive)
		background(func() error { return errorOf(importer.Lock(c.ctx, "/l", exclusive)) })
		before := c.stats().SessionBytes
		importer.down.close()
		var all sync.WaitGroup
		for range 20 {
			all.Go(func() { _, _ = importer.Commit(c.ctx, writes("/import", wire.MaxEditSteps)) })
		}
		time.Sleep(commitTime)
		importer.down.open()
		all.Wait()
		c.expect(c.stats().SessionBytes > before+1<<20, "the replies take only %d bytes", c.stats().SessionBytes-before)
		time.Sleep(wire.DefaultLease / 2)
		c.expect(c.stats().SessionBytes < before+1<<10, "%d bytes of replies are still kept", c.stats().SessionBytes-before)
	})
}
