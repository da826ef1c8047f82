//go:build linux

package main

// cloudSuite repeats the rows that change something, with slower disks and links for every system.
func cloudSuite() {
	disk := newSlowDisk(*syncDelay)
	// Only the rows with 64 clients have a lead to win. The others wait out the same delays in every system.
	contests := changeContests(changeLeads{manyLocks: 1.4, oneLock: 1, handOvers: 1, manyWrites: 1.25, oneWrite: 1})
	compete(setup{slowDisk: disk, linkDelay: *linkDelay}, nil, contests, func(c *cluster) {
		checkSyncs(c, disk)
		c.warm()
	})
}

// checkSyncs proves that a system waits for the slow disk: a lone write needs a sync on two replicas.
// The floor waits for only one.
func checkSyncs(c *cluster, disk *slowDisk) {
	const writes = 50
	session, path := c.connect(1)[0], freshPath()
	defer session.close()
	before := disk.syncs.Load()
	for i := range writes {
		must(session.write(path, value(i)))
	}
	syncs := disk.syncs.Load() - before
	check(syncs >= 2*writes || c.name == floor && syncs >= writes,
		"%s made %d writes with %d syncs: it must have another way to its disk", c.name, writes, syncs)
}
