//go:build netns

package operations

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"chubby/client"
	"chubby/internal/local"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

// host is a network namespace with a data folder. Making one needs root and iproute2.
type host struct {
	t                       *testing.T
	tool                    *cell.Tool
	namespace, address, dir string
	name                    string
	daemon                  *cell.Process
}

func ip(t *testing.T, format string, args ...any) {
	t.Helper()
	output, err := exec.Command("ip", strings.Fields(fmt.Sprintf(format, args...))...).CombinedOutput()
	cell.Expect(t, err == nil, "ip %s: %v: %s", fmt.Sprintf(format, args...), err, output)
}

func newNamespace(t *testing.T, name string) string {
	name = fmt.Sprintf("chubby-%d-%s", os.Getpid(), name)
	ip(t, "netns add %s", name)
	t.Cleanup(func() { ip(t, "netns delete %s", name) })
	return name
}

// newHosts joins them by a bridge that has a namespace of its own, and no way out.
func newHosts(t *testing.T, count int) (hosts []*host) {
	tool, hub := cell.NewTool(t), newNamespace(t, "hub")
	ip(t, "-n %s link add name hub up type bridge", hub)
	for n := 1; n <= count; n++ {
		h := &host{t: t, tool: tool, name: fmt.Sprint("host", n), address: fmt.Sprint("192.0.2.", n), dir: filepath.Join(tool.TempDir(), "data")}
		h.namespace = newNamespace(t, h.name)
		ip(t, "-n %s link add name %s up master hub type veth peer name eth0 netns %s", hub, h.name, h.namespace)
		ip(t, "-n %s address add %s/24 dev eth0", h.namespace, h.address)
		ip(t, "-n %s link set eth0 up", h.namespace)
		ip(t, "-n %s link set lo up", h.namespace)
		hosts = append(hosts, h)
	}
	return hosts
}

func (h *host) spawn(args ...string) *cell.Process {
	inner := h.tool.With("CHUBBY_CELL=" + local.DataAddress(h.dir)).Command(args...)
	cmd := exec.Command("ip", append([]string{"netns", "exec", h.namespace}, inner.Args...)...)
	cmd.Env = inner.Env
	return cell.Launch(h.t, cmd)
}

func (h *host) run(args ...string) string {
	h.t.Helper()
	result := h.spawn(args...).Wait()
	cell.Expect(h.t, result.Code == 0, "on %s, chubby %q: exit status %d: %s", h.name, args, result.Code, result.Stderr)
	return result.Stdout
}

func (h *host) setUp(command ...string) {
	h.run(append(command, "--data", h.dir, "--name", h.name, "--listen", h.address)...)
	h.daemon = h.spawn("serve", "--data", h.dir)
}

func TestThreeHostsFormACellOnTheDefaultPort(t *testing.T) {
	hosts := newHosts(t, 3)
	hosts[0].setUp("init")
	for _, h := range hosts[1:] {
		h.setUp("join", strings.TrimSpace(hosts[0].run("invite", "replica")))
	}
	var status *client.CellStatus
	cell.Eventually(t, "three voters", func() bool {
		status, _ = client.Status(cell.Context(t), client.Options{Cell: local.DataAddress(hosts[2].dir), Getenv: cell.NoEnv})
		return status.GetSpareFailures() == 1
	})
	for _, m := range status.Members {
		want := "192.0.2." + strings.TrimPrefix(m.Name, "host") + ":" + wire.DefaultPort
		cell.Expect(t, m.Address == want, "%s is at %s, want %s", m.Name, m.Address, want)
	}
	for _, h := range hosts {
		cell.Expect(t, h.run("lock", "/l", "--", "echo", h.name) == h.name+"\n", "the command did not run on %s", h.name)
	}

	credentials := filepath.Join(hosts[0].tool.TempDir(), "app")
	hosts[0].run("credentials", "issue", "app", "-o", credentials)
	hosts[0].daemon.Kill()
	hosts[1].run("lock", "/l", "--", "true")
	hosts[0].run("lock", "--credentials", credentials, "/l", "--", "true")
}
