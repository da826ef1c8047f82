//go:build upgrade

package upgrade

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"chubby/client"
	"chubby/internal/clock"
	"chubby/tests/cell"
	"chubby/tests/faults/history"
)

// oftenSnapshots is for one run of a member. Without it no test writes enough for a snapshot.
const oftenSnapshots = "--snapshot-after=4KiB"

// mixedCell is a cell whose members each run one of the two builds.
type mixedCell struct {
	*cell.Cell
	t       *testing.T
	outages []history.Fault
}

// found starts a cell that the release has made, down to its administrator's credentials.
func found(t *testing.T, options cell.Options) *mixedCell {
	t.Helper()
	c := &mixedCell{Cell: cell.Start(t, options), t: t}
	c.MustRun("credentials", "issue", "operator", "--admin", "-o", c.Credentials)
	return c
}

func buildOf(m *cell.Member) build {
	if m.Binary == released.binary() {
		return released
	}
	return current
}

func (c *mixedCell) replicas() []*cell.Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m *cell.Member) bool { return m.Agent })
}

// The two ways for a member to go down.
var stop, kill = (*cell.Member).Stop, (*cell.Member).Kill

// takeDown ends a member's run, and returns what starts the next.
func (c *mixedCell) takeDown(m *cell.Member, end func(*cell.Member)) (start func(b build, flags ...string)) {
	c.t.Helper()
	cell.Expect(c.t, m.Running(), "%s has stopped by itself", m.Name)
	began := clock.Now()
	end(m)
	return func(b build, flags ...string) {
		c.t.Helper()
		serve(m, b, flags...)
		c.outages = append(c.outages, history.Fault{Kind: "restart as " + string(b), Target: m.Name, Begin: began, End: clock.Now()})
	}
}

func serve(m *cell.Member, b build, flags ...string) {
	m.Binary = b.binary()
	m.Start(flags...)
}

// restart gives a member a build, and waits as the runbook says: until it is alive and has no lag.
func (c *mixedCell) restart(m *cell.Member, end func(*cell.Member), b build, flags ...string) {
	c.t.Helper()
	c.takeDown(m, end)(b, flags...)
	c.awaitCaughtUp(m)
}

func (c *mixedCell) awaitCaughtUp(m *cell.Member) {
	c.t.Helper()
	c.WaitStatus(m.Name+" to catch up", func(status *client.CellStatus) bool {
		cell.Expect(c.t, m.Running(), "%s has stopped by itself", m.Name)
		for _, s := range status.Members {
			if s.Name == m.Name {
				return s.Alive && (m.Agent || s.LagEntries != nil && *s.LagEntries == 0)
			}
		}
		return false
	})
}

// lead makes one of three replicas the master. The third is down while the other two commit a write. Once
// the old master has stopped, the chosen one is therefore the only running replica that can be elected.
func (c *mixedCell) lead(chosen *cell.Member) {
	c.t.Helper()
	master := c.Master()
	if master == chosen {
		return
	}
	third := slices.DeleteFunc(c.replicas(), func(m *cell.Member) bool { return m == master || m == chosen })[0]
	startThird := c.takeDown(third, stop)
	c.MustRun("put", "/next-master", chosen.Name)
	startMaster := c.takeDown(master, stop)
	startThird(buildOf(third))
	cell.Expect(c.t, c.Master() == chosen, "%s was elected without the latest write", third.Name)
	startMaster(buildOf(master))
	c.awaitCaughtUp(third)
	c.awaitCaughtUp(master)
}

func (c *mixedCell) awaitRise() {
	c.t.Helper()
	c.WaitStatus("the cell's version to rise", func(status *client.CellStatus) bool { return status.Version == current.version() })
}

func (c *mixedCell) verify() {
	c.t.Helper()
	current.on(c.Tool).Verify(len(c.replicas()))
}

func storeOf(m *cell.Member) string { return filepath.Join(m.Dir, "member", "raft") }

// snapshotOf names a replica's newest snapshot. A later one sorts higher.
func snapshotOf(m *cell.Member) (name string) {
	paths, _ := filepath.Glob(filepath.Join(storeOf(m), "snapshots", "*.snap"))
	for _, path := range paths {
		name = max(name, filepath.Base(path))
	}
	return name
}

// awaitSnapshot writes until a replica that runs with oftenSnapshots has one of all that is committed now.
func (c *mixedCell) awaitSnapshot(m *cell.Member) {
	c.t.Helper()
	s := c.Connect(client.Options{})
	defer s.Close()
	mark := rand.Text()
	cell.Eventually(c.t, m.Name+" to take a snapshot", func() bool {
		cell.Write(c.t, s, "/ballast", mark+strings.Repeat("x", 128<<10))
		data, _ := os.ReadFile(filepath.Join(storeOf(m), "snapshots", snapshotOf(m))) // the next may just have replaced it
		return bytes.Contains(data, []byte(mark))
	})
}

// takeSnapshots has each replica take one with the build that it runs.
func (c *mixedCell) takeSnapshots(replicas ...*cell.Member) {
	c.t.Helper()
	for _, m := range replicas {
		c.restart(m, stop, buildOf(m), oftenSnapshots)
		c.awaitSnapshot(m)
	}
}

// whereStored names the two cases of a test, by whether it takes snapshots.
var whereStored = map[string]bool{"in the log": false, "in a snapshot": true}

// sendSnapshot keeps a follower down until the master, which runs with oftenSnapshots, has dropped the
// entries that it lacks.
func (c *mixedCell) sendSnapshot(master, follower *cell.Member) {
	c.t.Helper()
	start, before := c.takeDown(follower, kill), snapshotOf(follower)
	s := c.Connect(client.Options{})
	defer s.Close()
	for range 64 { // more entries than always stay behind a snapshot
		cell.Write(c.t, s, "/ballast", "")
	}
	// The log reaches back to the snapshot before the last, and is cut only after a snapshot's file is there.
	for range 3 {
		c.awaitSnapshot(master)
	}
	start(buildOf(follower))
	c.awaitCaughtUp(follower)
	cell.Expect(c.t, c.Master() == master && snapshotOf(follower) > before, "%s sent %s no snapshot", master.Name, follower.Name)
}

// upgraded starts a cell that the release has founded, and whose version has risen since.
func upgraded(t *testing.T, options cell.Options) *mixedCell {
	t.Helper()
	c := found(t, options)
	c.upgrade()
	return c
}

func (c *mixedCell) upgrade() {
	c.t.Helper()
	for _, m := range c.replicas() {
		c.restart(m, stop, current)
	}
	c.awaitRise()
}
