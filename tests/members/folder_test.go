package members

import (
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"chubby/client"
	"chubby/daemon/datadir"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

func TestServeRunsOnlyAPreparedFolder(t *testing.T) {
	t.Parallel()
	tool := cell.NewTool(t)
	empty := tool.TempDir()
	refused(t, tool.Run("serve", "--data", empty), 1, "chubby init", "chubby join")
	refused(t, tool.Run("serve", "--data", filepath.Join(empty, "missing")), 1, "chubby init")
	refused(t, tool.Run("serve"), 64, "--data")
	if entries, _ := os.ReadDir(empty); len(entries) > 0 {
		t.Errorf("serve wrote %v", entries)
	}
}

func TestAFolderInUseIsLeftAlone(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1, Agents: 1})
	for _, m := range c.Members {
		refused(t, c.Run("serve", "--data", m.Dir, "--listen", cell.FreeAddress()), 1, "in use")
		refused(t, c.Run("recover", "--yes", "--data", m.Dir), 1, "in use")
		refused(t, c.Run("init", "--data", m.Dir), 1, "already holds a member")
		refused(t, c.Run("join", c.Invite("agent"), "--data", m.Dir), 1, "already holds a member", "empty this one", "removed")
		m.MustRun("put", "/still", "serving")
	}
}

func TestInitKeepsOutOfAForeignFolder(t *testing.T) {
	t.Parallel()
	tool := cell.NewTool(t)
	dir := tool.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "thesis.txt"), nil, 0o600))
	refused(t, tool.Run("init", "--data", dir, "--listen", cell.FreeAddress()), 1, "not empty", "thesis.txt")
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the folder now holds %v", entries)
	}
}

func TestInitSavesAFreePortInAPrivateFolder(t *testing.T) {
	t.Parallel()
	tool := cell.NewTool(t)
	dir := tool.TempDir()
	must(t, os.Chmod(dir, 0o777))
	tool.MustRun("init", "--data", dir, "--listen", "127.0.0.1:0")
	settings, err := datadir.LoadSettings(dir)
	must(t, err)
	if host, port, _ := net.SplitHostPort(string(settings.Listen)); host != "127.0.0.1" || port == "0" {
		t.Errorf("saved %q", settings.Listen)
	}
	host, _ := os.Hostname()
	if info, err := datadir.Inspect(dir); err != nil || info.Name != host {
		t.Errorf("the name is %q (%v), want the host's", info.Name, err)
	}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestADamagedOrNewerFolderIsRefused(t *testing.T) {
	t.Parallel()
	edit := func(old, new string) func(string) error {
		return func(member string) error {
			path := filepath.Join(member, "identity.json")
			text, _ := os.ReadFile(path)
			return os.WriteFile(path, []byte(strings.Replace(string(text), old, new, 1)), 0o600)
		}
	}
	remove := func(name string) func(string) error {
		return func(member string) error { return os.RemoveAll(filepath.Join(member, name)) }
	}
	for name, test := range map[string]struct {
		harm  func(member string) error
		words []string
	}{
		"newer":       {edit(fmt.Sprintf(`"version": %d`, wire.NewestCellVersion), `"version": 99`), []string{"format 99", "upgrade"}},
		"changed key": {edit(`"gossip_key": "`, `"gossip_key": "AAAA`), []string{"damaged", "join again"}},
		"no identity": {remove("identity.json"), []string{"damaged", "join again"}},
		"no store":    {remove("raft"), []string{"damaged", "join again"}},
	} {
		t.Run(name, func(t *testing.T) {
			tool := cell.NewTool(t)
			dir := tool.TempDir()
			tool.MustRun("init", "--data", dir, "--listen", cell.FreeAddress())
			must(t, test.harm(filepath.Join(dir, "member")))
			refused(t, tool.Run("serve", "--data", dir), 1, test.words...)
		})
	}
}

func TestABusyPortCostsNeitherFolderNorInvitation(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	m, token := c.NewMember("r2"), c.Invite("replica")
	squatter, err := net.Listen("tcp", m.Listen)
	must(t, err)
	for _, command := range [][]string{{"init"}, {"join", token}} {
		refused(t, c.Run(append(command, m.Flags()...)...), 1, m.Listen, "--listen")
		absent(t, m.Dir)
	}
	squatter.Close()
	c.MustRun(append([]string{"join", token}, m.Flags()...)...)
	refused(t, c.Run("serve", "--data", m.Dir, "--listen", c.Members[0].Listen), 1, c.Members[0].Listen, "--listen")
	m.Start()
	c.WaitReady()
}

func TestFlagsBeatTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1, Flags: []string{"--quota=1MiB"}})
	m := c.Members[0]
	check := func(want uint64) {
		t.Helper()
		if got := c.Status().QuotaBytes; got != want {
			t.Errorf("the quota is %d, want %d", got, want)
		}
	}
	check(1 << 20)
	m.Env = append(m.Env, "CHUBBY_QUOTA=2MiB")
	m.Restart()
	check(2 << 20)
	m.Restart("--quota=3MiB")
	check(3 << 20)
	m.Stop()
	refused(t, c.Run("serve", "--data", m.Dir, "--name", "other"), 64, "cannot change")
	must(t, os.WriteFile(filepath.Join(m.Dir, "chubby.toml"), []byte("# mine\nqouta = 5\n"), 0o600))
	refused(t, c.Run("serve", "--data", m.Dir), 64, "line 2", "qouta")
}

func TestAMemberIsReadyWithoutAQuorumButReadyzIsNot(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 2})
	first, second, metrics := c.Members[0], c.Members[1], cell.FreeAddress()
	second.Stop()
	path := filepath.Join(c.TempDir(), "notify")
	manager, err := net.ListenPacket("unixgram", path)
	must(t, err)
	defer manager.Close()
	first.Env = append(first.Env, "NOTIFY_SOCKET="+path)
	first.Restart("--metrics", metrics)
	must(t, manager.SetReadDeadline(time.Now().Add(cell.Patience)))
	message := make([]byte, 64)
	if n, _, err := manager.ReadFrom(message); string(message[:n]) != "READY=1" {
		t.Fatalf("the service manager got %q (%v)", message[:n], err)
	}
	get := func(path string) string {
		response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + metrics + path)
		must(t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return fmt.Sprintf("%d %s", response.StatusCode, body)
	}
	if live, ready := get("/livez"), get("/readyz"); !strings.HasPrefix(live, "200") || !strings.HasPrefix(ready, "503") {
		t.Errorf("without a quorum, /livez says %q and /readyz %q", live, ready)
	}
	second.Start()
	cell.Eventually(t, "/readyz", func() bool { return strings.HasPrefix(get("/readyz"), "200") })
	lock(t, c.Connect(client.Options{}), "/lock")
	cell.Eventually(t, "the lock in the metrics", func() bool { return strings.Contains(get("/metrics"), "\nchubby_locks 1\n") })
}

func TestEverySignalToStopFreesThePortAndTheSocket(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	m := c.Members[0]
	for _, signal := range []os.Signal{syscall.SIGTERM, os.Interrupt} {
		c.Status()
		m.Process().Signal(signal)
		refused(t, m.Process().Wait(), 0)
		absent(t, filepath.Join(m.Dir, "chubby.sock"))
		m.Start()
	}
}
