//go:build upgrade

package upgrade

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

// Hosts are upgraded one by one, so each build's command meets cells of the other.
func TestEachCommandWorksAgainstTheOtherBuild(t *testing.T) {
	t.Parallel()
	for command, start := range map[build]func(*testing.T, cell.Options) *mixedCell{released: upgraded, current: found} {
		for _, way := range []string{"network", "socket"} {
			t.Run(fmt.Sprintf("%s command by %s", command, way), func(t *testing.T) {
				t.Parallel()
				c := start(t, cell.Options{Replicas: 1})
				tool := command.on(c.Tool)
				if way == "socket" {
					tool = command.on(c.Member("r1").Tool)
				}
				useFiles(t, tool)
				useLocks(c, tool)
				administer(c, tool)
			})
		}
	}
}

func useFiles(t *testing.T, tool *cell.Tool) {
	tool.MustRun("mkdir", "-p", "/app/workers")
	watch := tool.Spawn("watch", "-r", "/app")
	cell.Eventually(t, "the watch to begin", func() bool { return strings.Contains(watch.Stderr(), "watching") })
	tool.MustRun("put", "--if-generation", "0", "/app/mode", "primary")
	refused(t, tool.Run("put", "--if-generation", "0", "/app/mode", "again"), "exists already")
	says(t, tool.MustRun("cat", "/app/mode"), "primary")
	says(t, tool.MustRun("stat", "--json", "/app/mode"), `"generation"`)
	says(t, tool.MustRun("ls", "-R", "/app"), "mode", "workers")
	tool.MustRun("acl", "-R", "/app", "--write", "deploy")
	says(t, tool.MustRun("acl", "/app/mode"), "deploy")
	cell.Eventually(t, "the watch's event", func() bool { return strings.Contains(watch.Stdout(), "created /app/mode") })
	tool.MustRun("rm", "-r", "/app")
	refused(t, tool.Run("cat", "/app/mode"), "does not exist")
	watch.Kill()
}

func useLocks(c *mixedCell, tool *cell.Tool) {
	t := c.t
	says(t, tool.MustRun("lock", "--once", "today", "/job", "echo", "ran"), "ran")
	cell.Expect(t, tool.MustRun("lock", "--once", "today", "/job", "echo", "ran") == "", "the job has run twice")

	holder, sequencer := holdLock(t, tool, "/db")
	tool.MustRun("check", sequencer)
	tool.MustRun("put", "--sequencer", sequencer, "/db/address", "here")
	says(t, tool.MustRun("locks"), "/db")
	says(t, tool.MustRun("holders", "/db"), "working")
	cell.Expect(t, tool.Run("lock", "-n", "/db", "true").Code == 1, "a busy lock was not reported as busy")
	tool.MustRun("unlock", "--force", "/db")
	cell.Expect(t, holder.Wait().Code == 75, "the holder has not heard that it lost its lock: %s", holder.Stderr())
	refused(t, tool.Run("check", sequencer), "stale")
}

func administer(c *mixedCell, tool *cell.Tool) {
	t, dir := c.t, c.TempDir()
	says(t, tool.MustRun("status", "--wait"), "The master is r1")
	s := c.Connect(client.Options{})
	says(t, tool.MustRun("sessions"), fmt.Sprint(s.ID()))
	tool.MustRun("sessions", "expire", fmt.Sprint(s.ID()))
	cell.Eventually(t, "the session to expire", func() bool { return s.State() == client.Expired })

	web := filepath.Join(dir, "web")
	tool.MustRun("credentials", "issue", "web", "-o", web)
	says(t, tool.MustRun("credentials", "list"), "web", "operator")
	for _, b := range []build{released, current} {
		b.on(c.Tool).MustRun("ls", "/", "--credentials", web)
	}
	tool.MustRun("credentials", "revoke", "web")
	refused(t, c.Run("ls", "/", "--credentials", web), "revoked")

	c.join(buildOf(c.Member("r1")), "a1", strings.TrimSpace(tool.MustRun("invite", "agent")))
	says(t, tool.MustRun("members"), "a1")
	tool.MustRun("members", "remove", "a1")
	var invitations []struct{ ID string }
	cell.OK(t, json.Unmarshal([]byte(tool.MustRun("invite", "list", "--json")), &invitations))
	cell.Expect(t, len(invitations) == 1, "the invitations are %v", invitations)
	tool.MustRun("invite", "revoke", invitations[0].ID)
}

// holdLock runs `chubby lock` with a command that lasts.
func holdLock(t *testing.T, tool *cell.Tool, path string) (holder *cell.Process, sequencer string) {
	t.Helper()
	holder = tool.Spawn("lock", "--note", "working", path, "-c", `echo "$CHUBBY_SEQUENCER"; exec sleep 600`)
	cell.Eventually(t, "the command to run", func() bool { return strings.HasSuffix(holder.Stdout(), "\n") })
	return holder, strings.TrimSpace(holder.Stdout())
}

// The command loads a backup in order to check it, so it must be sent one that it can read.
func TestTheReleasedCommandBacksUpAnUpgradedCell(t *testing.T) {
	t.Parallel()
	c := upgraded(t, cell.Options{Replicas: 1})
	path := filepath.Join(c.TempDir(), "backup")
	c.MustRun("put", "/file", "saved")
	released.on(c.Tool).MustRun("backup", path)
	for _, b := range []build{released, current} {
		m := c.NewMember("restored")
		c.Members[0].Kill()
		b.on(c.Tool).MustRun(append([]string{"restore", path, "--yes"}, m.Flags()...)...)
		serve(m, b)
		cell.Reads(t, m.Connect(client.Options{}), "/file", "saved")
	}
}
