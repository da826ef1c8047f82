//go:build upgrade

package upgrade

import (
	"path/filepath"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

func TestHistoryAndMaintenanceBeginWithTheVersion(t *testing.T) {
	t.Parallel()
	c := found(t, cell.Options{})
	tool, s := current.on(c.Tool), c.Connect(client.Options{})
	hold := cell.Lock(t, s, "/held", client.LockOptions{})

	first := c.Member("r1")
	start := c.takeDown(first, stop)
	says(t, tool.MustRun("inspect", "--data", first.Dir), "log ends at", "The data is whole")
	start(current)
	tool.MustRun("status", "--wait", "--healthy")
	for _, command := range [][]string{{"history"}, {"top"}, {"members", "transfer"}} {
		refused(t, tool.Run(command...), "version 2")
	}
	backup := filepath.Join(c.TempDir(), "backup")
	result := tool.Run("backup", backup)
	cell.Expect(t, result.Code == 0 && result.Stderr == "", "got %+v", result)
	says(t, tool.MustRun("inspect", "--backup", backup), "The backup is whole")

	c.upgrade()
	tool.MustRun("status", "--wait", "--healthy")
	tool.MustRun("members", "transfer")
	tool.MustRun("top")
	cell.OK(t, hold.Release(cell.Context(t)))
	released.on(c.Tool).MustRun("put", "/by-the-release", "x")
	says(t, tool.MustRun("history"), "version-raised", "master-transferred", "released", "/held", "/by-the-release")
	c.verify()
}
