package command

import (
	"strings"
	"testing"

	"chubby/tests/cell"
)

func TestWaitGoesOnThroughAnExpiryAndARestart(t *testing.T) {
	s := newShell(t)
	s.commit("/old", "", "/dir/1", "")
	waits := []*cell.Process{s.Spawn("wait", "/a/b/new"), s.Spawn("wait", "--gone", "/old"), s.Spawn("wait", "--children", "3", "/dir")}
	cell.Eventually(t, "the waits", func() bool { return s.otherSessions() == 3 })
	s.expireOthers()
	s.Restart()
	s.commit("/dir/2", "", "/a/other", "")
	for _, line := range []string{"/a/b/new -w 0", "--gone /old -w 0.2", "--children 3 /dir -w 0", "--children 0 /none -w 0"} {
		expect(t, s.Run(strings.Fields("wait "+line)...), 1, "gave up")
	}
	for _, p := range waits {
		cell.Expect(t, p.Running(), "a wait ended early: %s", p.Stderr())
	}
	s.commit("/dir/3", "", "/a/b/new", "")
	s.MustRun("rm", "/old")
	for _, p := range waits {
		expect(t, p.Wait(), 0, "")
	}
	s.MustRun("wait", "-w", "0", "--children", "2", "/dir")
	expect(t, s.Run("wait", "--children", "2", "/dir/1"), 64, "is a file")
	s.Stop()
	expect(t, s.Run("wait", "--gone", "-w", "0.1", "/old"), 69, "")
	same(t, strings.Count(s.Run("ls", "--timeout", "0.3", "/").Stderr, s.Socket), 1)
}
