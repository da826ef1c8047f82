//go:build linux

package main

import (
	"time"
)

// This file has the scale suite's crowds, which are Chubby's alone.

// microsInSecond turns a share of a core into microseconds a second.
const microsInSecond = 1e6

func residentBytes(servers ...*server) (total float64) {
	for _, s := range servers {
		total += s.residentBytes()
	}
	return total
}

func largestMegabytes(servers ...*server) sample {
	var largest float64
	for _, s := range servers {
		largest = max(largest, s.residentBytes())
	}
	return sample{value: largest / 1e6}
}

// hugeCrowd also finds what each session costs, from the difference that the sessions make to the same daemons.
func hugeCrowd(n int) {
	name := crowdName(n, true)
	var masterBefore, agentsBefore float64
	var restBefore []float64
	memory := func(k *crowd) []sample {
		master := k.master()
		return []sample{
			largestMegabytes(master), largestMegabytes(k.followers()...), largestMegabytes(k.agents...),
			{value: (residentBytes(master) - masterBefore) / 1024 / float64(n)},
			{value: (residentBytes(k.agents...) - agentsBefore) / 1024 / float64(n)},
		}
	}
	processor := stage{measure: func(k *crowd) []sample {
		groups := [][]*server{{k.master()}, k.agents}
		rest := restRates(groups...)
		costs := k.changeCosts(groups, rest)
		if costs == nil {
			return nil
		}
		return []sample{
			{value: 100 * rest[0]},
			{value: (rest[0] - restBefore[0]) * microsInSecond / float64(n)},
			{value: (rest[1] - restBefore[1]) * microsInSecond / float64(n)},
			milliseconds.of(costs[0].net),
			microseconds.of(costs[1].net / time.Duration(n)),
		}
	}, rows: []*row{
		newRow(name+"master's processor time at rest", percentOfCore, nil),
		newRow(name+"master's processor time at rest, for each session", microsPerSecond, nil),
		newRow(name+"an agent's processor time at rest, for each session", microsPerSecond, nil),
		newRow(name+"master's processor time for a change", milliseconds, nil),
		newRow(name+"an agent's processor time for a change, for each session", microseconds, nil),
	}}
	plan := crowdPlan{system: "chubby", sessions: n, agents: max(crowdAgents, agentsFor(n)), habit: follows}
	plan.beforeSessions = func(k *crowd) {
		if wanted(processor.rows...) {
			restBefore = restRates([]*server{k.master()}, k.agents)
		}
		masterBefore, agentsBefore = residentBytes(k.master()), residentBytes(k.agents...)
	}
	plan.run([]stage{
		{measure: changes(valueBytes, *rounds), rows: []*row{newRow(name+"change of 100 bytes", milliseconds, atMost(3000))}},
		processor,
		{measure: memory, rows: []*row{
			newRow(name+"master's memory", megabytes, nil),
			newRow(name+"memory of the larger other replica", megabytes, nil),
			newRow(name+"memory of the largest agent", megabytes, nil),
			newRow(name+"master's memory for each session", kibibytes, atMost(4)),
			newRow(name+"an agent's memory for each session", kibibytes, nil),
		}},
		faultStage(name+"master killed", masterKilled, atMost(5000)),
	})
}

func networkCrowd(n int) {
	var before float64
	plan := crowdPlan{system: "chubby", sessions: n, habit: follows, beforeSessions: func(k *crowd) { before = residentBytes(k.servers...) }}
	plan.run([]stage{{
		measure: func(k *crowd) []sample {
			return []sample{{value: (residentBytes(k.servers...) - before) / 1024 / float64(n)}}
		},
		rows: []*row{newRow(crowdName(n, false)+"memory for each session, on all replicas together", kibibytes, nil)},
	}})
}

// readingCrowds read their file through their caches, so each change recalls it from all of them.
func readingCrowds(n int) {
	for _, h := range []habit{polls, watches} {
		for _, agents := range []int{0, max(crowdAgents, agentsFor(n))} {
			doing := map[habit]string{polls: "reading every second, ", watches: "watching and reading, "}[h]
			name := crowdName(n, agents > 0) + doing
			members := float64(max(agents, replicas)) // that have sessions
			crowdPlan{system: "chubby", sessions: n, agents: agents, habit: h}.run([]stage{
				{measure: changeAndReads, rows: []*row{
					newRow(name+"change of 100 bytes", milliseconds, nil),
					newRow(name+"master's reads for a change", count, atMost(members)),
				}},
				faultStage(name+"master killed", masterKilled, nil),
			})
		}
	}
}

// changeAndReads counts the master's reads from each change until every session has had its turn to read.
func changeAndReads(k *crowd) []sample {
	const turn = 1500 * time.Millisecond
	master, writer := k.master(), k.writerAt(k.follower())
	defer writer.close()
	time.Sleep(turn)
	took, reads := make([]time.Duration, *rounds), make([]float64, *rounds)
	for i := range took {
		before := master.metric("queries_total")
		if took[i] = k.change(writer, valueBytes, nil); took[i] == 0 {
			return nil
		}
		time.Sleep(turn)
		reads[i] = master.metric("queries_total") - before
	}
	return []sample{milliseconds.of(took...), {value: quantile(reads, 0.5)}}
}

// manyAgents has one process for all the agents, and one busy session on each. What each costs the master is the difference from
// a cell without them. Before the sessions come, the agents do nothing but gossip and keep up with the master.
func manyAgents(n int) {
	name := whole(n) + " agents: "
	var masterAlone, restAlone, gossip float64
	costs := stage{measure: func(k *crowd) []sample {
		groups := [][]*server{{k.master()}, k.agents[:1]}
		rest := restRates(groups...)
		cost := k.changeCosts(groups[:1], rest)
		if cost == nil {
			return nil
		}
		return []sample{
			{value: 100 * gossip},
			{value: 100 * rest[1] / float64(n)},
			{value: 100 * rest[0]},
			{value: (rest[0] - restAlone) * microsInSecond / float64(n)},
			milliseconds.of(cost[0].gross),
			{value: (residentBytes(k.master()) - masterAlone) / 1024 / float64(n)},
			{value: residentBytes(k.agents[:1]...) / 1e6 / float64(n)},
		}
	}, rows: []*row{
		newRow(name+"processor time of all together, with only gossip", percentOfCore, atMost(10)),
		newRow(name+"their processor time at rest, for each agent", percentOfCore, nil),
		newRow(name+"master's processor time at rest", percentOfCore, atMost(10)),
		newRow(name+"master's processor time at rest, for each agent", microsPerSecond, nil),
		newRow(name+"master's processor time during a change, rest included", milliseconds, nil),
		newRow(name+"master's memory for each agent", kibibytes, nil),
		newRow(name+"their memory, for each agent", megabytes, nil),
	}}
	plan := crowdPlan{system: "chubby", sessions: n, agents: n, agentsInOne: true, habit: follows}
	if wanted(costs.rows...) {
		plan.beforeAgents = func(k *crowd) {
			restAlone, masterAlone = restRates([]*server{k.master()})[0], residentBytes(k.master())
		}
		plan.beforeSessions = func(k *crowd) {
			// Each agent repeats the news of each other several times, which takes it a quarter of a second.
			time.Sleep(time.Duration(n) * time.Second / 4)
			gossip = restRates(k.agents[:1])[0]
		}
	}
	plan.run([]stage{
		costs,
		{measure: changes(valueBytes, *rounds), rows: []*row{newRow(name+"change of 100 bytes", milliseconds, nil)}},
		faultStage(name+"master killed", masterKilled, atMost(2000)),
	})
}
