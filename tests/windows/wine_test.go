//go:build wine

// Package windows tests the Windows build under Wine. Run it with `make test-windows`.
package windows

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"chubby/tests/cell"
)

var (
	prefix   = os.Getenv("CHUBBY_TEST_PREFIX")
	programs = os.Getenv("CHUBBY_WINE_PROGRAMS")
)

func TestMain(m *testing.M) {
	if prefix == "" || prefix != os.Getenv("WINEPREFIX") || programs == "" {
		fmt.Fprintln(os.Stderr, "these tests install a service, and need the Wine prefix that `make test-windows` gives them")
		os.Exit(1)
	}
	cell.Main(m)
}

// program is a Windows program, as the harness runs it.
type program struct {
	*cell.Tool
	t    *testing.T
	path string
}

// built returns one of the programs that the Makefile builds.
func built(t *testing.T, name string) program {
	tool := cell.NewTool(t).With("TMPDIR=" + os.Getenv("TMPDIR")) // where Wine finds its server
	tool.Binary = "wine"
	return program{tool, t, filepath.Join(programs, name)}
}

func (p program) with(env ...string) program {
	p.Tool = p.With(env...)
	return p
}

func (p program) run(args ...string) cell.Result {
	p.t.Helper()
	return p.Run(append([]string{p.path}, args...)...)
}

// exits fails the test unless the program ends with the code, having said the text on either output.
func (p program) exits(code int, text string, args ...string) string {
	p.t.Helper()
	result := p.run(args...)
	if result.Code != code || !strings.Contains(result.Stdout+result.Stderr, text) {
		p.t.Fatalf("%q gave %+v; want status %d and %q", args, result, code, text)
	}
	return result.Stdout
}

// running is a program whose input stays open until the test closes it.
type running struct {
	*cell.Process
	t     *testing.T
	input io.Closer
}

func (p program) start(args ...string) running {
	p.t.Helper()
	cmd := p.Command(append([]string{p.path}, args...)...)
	input, err := cmd.StdinPipe()
	cell.OK(p.t, err)
	return running{cell.Launch(p.t, cmd), p.t, input}
}

// await waits for a text on either output.
func (r running) await(text string) {
	r.t.Helper()
	cell.Eventually(r.t, fmt.Sprintf("a program to say %q", text), func() bool {
		ended := !r.Running()
		said := strings.Contains(r.Stdout()+r.Stderr(), text)
		cell.Expect(r.t, said || !ended, "the program ended without saying %q: %s%s", text, r.Stdout(), r.Stderr())
		return said
	})
}

// finish ends the program's input, and expects the exit code.
func (r running) finish(code int) {
	r.t.Helper()
	cell.OK(r.t, r.input.Close())
	result := r.Wait()
	cell.Expect(r.t, result.Code == code, "the program gave %+v; want status %d", result, code)
}

// onLinux and onWindows translate the name of a file.
func onLinux(path string) string {
	return filepath.Join(prefix, "drive_c", strings.ReplaceAll(strings.TrimPrefix(path, "C:"), `\`, "/"))
}

func onWindows(path string) string { return "Z:" + strings.ReplaceAll(path, "/", `\`) }

var portsUsed atomic.Int32

// freeAddress is for Windows members. At any loopback address but 127.0.0.1, Wine needs a UDP port to be
// free on all of them. These ports lie between those of cell.FreeAddress and those that Linux hands out.
func freeAddress() string {
	const firstPort, blocks, portsInBlock = 30000, 135, 20
	return fmt.Sprint("127.0.0.1:", firstPort+os.Getpid()%blocks*portsInBlock+int(portsUsed.Add(1))%portsInBlock)
}

// member is a Windows member that runs in the foreground.
type member struct {
	program // the command, through the member's pipe
	daemon  running

	name, dir, address, pipe string
}

// join adds a Windows "replica" or "agent" to a cell, and starts it.
func join(t *testing.T, c *cell.Cell, role string) *member {
	t.Helper()
	m := &member{name: "windows", dir: `C:\` + t.Name() + ` data`, address: freeAddress(), pipe: "pipe:" + t.Name()}
	m.program = built(t, "chubby.exe").with("CHUBBY_CELL=" + m.pipe)
	m.exits(0, "", "join", c.Invite(role), "--data", m.dir, "--name", m.name, "--listen", m.address, "--socket", m.pipe)
	t.Cleanup(func() { os.RemoveAll(onLinux(m.dir)) })
	m.serve()
	return m
}

func (m *member) serve() {
	m.t.Helper()
	m.daemon = m.start("serve", "--data", m.dir)
	m.daemon.await("msg=serving")
}
