//go:build upgrade

package upgrade

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

func TestReleasedFoldersOpenWholeAfterAKill(t *testing.T) {
	t.Parallel()
	for name, snapshots := range whereStored {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := found(t, cell.Options{Agents: 1})
			first, stock := snapshotOf(c.Member("r1")), newStock(c, c.Member("a1"))
			invitation := strings.TrimSpace(c.MustRun("invite", "replica"))
			revoked := c.Issue("revoked", false)
			c.MustRun("credentials", "revoke", "revoked")
			if snapshots {
				c.takeSnapshots(c.replicas()...)
			}
			for _, m := range c.Members {
				m.Kill()
			}
			// A cell begins with a snapshot that has only its founder.
			cell.Expect(t, snapshots == (snapshotOf(c.Member("r1")) > first), "the snapshot was %s, and is %s", first, snapshotOf(c.Member("r1")))

			for _, m := range c.Members {
				serve(m, current)
			}
			c.awaitRise()
			c.WaitReady()
			stock.checkAll()
			c.verify()
			stock.unwind()

			tool := current.on(c.Tool)
			says(t, tool.MustRun("credentials", "list"), "operator", "stranger")
			refused(t, tool.Run("ls", "/", "--credentials", revoked), "revoked")
			c.join(current, "r4", invitation)
			c.verify()
		})
	}
}

func TestBackupsOfVersion1RestoreWithEitherBuild(t *testing.T) {
	t.Parallel()
	c := found(t, cell.Options{})
	stock, dir := newStock(c, c.Member("r2")), c.TempDir()
	c.MustRun("backup", filepath.Join(dir, "released"))
	c.restart(c.Member("r1"), stop, current)
	c.lead(c.Member("r1"))
	current.on(c.Tool).MustRun("backup", filepath.Join(dir, "current"))
	for _, m := range c.Members {
		m.Kill()
	}
	for _, backup := range []string{"released", "current"} {
		for _, b := range []build{released, current} {
			t.Logf("the %s master's backup, restored with the %s build", backup, b)
			m := c.NewMember("restored")
			b.on(c.Tool).MustRun(append([]string{"restore", filepath.Join(dir, backup), "--yes"}, m.Flags()...)...)
			serve(m, b)
			stock.checkRestored(m)
			cell.Eventually(t, "the restored cell to have its build's version", func() bool { return max(m.Status().Version, 1) == b.version() })
			m.Stop()
		}
	}
}

func TestRecoverReadsAReleasedFolder(t *testing.T) {
	t.Parallel()
	c := found(t, cell.Options{})
	stock, survivor := newStock(c, c.Member("r1")), c.Member("r2")
	c.awaitCaughtUp(survivor)
	for _, m := range c.Members {
		m.Kill()
	}
	current.on(c.Tool).MustRun("recover", "--yes", "--data", survivor.Dir)
	serve(survivor, current)
	stock.checkRestored(survivor)
	c.awaitRise()
}

// Each build writes the file, with every setting that the release has, and the other one obeys it.
func TestSettingsFilesServeEitherBuild(t *testing.T) {
	t.Parallel()
	group, err := user.LookupGroupId(fmt.Sprint(os.Getgid()))
	cell.OK(t, err)
	for writer, reader := range map[build]build{released: current, current: released} {
		t.Run(string(writer+" to "+reader), func(t *testing.T) {
			t.Parallel()
			c := found(t, cell.Options{Replicas: 1})
			m, metrics, socket := c.NewMember("r2"), cell.FreeAddress(), filepath.Join(c.TempDir(), "other.sock")
			m.Socket = "unix:" + socket
			args := append([]string{
				"join", c.Invite("replica"), "--advertise", m.Address, "--seeds", c.Addresses(), "--socket", socket,
				"--socket-group", group.Name, "--failover-timeout=1500ms", "--replace-voter-after=1h", "--quota=3MiB",
				"--snapshot-after=1MiB", "--metrics", metrics, "--log-level=debug", "--log-format=json",
			}, m.Flags()...)
			writer.on(c.Tool).MustRun(args...)
			path := filepath.Join(m.Dir, "chubby.toml")
			written := readFile(t, path)

			serve(m, reader)
			c.WaitReady()
			c.MustRun("members", "remove", "r1", "--timeout=1m") // the quota that counts is the master's
			c.WaitStatus("r2 to be alone", func(s *client.CellStatus) bool { return s.Master == m.Name && len(s.Members) == 1 })
			c.Member("r1").Kill()
			cell.Expect(t, m.Status().QuotaBytes == 3<<20, "the status is %v", m.Status())
			says(t, m.Log(), `"level":"DEBUG"`)
			says(t, scrape(t, metrics), "chubby_has_master")

			m.Stop()
			serve(m, current)
			cell.Expect(t, readFile(t, path) == written, "the settings file has changed")
		})
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	cell.OK(t, err)
	return string(data)
}

func scrape(t *testing.T, address string) string {
	t.Helper()
	response, err := (&http.Client{Timeout: cell.Patience}).Get("http://" + address + "/metrics")
	cell.OK(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	cell.OK(t, err)
	return string(text)
}
