//go:build upgrade

package upgrade

import (
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

// rolling is a cell in the course of its upgrade, under load.
type rolling struct {
	*mixedCell
	load *load
}

func TestARollingUpgradeKeepsEveryGuarantee(t *testing.T) {
	t.Parallel()
	c := rolling{mixedCell: found(t, cell.Options{Agents: 2, Flags: []string{smallQuota}})}
	c.load = newLoad(c.mixedCell)
	r1, r2, r3, a1, a2 := c.Member("r1"), c.Member("r2"), c.Member("r3"), c.Member("a1"), c.Member("a2")
	c.load.during(func() {
		c.servesAtVersion1(r1)

		t.Log("one replica is upgraded")
		c.restart(a1, stop, current)
		c.restart(r1, stop, current, oftenSnapshots)
		c.servesAtVersion1(r1)
		c.sendSnapshot(r1, r3)
		c.servesAtVersion1(r3)

		t.Log("it goes back to the release, on a log and a snapshot that the current build wrote")
		c.restart(r1, kill, released)
		c.restart(a1, kill, released)
		c.servesAtVersion1(r1)

		t.Log("two replicas are upgraded")
		c.restart(a1, stop, current)
		c.restart(r1, kill, current)
		c.restart(r2, stop, current)
		ownSnapshots := snapshotOf(r1) + snapshotOf(r2)
		c.servesAtVersion1(r2)
		c.restart(r2, kill, current)
		c.servesAtVersion1(r3)

		// Without this snapshot, r3 would apply its log afresh with the current build, and the
		// comparison below would be of that build with itself.
		c.takeSnapshots(r3)

		t.Log("the last replica is upgraded, and an agent is not")
		c.restart(r3, stop, current)
		c.servesAtCurrentVersion()
		cell.Expect(t, snapshotOf(r1)+snapshotOf(r2) == ownSnapshots, "a snapshot has replaced what r1 or r2 had applied itself")
		c.restart(c.Master(), kill, current)
		c.restart(a2, kill, released)
		c.servesAtCurrentVersion()

		t.Log("all are upgraded")
		c.restart(a2, stop, current)
		c.servesAtCurrentVersion()
	})
	c.load.releaseHolds()
	c.verify()
}

// servesAtVersion1 has a replica lead, and checks all that a cell does before its version rises.
func (c rolling) servesAtVersion1(master *cell.Member) {
	c.t.Helper()
	c.t.Logf("%s leads, with the %s build", master.Name, buildOf(master))
	c.lead(master)
	term, awaitProgress := c.Status().Term, c.load.watchProgress()
	c.checkStatus(released.version())
	c.checkNewCallsAreRefused()
	c.checkVersion1Rules()
	awaitProgress()
	c.load.checkHolders()
	status := c.Status()
	cell.Expect(c.t, status.Master == master.Name && status.Term == term, "%s was to lead throughout term %d, and the status is %v", master.Name, term, status)
	cell.Expect(c.t, status.Version <= released.version(), "the cell's version has risen: %v", status)
}

func (c rolling) servesAtCurrentVersion() {
	c.t.Helper()
	c.awaitRise()
	awaitProgress := c.load.watchProgress()
	c.verify()
	c.checkStatus(current.version())
	c.checkNewCallsWork()
	awaitProgress()
	c.load.checkHolders()
}

// Every replica has run the current build here, but one is down, and may come back with either.
func TestAReplicaThatIsDownHoldsTheVersionBack(t *testing.T) {
	t.Parallel()
	c := found(t, cell.Options{})
	r1, r2, r3 := c.Member("r1"), c.Member("r2"), c.Member("r3")
	c.restart(r3, stop, current)
	c.restart(r2, stop, current)
	c.lead(r2)
	c.checkStatus(released.version()) // so the master has heard that r3 can run the next version
	startR3 := c.takeDown(r3, kill)
	c.restart(r1, stop, current)

	const awaited = "The cell's version is 1. It will rise once these are upgraded and running: r3."
	cell.Eventually(t, "the status to name r3", func() bool { return strings.Contains(current.on(c.Tool).Run("status").Stdout, awaited) })
	time.Sleep(2 * time.Second) // the master asks for the versions twice a second
	cell.Expect(t, c.Status().Version == released.version(), "the version has risen while r3 is down")
	refused(t, current.on(c.Tool).Run("verify"), "needs cell version 2")

	startR3(released)
	s := r3.Connect(client.Options{})
	cell.Write(t, s, "/file", "through the release")
	c.awaitCaughtUp(r3)
	c.checkStatus(released.version())
	c.restart(r3, stop, current)
	c.awaitRise()
	c.verify()
	cell.Reads(t, s, "/file", "through the release")
}
