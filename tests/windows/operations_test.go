//go:build wine

package windows

import (
	"os"
	"strings"
	"testing"

	"chubby/daemon/datadir"
	"chubby/installer"
	"chubby/tests/cell"
)

func TestServiceIsLookedIntoAndReloaded(t *testing.T) {
	h := newHost(t)
	h.exits(0, "", h.install("--init")...)
	running := h.is(installer.Running)
	h.exits(0, "", "put", "/file", "contents")
	h.exits(0, "created", "history", "/file", "--since", "1h")
	h.exits(0, "(all)", "top")
	h.exits(0, "@windows", "whoami")
	h.exits(0, "", "acl", "/team", "--read", "pay")
	h.exits(0, "/team", "acl", "--all")
	h.exits(0, "", "quota", "/team", "1KiB")
	h.exits(0, "", "put", "/team/small", "x")
	h.exits(0, "1.0 KiB", "du", "/team")
	h.exits(0, "", "credentials", "issue", "pay", "--ttl", "1h", "-o", onWindows(t.TempDir()+"/pay"))
	h.exits(0, "", "credentials", "revoke", "pay")
	h.exits(0, "The master is windows", "members", "transfer", "windows")
	h.exits(0, "", "status", "--wait", "--healthy")

	path := onLinux(dataDir + `\` + datadir.SettingsFile)
	settings, err := os.ReadFile(path)
	cell.OK(t, err)
	cell.OK(t, os.WriteFile(path, append([]byte("quota = '3MiB'\r\n"), settings...), 0o600))
	built(t, "control.exe").exits(0, "")
	cell.Eventually(t, "the new quota", func() bool { return strings.Contains(h.run("status").Stdout, "of 3.0 MiB") })
	cell.Expect(t, h.is(installer.Running) == running, "the reload restarted the service")

	h.exits(1, "is running", "inspect", "--data", dataDir)
	h.exits(0, "", "service", "stop")
	h.exits(0, "The data is whole", "inspect", "--data", dataDir)
}
