package master_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/wire"
)

func TestExpiryWaitsForAQueueOfHandshakesButNotForEver(t *testing.T) {
	inCell(t, func(c *cell) {
		c.queueing.Store(true)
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

func TestIdleSessionsComeBackOverTimeAndBusyOnesAtOnce(t *testing.T) {
	inCell(t, func(c *cell) {
		const sessions = 50
		users, holds := make([]*user, sessions), make([]*client.Hold, sessions)
		for i := range users {
			users[i] = c.connect()
			holds[i] = c.lock(users[i], fmt.Sprint("/l", i), exclusive)
		}
		c.failOver()
		c.expect(c.stats().KeepAlives < sessions/2, "%d sessions came back at once", c.stats().KeepAlives)
		for _, u := range users[:5] {
			took := timed(func() { c.write(u, "/f", "") })
			c.expect(took < 100*time.Millisecond, "a call waited %v for its session to come back", took)
		}
		for range 2 * wire.DefaultLease / time.Second {
			time.Sleep(time.Second)
			c.expect(!slices.ContainsFunc(holds, func(h *client.Hold) bool { return !h.Valid() }), "a hold lapsed")
		}
	})
}

func TestIdleSessionOutlastsAnAttemptThatStalls(t *testing.T) {
	for range 20 {
		inCell(t, func(c *cell) {
			a := c.connect()
			hold := c.lock(a, "/l", exclusive)
			time.Sleep(wire.DefaultLease/4 - time.Millisecond) // so that it has the least of its lease left
			a.stallNextDial()
			a.cut()
			c.fails(hold.WaitInvalid(c.within(time.Minute)), client.ErrTimeout)
		})
	}
}
