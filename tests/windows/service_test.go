//go:build wine

package windows

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"chubby/daemon/datadir"
	"chubby/installer"
	"chubby/tests/cell"
)

const (
	programFile = `C:\Program Files\Chubby Größe\chubby.exe`
	dataParent  = `C:\Our Data`
	dataDir     = dataParent + `\cell (1) & co`
	serviceKey  = `HKLM\System\CurrentControlSet\Services\chubby`
	eventsKey   = `HKLM\System\CurrentControlSet\Services\EventLog\Application\chubby`
)

// host is the prefix, with the command unpacked. It has one service, so its tests take turns.
type host struct {
	program
	address string
}

func newHost(t *testing.T) host {
	h := host{built(t, "chubby.exe"), freeAddress()}
	binary, err := os.ReadFile(h.path)
	cell.OK(t, err)
	cell.OK(t, os.MkdirAll(filepath.Dir(onLinux(programFile)), 0o755))
	cell.OK(t, os.WriteFile(onLinux(programFile), binary, 0o755))
	h.path = programFile
	t.Cleanup(func() {
		h.exits(0, "", "service", "uninstall")
		cell.OK(t, os.RemoveAll(onLinux(dataParent)))
		cell.OK(t, os.Remove(onLinux(programFile)))
	})
	return h
}

func (h host) install(flags ...string) []string {
	return append([]string{"service", "install", "--data", dataDir, "--listen", h.address, "--name", "windows"}, flags...)
}

// is expects a state of the service.
func (h host) is(want installer.State) (status installer.Status) {
	h.t.Helper()
	result := h.run("service", "status", "--json")
	err := json.Unmarshal([]byte(result.Stdout), &status)
	cell.Expect(h.t, err == nil && status.State == want && (result.Code == 0) == (want == installer.Running), "the status is %+v; want %s", result, want)
	return status
}

// system runs one of Windows' own programs.
func (h host) system(name string, args ...string) cell.Result {
	h.path = name
	return h.run(args...)
}

func (h host) isAbsent() {
	h.t.Helper()
	h.is(installer.NotInstalled)
	for _, key := range []string{serviceKey, eventsKey} {
		cell.Expect(h.t, h.system("reg", "query", key).Code != 0, "%s is left", key)
	}
}

func (h host) portIsFree() {
	h.t.Helper()
	stream, err := net.Listen("tcp", h.address)
	cell.OK(h.t, err)
	defer stream.Close()
	packets, err := net.ListenPacket("udp", h.address)
	cell.OK(h.t, err)
	packets.Close()
}

// filesAreFree opens each file as Windows allows only while no other process has it.
func (h host) filesAreFree() {
	h.t.Helper()
	for _, path := range []string{programFile, dataDir + `\lock`, dataDir + `\member\raft\log\journal`, dataDir + `\member\raft\log\raft.db`} {
		_, err := os.Stat(onLinux(path))
		cell.OK(h.t, err)
		built(h.t, "tree.exe").exits(0, "", "probe", path)
	}
}

// logged waits for an error in the event log, which Wine prints.
func (h host) logged(text string) {
	h.t.Helper()
	cell.Eventually(h.t, "an event that says "+text, func() bool {
		log, _ := os.ReadFile(filepath.Join(prefix, "log"))
		return regexp.MustCompile(`err:eventlog:.*` + regexp.QuoteMeta(text)).Match(log)
	})
}

func TestWithoutAServiceProgramsFindDev(t *testing.T) {
	h := newHost(t)
	h.start("dev", "--data", onWindows(t.TempDir()))
	h.exits(0, "", "put", "--timeout", "1m", "/file", "contents")
	h.exits(0, "contents", "cat", "/file")
}

func TestServiceLifeCycle(t *testing.T) {
	h := newHost(t)
	h.isAbsent()
	h.exits(0, "the service runs", h.install("--init")...)
	first := h.is(installer.Running)
	cell.Expect(t, first.Service == installer.Service{Executable: programFile, DataDir: dataDir}, "the service is %+v", first)
	registered := h.system("reg", "query", serviceKey).Stdout
	cell.Expect(t, strings.Contains(registered, `NT SERVICE\chubby`), "the service has no account of its own: %s", registered)
	h.exits(0, "", "put", "/kept", "before")

	h.exits(0, "nothing was changed", h.install("--init")...)
	cell.Expect(t, h.is(installer.Running) == first && h.system("reg", "query", serviceKey).Stdout == registered, "a rerun changed the service")

	for range 2 {
		h.exits(0, "", "service", "stop")
		h.portIsFree()
	}
	h.filesAreFree()
	h.is(installer.Stopped)
	h.exits(0, "", "service", "start")
	h.exits(0, "before", "cat", "/kept")

	holder := built(t, "client.exe").start("-", "-", "/primary")
	holder.await("holding")
	for i := range 20 {
		h.exits(0, "", "service", "restart")
		h.exits(0, "", "put", "/kept", fmt.Sprint("after ", i))
	}
	h.exits(1, "", "lock", "-n", "/primary", "-c", "exit 0")
	holder.finish(0)

	h.exits(0, "its data is kept", "service", "uninstall")
	h.portIsFree()
	h.isAbsent()
	h.exits(0, "the service runs", "service", "install", "--data", dataDir)
	h.exits(0, "after 19", "cat", "/kept")
}

func TestAFailedInstallLeavesNothing(t *testing.T) {
	h := newHost(t)
	fails := func(code int, text string) {
		t.Helper()
		h.exits(code, text, h.install("--init")...)
		h.isAbsent()
		_, err := os.Stat(onLinux(dataParent))
		cell.Expect(t, os.IsNotExist(err), "%s is left: %v", dataParent, err)
	}
	taken, err := net.Listen("tcp", h.address)
	cell.OK(t, err)
	fails(1, h.address)
	taken.Close()

	// With its pipe taken, the service fails at the last step.
	const otherDir = `C:\elsewhere`
	t.Cleanup(func() { os.RemoveAll(onLinux(otherDir)) })
	h.exits(0, "", "init", "--data", otherDir, "--listen", freeAddress(), "--socket", "pipe:chubby")
	other := h.start("serve", "--data", otherDir)
	other.await("msg=serving")
	fails(1, "the service did not start")
	h.logged("another daemon is serving it")
	h.portIsFree()
}

func TestBadSettingsAreExplained(t *testing.T) {
	h := newHost(t)
	h.exits(0, "", h.install("--init")...)
	before, path := h.is(installer.Running), onLinux(dataDir+`\`+datadir.SettingsFile)
	good, err := os.ReadFile(path)
	cell.OK(t, err)
	cell.OK(t, os.WriteFile(path, append([]byte("lisen = 1\r\n"), good...), 0o600))
	h.exits(64, "lisen", "service", "restart")
	cell.Expect(t, h.is(installer.Running) == before, "a slip in the settings took the service down")

	h.exits(0, "", "service", "stop")
	h.exits(64, "lisen", "service", "start")
	h.system("net", "start", "chubby") // as at boot, with no check beforehand
	cell.Eventually(t, "the failure", func() bool { return strings.Contains(h.run("service", "status").Stderr, "event log") })
	h.is(installer.Failing)
	h.logged("chubby.toml, line 1: there is no setting")
	h.exits(0, "", "service", "stop")

	notepad := "\ufeff" + strings.ReplaceAll(string(good), "\n", "\r\n")
	cell.OK(t, os.WriteFile(path, []byte(notepad), 0o600))
	h.exits(0, "", "service", "start")
	h.exits(0, "", "status")
}

func TestTheServiceRunsWithoutAQuorum(t *testing.T) {
	h, c := newHost(t), cell.Start(t, cell.Options{Replicas: 2})
	install := h.install("--join", c.Invite("replica"))
	h.exits(0, "the service runs", install...)
	h.exits(0, "nothing was changed", install...)
	awaitVoters(t, c.Member("r1"), 3)
	h.exits(0, "", "put", "/kept", "before")
	for _, m := range c.Members {
		m.Kill()
	}
	h.exits(0, "", "service", "restart")
	h.is(installer.Running)
	h.exits(69, "quorum", "status")
	c.Member("r1").Start()
	h.exits(0, "before", "cat", "--timeout", "1m", "/kept")
}
