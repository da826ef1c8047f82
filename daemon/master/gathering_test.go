package master_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"
)

const quickCommit = 500 * time.Microsecond

// keepWriting has each client write for a while. They take a little time between calls, and no two the same.
func (c *cell) keepWriting(clients int) (perEntry uint64, slowest time.Duration) {
	users, longest := make([]*user, clients), make([]time.Duration, clients)
	for i := range users {
		users[i] = c.connect()
	}
	before, began := c.stats(), time.Now()
	var all sync.WaitGroup
	for i, u := range users {
		all.Go(func() {
			for time.Since(began) < 100*quickCommit {
				time.Sleep(time.Duration(1+i) * 10 * time.Microsecond)
				longest[i] = max(longest[i], timed(func() { c.write(u, fmt.Sprint("/", i), "") }))
			}
		})
	}
	all.Wait()
	return (c.stats().Commands - before.Commands) / (c.stats().Entries - before.Entries), slices.Max(longest)
}

func TestBusyClientsShareTheirEntries(t *testing.T) {
	inCell(t, func(c *cell) {
		c.disk.Store(int64(quickCommit))
		perEntry, slowest := c.keepWriting(40)
		c.expect(perEntry >= 30, "an entry had %d writes", perEntry) // without gathering, half of the clients'
		c.expect(slowest <= 2*quickCommit+time.Millisecond, "a write took %v", slowest)
	})
}

func TestFewClientsWaitForNoCompany(t *testing.T) {
	inCell(t, func(c *cell) {
		c.disk.Store(int64(quickCommit))
		_, slowest := c.keepWriting(8)
		c.expect(slowest <= 2*quickCommit, "a write took %v", slowest)
	})
}

func TestCallersThatHaveGoneQuietAreNotWaitedFor(t *testing.T) {
	inCell(t, func(c *cell) {
		c.disk.Store(int64(quickCommit))
		lone := c.connect()
		c.keepWriting(40)
		time.Sleep(commitTime)
		took := timed(func() { c.write(lone, "/lone", "") })
		c.expect(took == quickCommit, "a lone write took %v", took)
	})
}
