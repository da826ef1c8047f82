//go:build upgrade

package upgrade

import (
	"path/filepath"
	"strings"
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

func TestTeamsAreSetUpOnAnUpgradedCell(t *testing.T) {
	t.Parallel()
	c := found(t, cell.Options{})
	team := released.on(c.With("CHUBBY_CREDENTIALS=" + c.Issue("pay", false)))
	team.MustRun("put", "/teams/web/old", "x")
	c.upgrade()

	tool := current.on(c.Tool)
	tool.MustRun("acl", "/teams/web", "--read", "web", "--write", "web")
	tool.MustRun("quota", "/teams/pay", "1KiB")
	refused(t, team.Run("cat", "/teams/web/old"), "no read permission")
	refused(t, team.Run("put", "/teams/pay/large", strings.Repeat("x", 1024)), "past its quota")
	team.MustRun("put", "/teams/pay/small", "x")
	says(t, tool.MustRun("du", "/teams"), "/teams/pay", "1.0 KiB")
	says(t, current.on(team).MustRun("whoami"), "pay")

	tool.MustRun("credentials", "issue", "web", "--ttl", "1h", "-o", filepath.Join(c.TempDir(), "web"))
	tool.MustRun("credentials", "revoke", "--issued-by", "operator")
	says(t, tool.MustRun("history"), "acl-set", "quota-set", "issued by operator: web")
	c.verify()
}
