//go:build linux

package main

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"chubby/client"
)

// A trial fills some rows about Chubby alone, with one sample for each.
type trial struct {
	measure func(c *cluster) []sample
	rows    []*row
	once    bool // too slow for rounds
}

func newTrial(measure func(*cluster) []sample, rows ...*row) trial {
	return trial{measure: measure, rows: rows}
}

func (t trial) onlyOnce() trial {
	t.once = true
	return t
}

// runTrials gives the selected trials one cell.
func runTrials(trials ...trial) {
	trials = slices.DeleteFunc(trials, func(t trial) bool { return !wanted(t.rows...) })
	if len(trials) == 0 {
		return
	}
	c := startCluster("chubby", setup{metrics: true})
	defer c.stop()
	for _, t := range trials {
		for round := 0; round < *rounds && (round == 0 || !t.once); round++ {
			for i, result := range t.measure(c) {
				t.rows[i].add(c.name, result)
			}
		}
	}
}

func latencySuite() {
	runTrials(
		newTrial(func(c *cluster) []sample { return []sample{holderKilled(c, 0)} },
			newRow("Holder killed, to the next grant", milliseconds, atMost(20))),
		newTrial(holderPaused,
			newRow("Holder paused, from its start to the next grant", wholeSeconds, atLeast(sessionLease.Seconds()))).onlyOnce(),
		newTrial(repeatedRead,
			newRow("Repeated read: queries and commands sent", count, atMost(0)),
			newRow("Repeated read: lease renewals sent", perSecond, nil)),
		newTrial(pausedReader,
			newRow("Paused reader: a write to what it cached", milliseconds, atMost(1100)),
			newRow("Paused reader: another write and a lock, meanwhile", milliseconds, nil),
			newRow("Paused reader: another write and a lock, before", milliseconds, nil)),
		newTrial(fanOut, newRow("One change, to the last of 1,000 watching sessions", milliseconds, atMost(50))),
		newTrial(cachedRead("c", "read"), newRow("Cached read from C", microseconds, atMost(0.5))),
		newTrial(cachedRead("c", "buffer-read"), newRow("Cached read from C, into a buffer", microseconds, atMost(0.5))),
		newTrial(cachedRead("python", "read"), newRow("Cached read from Python", microseconds, atMost(3))),
		newTrial(cachedRead("python", "busy-read"),
			newRow("Cached read from Python, beside a busy thread", microseconds, atMost(3))),
		newTrial(lockCommand, newRow("chubby lock PATH true", milliseconds, atMost(25))),
		newTrial(syncedChange(10, true), newRow("A write, to a synced folder of 10 files", milliseconds, atMost(50))),
		newTrial(syncedChange(1000, true), newRow("A write, to a synced folder of 1,000 files", milliseconds, atMost(50))),
		newTrial(syncedChange(10000, true), newRow("A write, to a synced folder of 10,000 files", milliseconds, atMost(50))),
		newTrial(syncedChange(1000, false), newRow("A write, to a synced folder of 1,000 files, straight after another", milliseconds, atMost(50))),
		newTrial(syncedChange(10000, false), newRow("A write, to a synced folder of 10,000 files, straight after another", milliseconds, nil)),
		newTrial(rollingRestart,
			newRow("Rolling restart: longest call, direct", milliseconds, atMost(100)),
			newRow("Rolling restart: longest call, through a restarting member", milliseconds, atMost(100))),
	)
}

func holderPaused(c *cluster) []sample {
	_, sinceStart := holderFails(c, syscall.SIGSTOP)
	return []sample{wholeSeconds.of(sinceStart)}
}

func repeatedRead(c *cluster) []sample {
	master, path, data := c.master(), freshPath(), value(1)
	session := c.dial(master.address)
	defer session.close()
	must(session.write(path, data))
	checkFile(session, path, data)
	sent := func() (calls, renewals float64) {
		return master.metric("queries_total") + master.metric("commands_total"),
			master.metric("keepalives_total") + master.metric("cache_renewals_total")
	}
	calls, renewals := sent()
	check(calls > 0, "the master's metrics count no calls")
	for end := time.Now().Add(duration(*seconds)); time.Now().Before(end); {
		checkFile(session, path, data)
	}
	callsAfter, renewalsAfter := sent()
	return []sample{{value: callsAfter - calls}, {value: (renewalsAfter - renewals) / *seconds}}
}

func pausedReader(c *cluster) []sample {
	conns, cached, other := c.connect(1), freshPath(), freshPath()
	defer closeAll(conns)
	session := conns[0]
	must(session.write(cached, value(0)))
	reader := startChild("read", c.master().address, cached)
	defer reader.kill()
	otherWork := func() {
		must(session.write(other, value(0)))
		cycle(session, other)
	}
	before := repeat(300*time.Millisecond, otherWork)
	reader.signal(syscall.SIGSTOP)
	time.Sleep(5 * time.Millisecond) // for all its threads to stop
	delayed := make(chan time.Duration, 1)
	go func() { delayed <- timed(func() { must(session.write(cached, value(1))) }) }()
	meanwhile := []time.Duration{timed(otherWork)}
	for len(delayed) == 0 {
		meanwhile = append(meanwhile, timed(otherWork))
	}
	checkFile(session, cached, value(1))
	return []sample{milliseconds.of(<-delayed), milliseconds.of(meanwhile...), milliseconds.of(before...)}
}

// fanOut counts from the start of the write. The master has by then sent most of the watchers to other replicas.
func fanOut(c *cluster) []sample {
	defer watchdog("every watcher").Stop()
	const watchers, changes = 1000, 10
	writer, path := c.connect(1)[0], freshPath() // first, while the master has room for it
	defer writer.close()
	must(writer.write(path, nil))
	conns := c.connect(watchers)
	defer closeAll(conns)
	var heard sync.WaitGroup
	spread(watchers, dialers, func(_, i int) {
		watch := get(conns[i].(chubbyConn).Watch(ctx, path, false))
		go func() {
			for range changes {
				awaitChange(watch)
				heard.Done()
			}
		}()
	})
	awaitDrift(c.master())
	var took []time.Duration
	for i := range changes {
		heard.Add(watchers)
		took = append(took, timed(func() {
			must(writer.write(path, value(i)))
			heard.Wait()
		}))
	}
	return []sample{milliseconds.of(took...)}
}

func awaitChange(watch *client.Watch) {
	event := get(watch.Next(ctx))
	check(event.Kind == client.Changed, "a watch gave %v instead of a change", event)
}

// cachedRead gives the mean, which includes the turns of a busy thread.
func cachedRead(language, op string) func(*cluster) []sample {
	return func(c *cluster) []sample {
		j := job{op: op, size: valueBytes, address: c.follower().local, length: duration(*seconds)}
		return []sample{microseconds.of(mean(j.run(c, language)))}
	}
}

func lockCommand(c *cluster) []sample {
	j := job{op: "lock", address: c.follower().local, length: duration(*seconds)}
	return []sample{milliseconds.of(j.run(c, "command")...)}
}

// rollingRestart restarts each replica while sessions write, read and lock. Each keeps one lock throughout.
func rollingRestart(c *cluster) []sample {
	var over atomic.Bool
	var group sync.WaitGroup
	var longest [2][replicas]time.Duration
	for i, s := range c.servers {
		for route, address := range []string{s.address, s.local} {
			session, path := dialChubby(address, true), freshPath()
			kept := get(session.Lock(ctx, freshPath(), client.LockOptions{}))
			call := func(job func()) { longest[route][i] = max(longest[route][i], timed(job)) }
			group.Go(func() {
				defer session.close()
				for n := 0; !over.Load(); n++ {
					var unlock func() error
					call(func() { unlock = get(session.lock(ctx, path)) })
					call(func() { must(session.write(path, value(n))) })
					call(func() { checkFile(session, path, value(n)) })
					call(func() { must(unlock()) })
				}
				must(kept.Release(ctx))
			})
		}
	}
	for _, s := range c.servers {
		s.stop(syscall.SIGTERM)
		c.launch(s)
		c.master()
		time.Sleep(time.Second)
	}
	over.Store(true)
	group.Wait()
	return []sample{milliseconds.of(slices.Max(longest[0][:])), milliseconds.of(slices.Max(longest[1][:]))}
}

// repeat times calls, one after another.
func repeat(length time.Duration, call func()) []time.Duration {
	return drive(1, math.MaxInt, length, func(int, int) { call() }).times
}
