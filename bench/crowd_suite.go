//go:build linux

package main

import (
	"slices"
	"strconv"
	"syscall"
)

const (
	crowdAgents = 8
	// The targets for processor time are for crowds of largeCrowd and more.
	largeCrowd = 10_000
)

// crowdSuite gives each system a crowd of each size, one at a time. Chubby gets two: on the network, and through
// agents. The rivals have no agents, so their figures stand beside both.
func crowdSuite() {
	sizes := crowdSizes()
	var costs []*row
	for _, n := range sizes {
		network, _ := crowdStages(n, false)
		relayed, cost := crowdStages(n, true)
		costs = append(costs, cost)
		for _, name := range selectedSystems() {
			plan := crowdPlan{system: name, sessions: n, habit: follows}
			if name != "chubby" {
				plan.run(network, relayed)
				continue
			}
			plan.run(network)
			plan.agents = max(crowdAgents, agentsFor(n))
			plan.run(relayed)
		}
	}
	if last := len(sizes) - 1; last > 0 {
		name := crowdName(sizes[last], true) + "master's processor time for a change, over that at " + whole(sizes[0])
		newRow(name, times, atMost(2)).divide(costs[last], costs[0])
	}
}

func crowdSizes() (sizes []int) {
	for _, text := range list(*sizesFlag) {
		n, err := strconv.Atoi(text)
		check(err == nil && n > 0, "-sizes takes numbers of sessions, such as 1000,5000, and not %q", text)
		sizes = append(sizes, n)
	}
	slices.Sort(sizes)
	return sizes
}

func agentsFor(sessions int) int { return (sessions + sessionsPerAgent - 1) / sessionsPerAgent }

func crowdName(sessions int, relayed bool) string {
	if relayed {
		return whole(sessions) + " through agents: "
	}
	return whole(sessions) + " on the network: "
}

// crowdStages has the faults last, since a restarted JVM is cold.
func crowdStages(n int, relayed bool) (stages []stage, cost *row) {
	name := crowdName(n, relayed)
	large := lead(1) // Chubby encrypts on the network, and the rivals do not
	var cheapChange, cheapRest *target
	if relayed {
		large = lead(2)
	}
	if relayed && n >= largeCrowd {
		cheapChange, cheapRest = lead(10), lead(4)
	}
	cost = newRow(name+"master's processor time for a change", milliseconds, cheapChange)
	killed := faultStage(name+"master killed", masterKilled, lead(3))
	killed.rivalRows = 1
	return []stage{
		{changes(valueBytes, 3**rounds), []*row{newRow(name+"change of 100 bytes", milliseconds, lead(2))}, 1},
		{masterCosts, []*row{
			cost,
			newRow(name+"master's processor time during a change, rest included", milliseconds, nil),
			newRow(name+"master's processor time at rest", percentOfCore, cheapRest),
		}, 3},
		{changes(largeValueBytes, *rounds+2), []*row{newRow(name+"change of 64 KiB", milliseconds, large)}, 1},
		killed,
		faultStage(name+"master frozen", signalled(theMaster, syscall.SIGSTOP), atMost(6000)),
		faultStage(name+"other replica killed", signalled(busiestFollower, syscall.SIGKILL), atMost(6000)),
		faultStage(name+"rolling restart", restartOfAll, atMost(6000)),
	}, cost
}

var masterKilled = signalled(theMaster, syscall.SIGKILL)

func faultStage(name string, f fault, served *target) stage {
	return stage{measure: suffer(f), rows: []*row{
		newRow(name+", until all have a change", milliseconds, served),
		newRow(name+", holds that read invalid", count, atMost(0)),
		newRow(name+", further elections", count, atMost(0)),
	}}
}
