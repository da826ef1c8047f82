package diagnosis

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

func TestHangUpReloadsWhatItCanAndNeverStopsTheMember(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	m, metrics := c.Members[0], cell.FreeAddress()
	m.Restart("--replace-voter-after=1h", "--forget-agent-after=1h")
	s := m.Connect(client.Options{})
	hold, term := cell.Lock(t, s, "/l", client.LockOptions{}), c.Status().Term
	reload := func(settings string, wanted ...string) {
		t.Helper()
		from := len(m.Log())
		cell.OK(t, os.WriteFile(filepath.Join(m.Dir, "chubby.toml"), fmt.Appendf(nil, "listen = %q\r\n%s", m.Listen, settings), 0o600))
		m.Process().Signal(syscall.SIGHUP)
		cell.Eventually(t, fmt.Sprintf("the log to say %q", wanted), func() bool { return hasLine(m.Log()[from:], wanted...) })
	}
	reload("", "reloaded the settings", "changed=nothing")

	reload("forget_agent_after = '72h'", "a flag or a variable beats", "settings=forget_agent_after") // the default, and not reloadable
	cell.Write(t, s, "/f", strings.Repeat("x", 2<<10))
	reload("quota = '1KiB'", "WARN", "below what is stored")

	good := fmt.Sprintf("quota = '64KiB'\nverify_every = '100ms'\nsnapshot_after = '1KiB'\nmetrics = %q\n", metrics)
	reload(good+"failover_timeout = '2s'\nreplace_voter_after = '5m'", "reloaded the settings", "quota=64KiB")
	awaitLine(t, c.Members, "until a restart", "settings=failover_timeout")
	awaitLine(t, c.Members, "a flag or a variable beats", "settings=replace_voter_after")
	_, err := s.Write(cell.Context(t), "/large", make([]byte, 65<<10), client.WriteOptions{})
	cell.Fails(t, err, client.ErrLimitExceeded)
	verified := c.Status().Verification.GetIndex()
	c.WaitStatus("further comparisons", func(status *client.CellStatus) bool { return status.Verification.GetIndex() > verified+2 })
	cell.Eventually(t, "a snapshot", func() bool {
		first, _ := filepath.Glob(filepath.Join(m.Dir, "member", "raft", "snapshots", "*-0000000000000001-*.snap"))
		return len(first) == 0
	})

	taken, err := net.Listen("tcp", cell.FreeAddress())
	cell.OK(t, err)
	defer taken.Close()
	reload("quota = 'lots'", "cannot reload", "line 2")
	reload("verify_every = '1ms'", "cannot reload", "too short")
	reload(fmt.Sprintf("metrics = %q", taken.Addr()), "cannot reload", "in use")
	cell.Expect(t, scrape(t, metrics)["chubby_quota_bytes"] == 64<<10, "a reload that failed has changed the metrics or the quota")

	reload("log_level = 'error'\nlog_format = 'json'", `"msg":"reloaded the settings"`)
	cell.Expect(t, scrape(t, metrics) == nil, "the metrics are still served")
	c.MustRun("credentials", "issue", "unlogged", "-o", filepath.Join(c.TempDir(), "file"))
	reload("", `msg="reloaded the settings"`)
	cell.Expect(t, !strings.Contains(m.Log(), "unlogged"), "the level was not raised")
	cell.Stands(t, s, hold)
	cell.Expect(t, c.Status().Term == term, "there was an election")
	m.Stop()
}
