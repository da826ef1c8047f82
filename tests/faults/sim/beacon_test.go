package sim

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"chubby/client"
	"chubby/internal/wait"
	"chubby/internal/wire"
	"chubby/tests/faults/workload"
)

// runBeacon has one client count up in a file, and three read it from their caches all the time, two of them
// through an agent. The workload's clients also write, so when their member is cut off they are soon stuck in a call, and
// would seldom be reading in the moment by which a cache lease is too long. The returned function ends it, and gives the
// stale reads.
func (c *cell) runBeacon() (end func() (stale []string)) {
	const path, readers = "/beacon", 3
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	var written atomic.Int64
	found := make([]string, readers)
	stopAgent := c.startAgent()
	use := func(name, addresses string, pause func() time.Duration, step func(*client.Session)) {
		options := c.newUser(name).options
		options.Lease, options.Cell = wire.MaxLease, cmp.Or(addresses, options.Cell)
		start := workload.Between(c.random, 0, wire.CacheLease/2)
		running.Go(func() {
			wait.Sleep(ctx, start)
			if s, err := client.Connect(ctx, options); err == nil {
				for wait.Sleep(ctx, pause()) {
					step(s)
				}
				_ = s.Close() // a session that lingers harms nobody
			}
		})
	}
	var count int64
	random := rand.New(rand.NewPCG(c.random.Uint64(), 0))
	use("beacon", "", func() time.Duration { return time.Duration(100+random.IntN(400)) * time.Millisecond }, func(s *client.Session) {
		count++
		if _, err := s.Write(ctx, path, fmt.Append(nil, count), client.WriteOptions{}); err == nil {
			written.Store(count)
		}
	})
	for i, addresses := range [readers]string{"", agentName + ":1", agentName + ":1"} {
		use(fmt.Sprint("reader", i), addresses, func() time.Duration { return 30 * time.Millisecond }, func(s *client.Session) {
			least, began := written.Load(), c.now()
			data, _, err := s.Read(ctx, path)
			if got, _ := strconv.ParseInt(string(data), 10, 64); got < least && (err == nil || wire.CodeOf(err) == wire.Code_NOT_FOUND) {
				found[i] = fmt.Sprintf("reader%d read %d at %v, after the write of %d had returned", i, got, began, least)
			}
		})
	}
	return func() (stale []string) {
		stop()
		running.Wait()
		stopAgent()
		for _, read := range found {
			if read != "" {
				stale = append(stale, read)
			}
		}
		return stale
	}
}
