//go:build linux

package main

import (
	"bytes"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	valueBytes = 100
	poolFiles  = 20_000
	maxLeadIn  = 200 // calls
)

// value is the i-th of many different values.
func value(i int) []byte { return fmt.Appendf(make([]byte, 0, valueBytes), "%0*d", valueBytes, i) }

func timed(job func()) time.Duration {
	began := time.Now()
	job()
	return time.Since(began)
}

// together runs n jobs at once.
func together(n int, job func(i int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { job(i) })
	}
	group.Wait()
}

// spread shares n jobs among some workers.
func spread(n, workers int, job func(worker, i int)) {
	together(workers, func(worker int) {
		for i := worker; i < n; i += workers {
			job(worker, i)
		}
	})
}

// drive has each client call without pause, for a round or until one has made limit calls, and returns
// the rate. Timing starts after a lead-in that fills the queues, and ends before they drain. The processor time
// of any servers is taken over the same interval.
func drive(clients, limit int, length time.Duration, call func(client, i int), servers ...*server) sample {
	defer watchdog("a round").Stop()
	var began, ended time.Time
	var spentBefore, spentAfter time.Duration
	var calls atomic.Int64
	var timing, over atomic.Bool
	end := sync.OnceFunc(func() {
		over.Store(true)
		ended, spentAfter = time.Now(), processorTime(servers...)
	})
	times := make([][]time.Duration, clients)
	together(clients, func(client int) {
		for i := 0; i < limit && !over.Load(); i++ {
			took := timed(func() { call(client, i) })
			if !timing.Load() {
				if calls.Add(1) == int64(min(4*clients, maxLeadIn)) {
					spentBefore, began = processorTime(servers...), time.Now()
					timing.Store(true)
				}
			} else if !over.Load() {
				times[client] = append(times[client], took)
				if time.Since(began) >= length {
					break
				}
			}
		}
		end()
	})
	all := slices.Concat(times...)
	return sample{value: float64(len(all)) / ended.Sub(began).Seconds(), times: all, processor: perCall(spentAfter-spentBefore, len(all))}
}

func perCall(spent time.Duration, calls int) (micros float64) {
	return float64(spent) / float64(time.Microsecond) / float64(max(calls, 1))
}

func cycle(c conn, path string) { must(get(c.lock(ctx, path))()) }

func checkFile(c conn, path string, want []byte) {
	if got := get(c.read(path)); !bytes.Equal(got, want) {
		fail("%s reads %.120q, not %.120q", path, got, want)
	}
}

// A load measures one round on a cluster.
type load func(c *cluster, length time.Duration) sample

// locking has the clients take turns at some locks, and count under each.
func locking(clients, locks int) load {
	return func(c *cluster, length time.Duration) sample {
		conns, dir := c.connect(clients), freshPath()
		defer closeAll(conns)
		paths := make([]string, locks)
		for i := range paths {
			paths[i] = child(dir, i)
			cycle(conns[0], paths[i]) // ZooKeeper's recipe makes a directory
		}
		counters, grants := make([]atomic.Int64, locks), atomic.Int64{}
		result := drive(clients, math.MaxInt, length, func(client, _ int) {
			unlock := get(conns[client].lock(ctx, paths[client%locks]))
			grants.Add(1)
			seen := counters[client%locks].Load()
			if clients > locks {
				runtime.Gosched() // room for a second holder to spoil the count
			}
			counters[client%locks].Store(seen + 1)
			must(unlock())
		}, c.servers...)
		for i := range counters {
			grants.Add(-counters[i].Load())
		}
		check(grants.Load() == 0, "%s lost %d counts under its locks", c.name, grants.Load())
		return result
	}
}

// writing gives each client a file, which another session reads back at the end.
func writing(clients int) load {
	return func(c *cluster, length time.Duration) sample {
		conns, dir := c.connect(clients+1), freshPath()
		defer closeAll(conns)
		paths, last := make([]string, clients), make([][]byte, clients)
		together(clients, func(i int) {
			paths[i] = child(dir, i)
			must(conns[i].write(paths[i], nil))
		})
		result := drive(clients, math.MaxInt, length, func(client, i int) {
			last[client] = value(i)
			must(conns[client].write(paths[client], last[client]))
		}, c.servers...)
		for i, path := range paths {
			checkFile(conns[clients], path, last[i])
		}
		return result
	}
}

// reading has no session read a file twice, so that every read of a caching client is a miss.
func reading(clients int, cache bool) load {
	return func(c *cluster, length time.Duration) sample {
		c.fillPool()
		paths, values := make([]string, poolFiles), make([][]byte, poolFiles)
		for i := range paths {
			paths[i], values[i] = poolPath(i), value(i)
		}
		conns, address := make([]conn, clients), c.master().address
		together(clients, func(i int) {
			if c.name == "chubby" {
				conns[i] = dialChubby(address, cache)
			} else {
				conns[i] = c.dial(address)
			}
		})
		defer closeAll(conns)
		return drive(clients, poolFiles, length, func(client, i int) {
			i = (i + client*poolFiles/clients) % poolFiles
			checkFile(conns[client], paths[i], values[i])
		}, c.servers...)
	}
}

func poolPath(i int) string { return child(child("/pool", i/1000), i%1000) }

func (c *cluster) fillPool() {
	if !c.hasPool {
		conns := c.connect(64)
		defer closeAll(conns)
		spread(poolFiles, len(conns), func(client, i int) { must(conns[client].write(poolPath(i), value(i))) })
		c.hasPool = true
	}
}

// warm first has clients add to a stored counter under a lock, and then runs each kind of call.
func (c *cluster) warm() {
	const clients, turns = 8, 5
	conns, lock, counter := c.connect(clients), freshPath(), freshPath()
	defer closeAll(conns)
	must(conns[0].write(counter, value(0)))
	cycle(conns[0], lock)
	spread(clients*turns, clients, func(client, _ int) {
		unlock := get(conns[client].lock(ctx, lock))
		must(conns[client].write(counter, value(get(strconv.Atoi(string(get(conns[client].read(counter)))))+1)))
		must(unlock())
	})
	checkFile(conns[0], counter, value(clients*turns))

	length := duration(*warmSeconds) / 4
	if c.name != "zookeeper" {
		length /= 10
	}
	locking(64, 64)(c, length)
	locking(16, 1)(c, length)
	writing(64)(c, length)
	drive(clients, math.MaxInt, length, func(client, _ int) { get(conns[client].read(counter)) })
}
