//go:build programs

package gateways

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
	"chubby/tests/conformance/checkout"
)

// sample returns the manual's block in a language.
func sample(t *testing.T, language string) string {
	_, rest, found := strings.Cut(string(got(os.ReadFile("../../docs/http.md"))(t)), "```"+language+"\n")
	cell.Expect(t, found, "the manual has no %s sample", language)
	code, _, _ := strings.Cut(rest, "```")
	return code
}

// desk is a folder in which programs run against a cell.
type desk struct {
	t     *testing.T
	tool  *cell.Tool
	dir   string
	admin *client.Session
}

func newDesk(t *testing.T) desk {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	return desk{t, c.Tool, c.TempDir(), c.Connect(client.Options{})}
}

func (d desk) launch(name string, args ...string) *cell.Process {
	cmd := exec.Command(name, args...)
	cmd.Dir = d.dir
	return checkout.Launch(d.t, d.tool, cmd)
}

func (d desk) awaitOutput(p *cell.Process, text string) {
	d.t.Helper()
	cell.Eventually(d.t, text, func() bool { return !p.Running() || strings.Contains(p.Stdout(), text) })
	cell.Expect(d.t, strings.Contains(p.Stdout(), text), "it ended without %q: %s%s", text, p.Stdout(), p.Stderr())
}

// python waits for the lock, and then holds it until it is interrupted.
func (d desk) python() *cell.Process {
	return d.launch("python3", "-c", `
import chubby, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
with chubby.connect() as s, s.lock("/db/primary"):
    print("holding after round", s.read("/db/round").decode(), flush=True)
    signal.sigwait([signal.SIGINT])`)
}

func (d desk) serve() *gateway {
	return startHTTP(d.t, d.tool, "--listen", "unix:"+filepath.Join(d.dir, "chubby.sock"))
}

// contend starts a Python program that holds the lock.
func (d desk) contend() *cell.Process {
	cell.Write(d.t, d.admin, "/db/round", "0")
	cell.Write(d.t, d.admin, "/app/config", "workers = 4")
	holder := d.python()
	d.awaitOutput(holder, "holding")
	return holder
}

func TestCallerRunsTheManualsFirstSample(t *testing.T) {
	d := newDesk(t)
	result := d.launch("sh", "-e", "-c", sample(t, "sh")).Wait()
	cell.Expect(t, result.Code == 0 && strings.Contains(result.Stdout, `workers = 4[{"path":"/queue/job-0`), "%+v", result)
}

func TestCallerCurlTakesALockAndFollowsAFile(t *testing.T) {
	d := newDesk(t)
	d.serve()
	holder := d.contend()
	follower := d.launch("curl", "-sSN", "--unix-socket", "chubby.sock", "http://localhost/v1/watch/app/config?follow")
	d.awaitOutput(follower, "workers = 4")
	cell.Write(t, d.admin, "/app/config", "workers = 8")
	d.awaitOutput(follower, "workers = 8")

	curl := d.launch("curl", "-sSN", "--unix-socket", "chubby.sock", "http://localhost/v1/locks/db/primary", "-d", "10.0.0.7:5432")
	awaitWaiters(t, d.admin, "/db/primary", 1)
	cell.Expect(t, curl.Stdout() == "", "curl was sent %q while Python held the lock", curl.Stdout())
	holder.Signal(os.Interrupt)
	d.awaitOutput(curl, "event: granted")
	next := d.python()
	awaitWaiters(t, d.admin, "/db/primary", 1)
	curl.Kill()
	d.awaitOutput(next, "holding")
}

func TestCallerNodeRunsTheManualsProgram(t *testing.T) {
	d := newDesk(t)
	g, holder := d.serve(), d.contend()
	cell.OK(t, os.WriteFile(filepath.Join(d.dir, "primary.mjs"), []byte(sample(t, "js")), 0o600))
	node := d.launch("node", "primary.mjs")
	d.awaitOutput(node, "config: workers = 4")
	awaitWaiters(t, d.admin, "/db/primary", 1)
	g.Signal(os.Interrupt) // the wait gets 503, and the watch its end
	g.Wait()
	d.serve()
	cell.Write(t, d.admin, "/app/config", "workers = 8")
	d.awaitOutput(node, "config: workers = 8")
	awaitWaiters(t, d.admin, "/db/primary", 1)
	next := d.python()
	awaitWaiters(t, d.admin, "/db/primary", 2)
	cell.Reads(t, d.admin, "/db/round", "0")
	holder.Signal(os.Interrupt)
	d.awaitOutput(next, "holding after round 10")
	result := node.Wait()
	cell.Expect(t, result.Code == 0, "%+v", result)
}
