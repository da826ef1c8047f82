//go:build linux

package main

import (
	"cmp"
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

// changeCost returns the median of the processor time that small changes cost a server beyond its rate at rest.
func (k *crowd) changeCost(s *server, restRate float64) (cost time.Duration, finished bool) {
	writer := k.writerAt(k.follower())
	defer writer.close()
	costs := make([]time.Duration, 5**rounds)
	for i := range costs {
		before, began := s.processorTime(), time.Now()
		if k.change(writer, valueBytes, nil) == 0 {
			return 0, false
		}
		time.Sleep(afterChange)
		costs[i] = s.processorTime() - before - time.Duration(restRate*float64(time.Since(began)))
	}
	return quantile(costs, 0.5), true
}

// masterCosts gives the master's processor time for one change, and at rest.
func masterCosts(k *crowd) []sample {
	master := k.master()
	rest := restRates([]*server{master})[0]
	cost, finished := k.changeCost(master, rest)
	if !finished {
		return nil
	}
	return []sample{milliseconds.of(cost), {value: 100 * rest}}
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

// busiestFollower has the most connections. One that was restarted lately may have none.
func busiestFollower(k *crowd) *server {
	master := k.master()
	others := slices.DeleteFunc(slices.Clone(k.servers), func(s *server) bool { return s == master })
	return slices.MaxFunc(others, func(a, b *server) int { return cmp.Compare(a.descriptors(), b.descriptors()) })
}

// restartOfAll goes on to the next replica as soon as all serve again, as an operator's script would.
func restartOfAll(k *crowd, o *outage) bool {
	for _, s := range k.servers {
		if !k.strike(o, s, func() {
			s.stop(syscall.SIGTERM)
			k.launch(s)
		}) {
			return false
		}
	}
	k.awaitRenewals()
	return true
}
