//go:build upgrade

package upgrade

import (
	"os"
	"strings"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

// enrol runs a build's join. A name that begins with "a" is an agent's.
func (c *mixedCell) enrol(b build, name, invitation string) *cell.Member {
	c.t.Helper()
	m := c.NewMember(name)
	m.Agent = strings.HasPrefix(name, "a")
	b.on(c.Tool).MustRun(append([]string{"join", invitation}, m.Flags()...)...)
	return m
}

// join enrols a member and starts it, both with one build.
func (c *mixedCell) join(b build, name, invitation string) *cell.Member {
	c.t.Helper()
	m := c.enrol(b, name, invitation)
	serve(m, b)
	c.WaitReady()
	c.awaitCaughtUp(m)
	return m
}

func TestEitherBuildJoinsACellOfVersion1(t *testing.T) {
	t.Parallel()
	c := found(t, cell.Options{Replicas: 2})
	stock := newStock(c, c.Member("r1"))
	c.takeSnapshots(c.replicas()...) // so that a newcomer gets the stock in a snapshot of the release's
	r3, a1 := c.join(current, "r3", c.Invite("replica")), c.join(current, "a1", c.Invite("agent"))
	c.lead(r3)
	stock.checkAll()
	cell.Reads(t, a1.Connect(client.Options{}), deepPath, stockedFiles[deepPath])

	c.join(released, "r4", c.Invite("replica"))
	c.checkStatus(released.version())

	t.Log("the release runs the folders that the current build has made")
	c.restart(r3, kill, released)
	c.restart(a1, kill, released)
	cell.Reads(t, a1.Connect(client.Options{}), deepPath, stockedFiles[deepPath])
	stock.checkAll()
}

func TestTheReleaseJoinsAnUpgradedCellOnlyAsAnAgent(t *testing.T) {
	t.Parallel()
	c := upgraded(t, cell.Options{Replicas: 1})
	invitation, dir := c.Invite("replica"), c.TempDir()+"/data"
	refused(t, c.Run("join", invitation, "--data", dir, "--name", "r2", "--listen", cell.FreeAddress()), "the cell has version 2", "upgrade")
	_, err := os.Stat(dir)
	cell.Fails(t, err, os.ErrNotExist)

	// The master announces the new replica to its clients, in a message that a released one does not know.
	holder, sequencer := holdLock(t, c.Tool, "/held")
	c.join(current, "r2", invitation)

	s := c.join(released, "a1", c.Invite("agent")).Connect(client.Options{})
	cell.Stands(t, s, cell.Lock(t, s, "/lock", client.LockOptions{}))
	c.checkStatus(current.version())
	c.verify()
	c.MustRun("check", sequencer)
	cell.Expect(t, holder.Running(), "the released client has lost its lock: %s", holder.Stderr())
}
