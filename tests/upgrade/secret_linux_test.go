//go:build upgrade

package upgrade

import (
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

func TestAnUpgradedCellGainsASecretAndRotatesItsKeys(t *testing.T) {
	t.Parallel()
	c := found(t, cell.Options{})
	holder, sequencer := holdLock(t, c.Tool, "/held")
	c.Binary = current.binary() // the release has no secrets
	c.ShareSecret()
	c.upgrade()

	wiped := c.Followers()[0]
	wiped.Wipe()
	agent := c.NewMember("a1")
	agent.Agent = true
	serve(wiped, current)
	serve(agent, current)
	c.WaitReady()
	cell.Write(t, agent.Connect(client.Options{}), "/f", "served")
	current.on(c.Tool).MustRun("keys", "rotate", "--secret-file", c.TempDir()+"/next")
	c.restart(c.Master(), kill, current)
	c.verify()
	c.MustRun("check", sequencer)
	cell.Expect(t, holder.Running(), "the released client has lost its lock: %s", holder.Stderr())
}
