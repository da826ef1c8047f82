//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	fewFiles = 10_000
	fewLocks = 100
	// flat is how much slower a call may be in a large cell, and still count as no slower.
	flat = 1.25
)

func scaleSuite() {
	hugeCrowd(*relayedSessions)
	networkCrowd(*directSessions)
	readingCrowds(*readingSessions)
	manyAgents(*mostAgents)
	filesTrials()
	few, many := newRow(fmt.Sprintf("Locks: a cycle beside %d held", fewLocks), microseconds, nil),
		newRow(fmt.Sprintf("Locks: a cycle beside %d held", *mostLocks), microseconds, nil)
	runTrials(newTrial(cyclesBesideLocks, few, many).onlyOnce())
	newRow("Locks: a cycle beside many over few", times, atMost(flat)).divide(many, few)
}

func filesTrials() {
	named := func(files int, what string, u unit, t *target) *row {
		return newRow(fmt.Sprintf("Files, %d: %s", files, what), u, t)
	}
	stored := 0
	with := func(files int, measure func(*cluster, int) []sample) func(*cluster) []sample {
		return func(c *cluster) []sample {
			session := dialChubby(c.master().address, false)
			session.writeAll(stored, files, poolPath)
			session.close()
			stored = files
			return measure(c, files)
		}
	}
	most := *mostFiles
	fewWrite, fewRead := named(fewFiles, "write", microseconds, nil), named(fewFiles, "read", microseconds, nil)
	write, read := named(most, "write", microseconds, nil), named(most, "read", microseconds, nil)
	during, between := named(most, "p99 of writes during a snapshot", milliseconds, nil),
		named(most, "p99 of writes between snapshots", milliseconds, nil)
	runTrials(
		newTrial(with(fewFiles, randomCalls), fewWrite, fewRead),
		newTrial(with(most, randomCalls), write, read),
		newTrial(with(most, largestReplica), named(most, "memory of the largest replica", megabytes, atMost(500))).onlyOnce(),
		newTrial(with(most, writesAroundSnapshot), during, between),
		newTrial(with(most, restart), named(most, "restart of a replica, until caught up", wholeSeconds, atMost(5))),
	)
	newRow("Files: a write among many over few", times, atMost(flat)).divide(write, fewWrite)
	newRow("Files: a read among many over few", times, atMost(flat)).divide(read, fewRead)
	newRow("Files: p99 during a snapshot over between", times, atMost(2)).divide(during, between)
}

func rewriteAny(session conn, files int) {
	i := rand.IntN(files)
	must(session.write(poolPath(i), value(i)))
}

func randomCalls(c *cluster, files int) []sample {
	session := dialChubby(c.master().address, false)
	defer session.close()
	writes := repeat(duration(*seconds), func() { rewriteAny(session, files) })
	reads := repeat(duration(*seconds), func() {
		i := rand.IntN(files)
		checkFile(session, poolPath(i), value(i))
	})
	return []sample{microseconds.of(writes...), microseconds.of(reads...)}
}

func largestReplica(c *cluster, _ int) []sample { return []sample{largestMegabytes(c.servers...)} }

// writesAroundSnapshot writes until the load itself has caused a snapshot, which shows as an unfinished file.
func writesAroundSnapshot(c *cluster, files int) []sample {
	const clients = 16
	conns := c.connect(clients)
	defer closeAll(conns)
	var saving, over atomic.Bool
	isSaving := func() bool {
		saving.Store(len(get(filepath.Glob(filepath.Join(c.dir, "r?", "member/raft/snapshots/*.tmp")))) > 0)
		return saving.Load()
	}
	eventually("an earlier snapshot to end", func() bool { return !isSaving() })
	var seenDuring atomic.Bool
	go func() {
		end := time.Now().Add(duration(*seconds))
		eventually("a snapshot", func() bool { return !isSaving() && seenDuring.Load() && time.Now().After(end) })
		over.Store(true)
	}()
	var during, between [clients][]time.Duration
	together(clients, func(i int) {
		for !over.Load() {
			began := saving.Load()
			if took := timed(func() { rewriteAny(conns[i], files) }); began || saving.Load() {
				during[i] = append(during[i], took)
				seenDuring.Store(true)
			} else {
				between[i] = append(between[i], took)
			}
		}
	})
	return []sample{
		milliseconds.of(quantile(slices.Concat(during[:]...), 0.99)),
		milliseconds.of(quantile(slices.Concat(between[:]...), 0.99)),
	}
}

func restart(c *cluster, files int) []sample {
	s, committed := c.follower(), c.master().metric("commit_index")
	s.stop(syscall.SIGTERM)
	took := timed(func() {
		c.launch(s)
		eventually("a replica to catch up", func() bool {
			return s.metric("applied_index") >= committed && s.metric("nodes") >= float64(files)
		})
	})
	return []sample{wholeSeconds.of(took)}
}

func cyclesBesideLocks(c *cluster) (results []sample) {
	const holders = 4
	conns, held := c.connect(holders+1), 0
	defer closeAll(conns)
	for _, locks := range []int{fewLocks, *mostLocks} {
		spread(locks-held, 256, func(worker, i int) { get(conns[worker%holders].lock(ctx, poolPath(held+i))) })
		held = locks
		check(c.master().metric("locks") == float64(locks), "the master does not have %d locks", locks)
		took := repeat(duration(*seconds*float64(*rounds)), func() {
			cycle(conns[holders], poolPath(rand.IntN(locks))+"-free")
		})
		results = append(results, microseconds.of(took...))
	}
	return results
}
