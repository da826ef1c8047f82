package master_test

import (
	"testing"
	"time"

	"chubby/internal/wire"
)

func TestExpiryWaitsForAQueueOfHandshakesButNotForEver(t *testing.T) {
	inCell(t, func(c *cell) {
		c.servers[0].LastBacklog = time.Now
		a, b := c.connect(), c.connect()
		hold := c.lock(a, "/l", exclusive)
		a.reachOnly("nowhere")
		a.cut()
		time.Sleep(2 * wire.DefaultLease)
		a.reachOnly("")
		c.ok(hold.WaitValid(c.within(time.Minute)))

		a.reachOnly("nowhere")
		a.cut()
		waited := timed(func() { c.lock(b, "/l", exclusive) })
		c.expect(waited < wire.DefaultLease+wire.MaxLease+time.Second, "the lock moved after %v", waited)
	})
}
