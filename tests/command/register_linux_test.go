package command

import (
	"syscall"
	"testing"

	"chubby/tests/cell"
)

// server notes its signals, and at TERM whether it is still listed.
const server = `trap 'echo HUP > $D/signal' HUP; trap '"$0" cat /web/a > $D/listed 2>&1; exit 7' TERM
echo $$ > $D/pid; for i in $(seq 1200); do sleep 0.1; done`

func (s *shell) awaitListed(want bool) {
	s.t.Helper()
	cell.Eventually(s.t, "the listing to change", func() bool { return s.exists("/web/a") == want })
}

func TestRegisterListsAServerWhileItIsFit(t *testing.T) {
	s := newShell(t)
	d, tool := s.withDesk()
	p := tool.Spawn("register", "/web/a", "10.0.0.7:80", "--every", "50ms", "--check-timeout", "1s",
		"--check", "test -s $D/pid && test ! -e $D/sick && { test ! -e $D/hung || sleep 100; }", "--", "sh", "-c", server, s.Binary)
	s.awaitListed(true)
	cell.Reads(t, s.session, "/web/a", "10.0.0.7:80")
	for _, trouble := range []string{"sick", "hung"} {
		d.write(trouble, "")
		s.awaitListed(false)
		d.remove(trouble)
		s.awaitListed(true)
	}
	s.MustRun("rm", "-f", "/web/a")
	s.awaitListed(true)
	p.Signal(syscall.SIGHUP)
	d.await("signal", "HUP\n")
	s.awaitListed(true)
	p.Signal(syscall.SIGTERM)
	same(t, p.Wait().Code, 7)
	contains(t, d.read("listed"), "does not exist")
}

func TestRegisterNeverEndsAServerBecauseOfTheCell(t *testing.T) {
	s := newShell(t)
	d, tool := s.withDesk()
	s.Stop()
	p := tool.Spawn("register", "--json", "--every", "50ms", "--lease", "1s", "/web/a", "--", "sh", "-c", server, s.Binary)
	awaitText(t, p.Stdout, `"kind":"error"`)
	cell.Eventually(t, "the server", func() bool { return d.read("pid") != "" })
	s.Start()
	s.awaitListed(true)
	first, err := s.session.Stat(cell.Context(t), "/web/a")
	must(t, err)
	s.expireOthers()
	cell.Eventually(t, "a new listing", func() bool {
		stat, err := s.session.Stat(cell.Context(t), "/web/a")
		return err == nil && stat.Instance != first.Instance
	})
	pid := parse[int](t, d.read("pid"))
	cell.Expect(t, alive(pid), "the server was ended")
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	same(t, p.Wait().Code, 137)
	s.awaitListed(false)
}

func TestRegisterThatIsKilledLeavesNothing(t *testing.T) {
	s := newShell(t)
	d, tool := s.withDesk()
	p := tool.Spawn("register", "--lease", "60s", "/web/a", "--check", "test -s $D/pid", "--", "sh", "-c", server, "true")
	s.awaitListed(true)
	p.Kill()
	s.awaitListed(false)
	cell.Eventually(t, "the server to stop", func() bool { return !alive(parse[int](t, d.read("pid"))) })
}

func TestTwoRegistersOfOneNameTellOfEachOther(t *testing.T) {
	s := newShell(t)
	first := s.as("one").Spawn("register", "--every", "50ms", "/web/a", "1")
	awaitText(t, first.Stderr, "is listed")
	second := s.as("two").Spawn("register", "/web/a", "2")
	awaitText(t, second.Stderr, "of one; if that server still runs")
	awaitText(t, first.Stderr, "of two; this server is listed again")
	second.Signal(syscall.SIGTERM)
	same(t, second.Wait().Code, 0)
	s.Stop()
	awaitText(t, first.Stderr, "out of reach")
}

func TestRegisterWithoutACommand(t *testing.T) {
	s := newShell(t)
	p := s.Spawn("register", "/web/a")
	s.awaitListed(true)
	p.Signal(syscall.SIGTERM)
	same(t, p.Wait().Code, 0)
	same(t, s.exists("/web/a"), false)

	expect(t, s.Run("register", "/web/a", ""), 64, "the value is empty")
	s.commit("/web/a", "kept")
	expect(t, s.Run("register", "/web/a", "x"), 1, "not an ephemeral file")
	cell.Reads(t, s.session, "/web/a", "kept")
	expect(t, s.Run("register", "/web/b", "--", "no-such-program"), 127, "cannot run")
}
