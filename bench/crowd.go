//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A process may have 20,000 descriptors. A session of etcd takes three, and one of Chubby two at its agent,
	// which keeps a third in reserve.
	sessionsPerProcess = 5000
	sessionsPerAgent   = 6250

	// A system that takes longer than these is reported as not having finished.
	joinLimit     = 2 * time.Minute // and as long again for each 50,000 sessions
	deliveryLimit = 30 * time.Second
)

// crowd is a cluster with many busy sessions, which child processes keep.
type crowd struct {
	*cluster
	habit    habit
	sessions int
	loads    []*process
	path     string
	version  int
}

// A stage fills some rows from a crowd. It gives no samples if the system did not finish.
type stage struct {
	measure   func(*crowd) []sample
	rows      []*row
	rivalRows int // how many of the first rows are for the rivals too
}

// rowsOf returns the rows that a system fills.
func (s stage) rowsOf(system string) []*row {
	if system == "chubby" {
		return s.rows
	}
	return s.rows[:s.rivalRows]
}

// crowdPlan describes a crowd. Without agents, it is on the network.
type crowdPlan struct {
	system           string
	sessions, agents int
	agentsInOne      bool // see addAgents
	habit            habit

	beforeAgents, beforeSessions func(*crowd) // may be nil
}

// run sets the crowd up once, for all the stages that are wanted. If there are several lists of stages, they
// differ only in their rows, and one measurement goes to all.
func (p crowdPlan) run(lists ...[]stage) {
	if !slices.ContainsFunc(slices.Concat(lists...), func(s stage) bool { return wanted(s.rowsOf(p.system)...) }) {
		return
	}
	k := &crowd{cluster: startCluster(p.system, setup{metrics: true}), habit: p.habit, sessions: p.sessions, path: freshPath()}
	defer k.stop()
	if p.beforeAgents != nil {
		p.beforeAgents(k)
	}
	k.addAgents(p.agents, p.agentsInOne)
	if p.beforeSessions != nil {
		p.beforeSessions(k)
	}
	joined := k.gather()
	for i := range lists[0] {
		var same []stage
		for _, stages := range lists {
			if wanted(stages[i].rowsOf(k.name)...) {
				same = append(same, stages[i])
			}
		}
		if len(same) == 0 {
			continue
		}
		var samples []sample
		if joined && k.settle() {
			stop := k.profile(same[0].rows[0].Case)
			samples = same[0].measure(k)
			stop()
		}
		for _, s := range same {
			for j, r := range s.rowsOf(k.name) {
				if samples == nil {
					r.add(k.name, sample{unfinished: true})
				} else {
					r.add(k.name, samples[j])
				}
			}
		}
	}
}

func (k *crowd) stop() {
	for _, load := range k.loads {
		load.kill()
	}
	k.cluster.stop()
}

// gather starts the sessions and warms the system with changes. It reports whether all have joined in time.
func (k *crowd) gather() bool {
	first := k.dial(k.master().address)
	must(first.write(k.path, edition(0, valueBytes)))
	must(first.write(child(lockFolder(k.path), -1), nil)) // ZooKeeper needs the folder
	first.close()

	var addresses []string
	for _, agent := range k.agents {
		addresses = append(addresses, agent.local)
	}
	if len(addresses) == 0 {
		addresses = []string{k.everyAddress()}
	}
	n := (k.sessions + sessionsPerProcess - 1) / sessionsPerProcess
	for i := range n {
		sh := share{k.name, k.habit, addresses, k.path, i * k.sessions / n, (i + 1) * k.sessions / n}
		// Each collection would shrink the stacks, and the next change would pay for growing them.
		load := converse("env", "GODEBUG=gcshrinkstackoff=1", self, "child", "crowd", string(get(json.Marshal(sh))))
		load.expect("ready")
		k.loads = append(k.loads, load)
	}
	stop, began := k.profile(crowdName(k.sessions, len(k.agents) > 0)+"joining"), time.Now()
	late := sum(k.order("join", max(32, 2*dialers/n), 1+k.sessions/50000))
	if stop(); late > 0 {
		log.Printf("%s: %d of %d sessions have not joined in %v", k.name, late, k.sessions, time.Since(began).Round(time.Second))
		return false
	}
	log.Printf("%s: %d sessions have joined in %.1f s", k.name, k.sessions, time.Since(began).Seconds())
	if !k.settle() {
		return false
	}
	writer := k.writerAt(k.follower())
	defer writer.close()
	length := duration(*warmSeconds) / 4
	if k.name != "zookeeper" {
		length /= 10
	}
	for end := time.Now().Add(length); k.change(writer, valueBytes, nil) > 0 && time.Now().Before(end); {
	}
	return true
}

// order gives an order to every child, and returns their answers. See share.serve.
func (k *crowd) order(word string, a, b int) []int {
	k.send(word, a, b)
	return k.answers(word)
}

func (k *crowd) send(word string, a, b int) {
	for _, load := range k.loads {
		_, _ = fmt.Fprintln(load.input, word, a, b) // a child that has failed says why in place of its answer
	}
}

func (k *crowd) answers(word string) (answers []int) {
	for _, load := range k.loads {
		answers = append(answers, get(strconv.Atoi(load.expect(word+" "))))
	}
	return answers
}

func sum[T int | float64 | time.Duration](values []T) (total T) {
	for _, v := range values {
		total += v
	}
	return total
}

// settle waits until every replica serves, and a Chubby master has stopped sending its clients to the others.
// It reports whether the replicas have come to serve in time.
func (k *crowd) settle() bool {
	master := k.leader(k.cluster)
	for end := time.Now().Add(deliveryLimit); master == nil; master = k.leader(k.cluster) {
		if time.Sleep(retryDelay); time.Now().After(end) {
			log.Printf("%s: not every replica serves", k.name)
			return false
		}
	}
	if k.name == "chubby" && len(k.agents) == 0 {
		awaitDrift(master)
		awaitBalance(k.followers())
	}
	return true
}

// writerAt returns a writer that has its connection ready.
func (k *crowd) writerAt(s *server) announcer {
	writer := systems[k.name].announcer(s)
	limited, cancel := context.WithTimeout(ctx, deliveryLimit)
	defer cancel()
	_ = writer.announce(limited, freshPath(), edition(0, valueBytes)) // a system that fails here also fails the change
	return writer
}

// change writes the next version, and returns the time until every session has it, or 0 if that is too long.
// The time includes first, if there is one.
func (k *crowd) change(writer announcer, size int, first func()) time.Duration {
	k.version++
	data := edition(k.version, size)
	k.order("expect", k.version, size)
	k.send("await", 0, 0)
	limited, cancel := context.WithTimeout(ctx, deliveryLimit)
	defer cancel()
	began := readClock(unix.CLOCK_MONOTONIC)
	if first != nil {
		first()
	}
	err := writer.announce(limited, k.path, data)
	check(err == nil || limited.Err() != nil, "%s refused a change: %v", k.name, err)
	ends := k.answers("await")
	if slices.Min(ends) < 0 {
		lacking := -sum(slices.DeleteFunc(ends, func(end int) bool { return end > 0 }))
		log.Printf("%s: %d of %d sessions lack a change after %v; its write gave %v", k.name, lacking, k.sessions, deliveryLimit, err)
		return 0
	}
	return time.Duration(slices.Max(ends)) - began
}

// collectGarbage keeps the children's collectors out of what is timed next. They take turns, so as to starve nobody.
func (k *crowd) collectGarbage() {
	for _, load := range k.loads {
		get(fmt.Fprintln(load.input, "collect 0 0"))
		load.expect("collect")
	}
}

// profile has perf sample the daemons and the children, if -profile asks for that.
func (k *crowd) profile(title string) (stop func()) {
	if *profileFlag == "" {
		return func() {}
	}
	named := map[string]*process{}
	for _, s := range slices.Concat(k.servers, k.agents) {
		named[s.name] = s.process
	}
	for i, load := range k.loads {
		named[fmt.Sprint("load", i+1)] = load
	}
	log.Printf("%s: the master is %s", k.name, k.master().name)
	return startPerf(k.name+" "+strings.ReplaceAll(title, ",", ""), named)
}
