//go:build wine

package windows

import (
	"os"
	"path/filepath"
	"testing"

	"chubby/installer"
	"chubby/tests/cell"
)

func TestServiceFoundsACellWithLinuxHostsByASecret(t *testing.T) {
	h, c := newHost(t), cell.Plan(t, cell.Options{Replicas: 2})
	seeds := h.address + "," + c.Members[0].Address + "," + c.Members[1].Address
	install := h.install("--secret-file", onWindows(c.Secret), "--seeds", seeds, "--expect", "3")
	h.exits(0, "will found or join the cell", install...)
	h.is(installer.Running)
	for _, m := range c.Members {
		m.Launch("--seeds", seeds, "--expect", "3")
	}
	c.Members[0].AwaitLog("serving")
	awaitVoters(t, c.Members[0], 3)
	h.exits(0, "nothing was changed", install...)
	c.Members[0].MustRun("put", "/f", "kept")
	cell.OK(t, os.Remove(c.Secret))
	h.exits(0, "", "keys", "rotate", "--secret-file", onWindows(c.Secret))
	h.exits(0, "the service runs", install...)

	h.exits(0, "", "service", "stop")
	cell.OK(t, os.RemoveAll(filepath.Join(onLinux(dataDir), "member")))
	h.exits(0, "", "service", "start")
	h.exits(0, "", "status", "--wait")
	awaitVoters(t, c.Members[0], 3)
	cell.Expect(t, h.exits(0, "", "cat", "/f") == "kept", "the file is lost")
}
