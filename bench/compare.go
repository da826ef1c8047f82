//go:build linux

package main

import (
	"context"
	"slices"
	"syscall"
	"time"
)

// contest is a row that every system fills. A system without a sample has no such client.
type contest struct {
	*row
	load
}

// changeLeads are the targets of the rows that change something.
type changeLeads struct{ manyLocks, oneLock, handOvers, manyWrites, oneWrite float64 }

func changeContests(want changeLeads) []contest {
	return []contest{
		{newRow("Lock and unlock, 64 clients, own locks", perSecond, lead(want.manyLocks)), locking(64, 64)},
		{newRow("Lock and unlock, 1 client", perSecond, lead(want.oneLock)), locking(1, 1)},
		{newRow("Hand-overs, 16 clients on one lock", perSecond, lead(want.handOvers)), locking(16, 1)},
		{newRow("Writes of 100 bytes, 64 clients", perSecond, lead(want.manyWrites)), writing(64)},
		{newRow("Writes of 100 bytes, 1 client", perSecond, lead(want.oneWrite)), writing(1)},
	}
}

// compareSuite measures memory before any load, and faults last, since a restarted JVM is cold.
func compareSuite() {
	changes := changeContests(changeLeads{manyLocks: 3, oneLock: 2, handOvers: 2, manyWrites: 2, oneWrite: 1.5})
	few, many := changes[2], contest{newRow("Hand-overs, 1,000 clients on one lock", perSecond, lead(2)), locking(1000, 1)}
	cold := []contest{{newRow("Idle memory of a replica", megabytes, lead(1)), idleMemory}}
	warm := append(changes,
		contest{newRow("Reads that miss the cache, 64 clients", perSecond, lead(1.2)), reading(64, true)},
		contest{newRow("Reads that miss the cache, 1 client", perSecond, lead(2)), reading(1, true)},
		contest{newRow("Reads with the cache off, 64 clients", perSecond, lead(1.2)), reading(64, false)},
		contest{newRow("Reads with the cache off, 1 client", perSecond, lead(2.5)), reading(1, false)},
		contest{newRow("Repeated reads from C", perSecond, lead(100)), foreign("c", "read")},
		contest{newRow("Repeated reads from Python", perSecond, lead(100)), foreign("python", "read")},
		contest{newRow("Lock and unlock from Python", perSecond, lead(2)), foreign("python", "lock")},
		many,
		contest{newRow("Holder killed, to the next grant", milliseconds, lead(500)), holderKilled},
		contest{newRow("Master killed, to the next grant", milliseconds, lead(4)), failover(syscall.SIGKILL)},
		contest{newRow("Master frozen, to the next grant", milliseconds, lead(3)), failover(syscall.SIGSTOP)},
	)
	compete(setup{}, cold, warm, (*cluster).warm)
	newRow("Rate of hand-overs, 1,000 clients over 16", times, atLeast(1)).divide(many.row, few.row)
}

// compete gives each system and the floor a cluster, prepares it between the cold contests and the warm ones,
// and alternates their rounds. The others stand idle meanwhile, with no client.
func compete(s setup, cold, warm []contest, prepare func(*cluster), leftOut ...string) {
	unwanted := func(c contest) bool { return !wanted(c.row) }
	cold, warm = slices.DeleteFunc(cold, unwanted), slices.DeleteFunc(warm, unwanted)
	if len(cold)+len(warm) == 0 {
		return
	}
	var clusters []*cluster
	for _, name := range append(selectedSystems(), floor) {
		if slices.Contains(leftOut, name) {
			continue
		}
		c := startCluster(name, s)
		defer c.stop()
		clusters = append(clusters, c)
	}
	alternate(clusters, cold)
	if len(warm) > 0 {
		for _, c := range clusters {
			prepare(c)
		}
		alternate(clusters, warm)
	}
}

func alternate(clusters []*cluster, contests []contest) {
	for _, contest := range contests {
		for round := range *rounds {
			for i := range clusters {
				c := clusters[(round+i)%len(clusters)]
				if result := contest.load(c, duration(*seconds)); result.value > 0 {
					contest.add(c.name, result)
				}
			}
		}
	}
}

// idleMemory is the mean resident size of the replicas.
func idleMemory(c *cluster, length time.Duration) (result sample) {
	if c.name == floor {
		return sample{}
	}
	time.Sleep(length)
	for _, s := range c.servers {
		result.value += s.residentBytes() / 1e6 / replicas
	}
	return result
}

// foreign measures a client in another language. Among the rivals, ZooKeeper has the usual ones. A lock has the
// same floor in any language, and a read that a cache may answer has none.
//
// Only the worker knows when it is timing, so the servers' processor time is that of its whole run.
func foreign(language, op string) load {
	return func(c *cluster, length time.Duration) sample {
		switch {
		case c.name == floor && op == "lock":
			return locking(1, 1)(c, length)
		case c.name == floor || c.name == "etcd":
			return sample{}
		case *tlsFlag && language == "c":
			results.note("Reads from C are left out: Debian builds ZooKeeper's C client without TLS.")
			return sample{}
		}
		j := job{op: op, size: valueBytes, address: c.master().address, length: length}
		before := processorTime(c.servers...)
		result := sample{times: j.run(c, language)}
		result.processor = perCall(processorTime(c.servers...)-before, (1+len(result.times))*j.batch())
		result.value = 1 / mean(result.times).Seconds()
		if j.batch() > 1 {
			result.times = nil
		}
		return result
	}
}

func holderKilled(c *cluster, _ time.Duration) sample {
	signalled, _ := holderFails(c, syscall.SIGKILL)
	return milliseconds.of(signalled)
}

// holderFails signals a process that holds a lock from a follower's host. It returns the time to
// the next grant, from the signal and from the start of the process.
func holderFails(c *cluster, signal syscall.Signal) (sinceSignal, sinceStart time.Duration) {
	defer watchdog("the next holder").Stop()
	waiter, path, address := c.connect(1)[0], freshPath(), c.follower().local
	defer waiter.close()
	started := time.Now()
	holder := startChild("hold", c.name, address, path)
	defer holder.kill()
	granted := make(chan time.Time, 1)
	go func() {
		get(waiter.lock(ctx, path))
		granted <- time.Now()
	}()
	time.Sleep(200 * time.Millisecond) // for the waiter to join the queue
	signalled := time.Now()
	holder.signal(signal)
	at := <-granted
	check(at.After(signalled), "%s granted a lock that was held", c.name)
	return at.Sub(signalled), at.Sub(started)
}

// failover asks for locks until one is granted. Each system's client is connected to a survivor.
// etcd drops a request without a word, so there the next one does not wait for the last.
func failover(signal syscall.Signal) load {
	return func(c *cluster, _ time.Duration) sample {
		if c.name == floor {
			return sample{} // it has no elections
		}
		defer watchdog("a fail-over").Stop()
		session, dir := c.dial(c.follower().address), freshPath()
		defer session.close()
		cycle(session, dir)
		time.Sleep(time.Second) // for the last round's victim to settle in
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		victim, granted := c.master(), make(chan time.Time, 1)
		signalled := time.Now()
		victim.signal(signal)
		attempt := func(i int) {
			if _, err := session.lock(ctx, child(dir, i)); err == nil {
				select {
				case granted <- time.Now():
				default:
				}
			}
		}
		for i := 0; len(granted) == 0; i++ {
			time.Sleep(10 * time.Millisecond)
			if c.name == "etcd" {
				go attempt(i)
			} else {
				attempt(i)
			}
		}
		victim.kill()
		c.launch(victim)
		return milliseconds.of((<-granted).Sub(signalled))
	}
}
