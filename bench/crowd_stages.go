//go:build linux

package main

import (
	"cmp"
	"context"
	"slices"
	"syscall"
	"time"
)

// This file has what is measured on a crowd.

// afterChange lets the daemons finish with one change before the next.
const afterChange = 50 * time.Millisecond

// changes times several changes of one size, after one that is not timed.
func changes(size, n int) func(*crowd) []sample {
	return func(k *crowd) []sample {
		writer := k.writerAt(k.follower())
		defer writer.close()
		took := make([]time.Duration, 1+n)
		for i := range took {
			if i == 0 || size > valueBytes {
				k.collectGarbage()
			}
			time.Sleep(afterChange)
			if took[i] = k.change(writer, size, nil); took[i] == 0 {
				return nil
			}
		}
		if size > valueBytes && k.change(writer, valueBytes, nil) == 0 { // or sessions that reconnect might read the large one
			return nil
		}
		return []sample{milliseconds.of(took[1:]...)}
	}
}

// restLength is by default a lease, in which each system's sessions renew a whole number of times.
func restLength() time.Duration { return duration(8 * *seconds) }

// restRates returns the share of a core that each group of servers takes, while nothing is asked of it.
func restRates(groups ...[]*server) []float64 {
	rates := make([]float64, len(groups))
	for i, group := range groups {
		rates[i] = -processorTime(group...).Seconds()
	}
	length := timed(func() { time.Sleep(restLength()) })
	for i, group := range groups {
		rates[i] = (rates[i] + processorTime(group...).Seconds()) / length.Seconds()
	}
	return rates
}

func processorTime(servers ...*server) (total time.Duration) {
	for _, s := range servers {
		total += s.processorTime()
	}
	return total
}

// changeCost is the processor time that a small change takes from some servers.
type changeCost struct {
	gross time.Duration // from the write until every session has it
	// net is gross less the rate at rest. A daemon's timers cost less on busy cores than on idle ones, so for one
	// that does little the difference can fall below zero. It is never given as less than what the write itself took.
	net time.Duration
}

// meteredWriter calls back when its write has been answered.
type meteredWriter struct {
	announcer
	written func()
}

func (w meteredWriter) announce(ctx context.Context, path string, data []byte) error {
	defer w.written()
	return w.announcer.announce(ctx, path, data)
}

// changeCosts returns the medians for each group of servers, or nil if a change did not finish.
func (k *crowd) changeCosts(groups [][]*server, restRates []float64) []changeCost {
	type reading struct {
		at    time.Time
		spent []time.Duration
	}
	read := func() (r reading) {
		for _, group := range groups {
			r.spent = append(r.spent, processorTime(group...))
		}
		r.at = time.Now()
		return r
	}
	var before, written reading
	writer := meteredWriter{k.writerAt(k.follower()), func() { written = read() }}
	defer writer.close()
	k.collectGarbage()
	gross, net := make([][]time.Duration, len(groups)), make([][]time.Duration, len(groups))
	for range 5 * *rounds {
		time.Sleep(afterChange)
		if k.change(writer, valueBytes, func() { before = read() }) == 0 {
			return nil
		}
		after := read()
		for i := range groups {
			beyondRest := func(r reading) time.Duration {
				return r.spent[i] - before.spent[i] - time.Duration(restRates[i]*float64(r.at.Sub(before.at)))
			}
			gross[i] = append(gross[i], after.spent[i]-before.spent[i])
			net[i] = append(net[i], max(beyondRest(after), beyondRest(written)))
		}
	}
	costs := make([]changeCost, len(groups))
	for i := range costs {
		costs[i] = changeCost{quantile(gross[i], 0.5), quantile(net[i], 0.5)}
	}
	return costs
}

// masterCosts gives the master's processor time for one change, net and gross, and at rest.
func masterCosts(k *crowd) []sample {
	master := [][]*server{{k.master()}}
	rest := restRates(master...)
	costs := k.changeCosts(master, rest)
	if costs == nil {
		return nil
	}
	return []sample{milliseconds.of(costs[0].net), milliseconds.of(costs[0].gross), {value: 100 * rest[0]}}
}

// outage is what a fault has cost.
type outage struct {
	longest   time.Duration // from a signal, until every session had the next change
	elections int           // that the fault calls for
}

// A fault strikes a crowd and mends it again. It reports whether every session was served in time.
type fault func(k *crowd, o *outage) bool

// suffer gives the median of a fault's outages. For Chubby it adds the holds that have ever read invalid, and the
// elections that there was no call for.
func suffer(f fault) func(*crowd) []sample {
	return func(k *crowd) []sample {
		var took []time.Duration
		var invalid, elections float64
		for range *faultRounds {
			var o outage
			if !k.settle() {
				return nil
			}
			k.collectGarbage()
			term := k.term()
			if !f(k, &o) {
				return nil
			}
			if took = append(took, o.longest); k.name == "chubby" {
				elections += k.term() - term - float64(o.elections)
				invalid += float64(sum(k.order("invalid", 0, 0))) // since the last count, so that none goes unreported
			}
		}
		return []sample{milliseconds.of(took...), {value: invalid}, {value: elections}}
	}
}

// term is 0 for a rival.
func (k *crowd) term() float64 {
	if k.name != "chubby" {
		return 0
	}
	return k.master().metric("term")
}

// strike makes a change just after harm has come to a replica. The writer is with another.
func (k *crowd) strike(o *outage, victim *server, harm func()) bool {
	master := k.master()
	if victim == master {
		o.elections++
	}
	bystander := slices.IndexFunc(k.servers, func(s *server) bool { return s != victim && s != master })
	writer := k.writerAt(k.servers[bystander])
	defer writer.close()
	took := k.change(writer, valueBytes, harm)
	o.longest = max(o.longest, took)
	return took > 0
}

func (k *crowd) awaitRenewals() {
	if k.name == "chubby" {
		k.order("renew", 0, 0)
	}
}

// signalled keeps its victim down until every session has been served and has renewed its lease without it.
func signalled(choose func(*crowd) *server, signal syscall.Signal) fault {
	return func(k *crowd, o *outage) bool {
		victim := choose(k)
		served := k.strike(o, victim, func() { victim.halt(signal) })
		k.awaitRenewals()
		victim.kill()
		k.launch(victim)
		return served
	}
}

func theMaster(k *crowd) *server { return k.master() }

// busiestFollower has the most clients. One that was restarted lately may have none.
func busiestFollower(k *crowd) *server {
	clients := func(s *server) float64 {
		if k.name == "chubby" { // its descriptors count spare connections too
			return s.metric("relay_clients")
		}
		return float64(s.descriptors())
	}
	return slices.MaxFunc(k.followers(), func(a, b *server) int { return cmp.Compare(clients(a), clients(b)) })
}

// restartOfAll goes on to the next replica as soon as all serve again, as an operator's script would. A replica
// sends a crowd away before it stops, so changes are timed all through each restart.
func restartOfAll(k *crowd, o *outage) bool {
	const pause = time.Second / 2
	for _, s := range k.servers {
		master := k.master()
		if s == master {
			o.elections++
		}
		writer := k.writerAt(k.servers[slices.IndexFunc(k.servers, func(other *server) bool { return other != s && other != master })])
		restarted := make(chan struct{})
		go func() {
			defer close(restarted)
			s.stop(syscall.SIGTERM)
			k.launch(s)
		}()
		for over := false; !over; {
			select {
			case <-restarted:
				over = true
			case <-time.After(pause):
			}
			took := k.change(writer, valueBytes, nil)
			if o.longest = max(o.longest, took); took == 0 {
				<-restarted
				return false
			}
		}
		writer.close()
	}
	k.awaitRenewals()
	return true
}
