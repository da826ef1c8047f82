package command

import (
	"regexp"
	"strings"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

// example returns a line of a command's help that has the given text, up to any pipe, for script.
func (s *shell) example(command, text string) string {
	s.t.Helper()
	line := regexp.MustCompile(`(?m)^  chubby (` + command + ` .*` + regexp.QuoteMeta(text) + `.*)$`).FindStringSubmatch(s.MustRun(command, "--help"))
	cell.Expect(s.t, line != nil, "no example of %s has %q", command, text)
	before, _, _ := strings.Cut(line[1], "|")
	return `"$0" ` + before
}

func TestTheExampleOfHoldersNamesNoDeposedPrimary(t *testing.T) {
	s := newShell(t)
	primary := s.job("--lease", "60", "--note", "old", "/db/primary", "sh", "-c", `trap '' TERM; echo ready; exec sleep 60`)
	awaitText(t, primary.Stdout, "ready")
	line := s.example("holders", "note")
	same(t, parse[[]object](t, s.script(line).Wait().Stdout)[0]["note"], any("old"))

	holder := s.holders("/db/primary")[0].PID
	s.stop(holder) // so that it cannot let go
	s.MustRun("unlock", "--force", "/db/primary")
	same(t, s.script(line).Wait().Stdout, "[]\n")
	contains(t, s.MustRun("holders", "/db/primary"), "forced")
}

func TestTheExampleOfCheckAcceptsOnlyItsOwnLock(t *testing.T) {
	s := newShell(t)
	line, _, _ := strings.Cut(s.example("check", "CHUBBY_SEQUENCER"), "&&")
	check := func(hold *client.Hold) int {
		code := s.script("CHUBBY_SEQUENCER='" + hold.Sequencer() + "'; " + line).Wait().Code
		must(t, hold.Release(cell.Context(t)))
		return code
	}
	same(t, check(s.hold("/site/publish", client.LockOptions{})), 0)
	same(t, check(s.hold("/site/publish", client.LockOptions{Shared: true})), 1)
	same(t, check(s.hold("/another", client.LockOptions{})), 1)
}
