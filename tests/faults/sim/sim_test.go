// Package sim runs the real consensus, master, relay and client on virtual time, over a network and disks
// in memory. A seed fixes the cell, the faults and the clients' choices, but not the order in
// which the runtime runs goroutines.
package sim

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"chubby/tests/faults/check"
	"chubby/tests/faults/history"
	"chubby/tests/faults/workload"
)

var (
	schedules = flag.Int("schedules", 40, "how many schedules to run")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first schedule; each further one has the next")
	until     = flag.String("until", "", "go on past failures, until one says this")
	evidence  = flag.String("evidence", "../../../build/faults", "the folder for the histories of failures; empty for none")
	logs      = flag.Bool("logs", false, "show the members' logs")
)

// heavyEvery is how many schedules there are to one with costly entries, which takes as long as many others.
const heavyEvery = 25

func TestSchedules(t *testing.T) {
	var ran, faults, ops, installed int
	for found := false; ran < *schedules && !found; ran++ {
		seed := *firstSeed + uint64(ran)
		h := &history.History{Name: fmt.Sprint("sim-", seed), Seed: seed}
		t.Run(h.Name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { installed += runSchedule(t, h) })
			if err := check.All(h); err != nil { // on real time, so that a search can run out of it
				found = strings.Contains(err.Error(), *until)
				t.Fatal(h.Report(*evidence, err))
			}
		})
		faults, ops = faults+len(h.Faults), ops+len(h.Ops)
	}
	fmt.Printf("simulation: %d schedules, %d faults, %d snapshots installed, %d operations\n", ran, faults, installed, ops)
}

// candidatesEvery is how many schedules there are to one that has programs on a client.Client.
const candidatesEvery = 3

func runSchedule(t *testing.T, h *history.History) (installed int) {
	c := newCell(t, rand.New(rand.NewPCG(h.Seed, 0)))
	round := workload.Round{History: h, Auditor: c.newUser(history.Auditor), Now: c.now, Pace: 60 * time.Millisecond, Patience: patience}
	for _, u := range c.users {
		round.Users = append(round.Users, u.Client)
	}
	nemesis := workload.Nemesis{Kinds: c.kinds(), Random: c.random, Now: c.now, Gap: workload.Pick(c.random, 400*time.Millisecond, 800*time.Millisecond, 1500*time.Millisecond), Longest: 3500 * time.Millisecond}
	round.Mortal = c.newMortal()
	if h.Seed%candidatesEvery == 0 {
		for _, u := range c.users[:2] { // on their hosts, so that they meet the same faults
			options := u.options
			options.Lease, options.Grace = u.Lease, u.Grace
			round.Candidates = append(round.Candidates, options)
		}
	}
	if c.random.IntN(heavyEvery) == 0 {
		round.Heavy = &workload.Heavy{Options: c.newUser("heavy").options, Pause: 3 * time.Second}
	}
	if c.random.IntN(2) == 0 {
		nemesis.Finale = c.bareMajority
	}
	endBeacon := func() []string { return nil }
	if c.random.IntN(2) == 0 {
		endBeacon = c.runBeacon()
	}
	round.Run(func() []history.Fault {
		defer c.enlistAll()
		return nemesis.Disturb(6 * time.Second)
	})
	h.StaleReads = endBeacon()
	c.enlistAll()
	h.Replicas = c.replicas()
	c.end()
	c.referee.mu.Lock()
	defer c.referee.mu.Unlock()
	h.Breaches, h.Outages, h.Excesses = c.referee.breaches, c.referee.outages, c.referee.excesses
	return int(c.installed.Load())
}
