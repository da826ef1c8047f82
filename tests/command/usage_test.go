package command

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chubby/tests/cell"
)

// toolWithoutCell names a socket that nothing listens on.
func toolWithoutCell(t *testing.T) *cell.Tool {
	t.Parallel()
	return toolAlone(t)
}

// toolAlone is toolWithoutCell for a test that is parallel already.
func toolAlone(t *testing.T) *cell.Tool {
	tool := cell.NewTool(t)
	return tool.With("CHUBBY_CELL=unix:" + filepath.Join(tool.TempDir(), "none.sock"))
}

func TestBadUsageIsRefusedWithoutACell(t *testing.T) {
	tool := toolWithoutCell(t)
	for line, message := range map[string]string{
		"lokc":                             "chubby lock",
		"--bogus":                          "unknown flag",
		"invite":                           "replica",
		"invite voter":                     "unknown command",
		"invite agent --ttl 0":             "--ttl",
		"invite revoke ":                   "empty",
		"sessions expire abc":              "session's ID",
		"sessions kill":                    "unknown command",
		"credentials issue web":            "output",
		"credentials revoke --id a --id b": "only once",
		"credentials revoke --issued-by a --issued-by b": "only once",
		"put --if-generation 1 --if-generation 2 /a v":   "only once",
		"history --session 1 --session 2":                "only once",
		"serve --seeds a --seeds b":                      "only once",
		"check --path /a --path /b x":                    "only once",
		"completion tcsh":                                "tcsh",
		"cat":                                            "usage: chubby cat PATH",
		"cat relative":                                   "slash",
		"cat --cell= /a":                                 "--cell",
		"cat --timeout soon /a":                          "500ms",
		"put /a/../b v":                                  "..",
		"put --sequencer= /a v":                          "not a sequencer",
		"put --if-generation= /a v":                      "generation",
		"put /n -1":                                      "-- before it",
		"put /n -----BEGIN":                              "-- before it",
		"cat --cell unix:/s,db1 /a":                      "part of a list",
		"lock --limit 2 -e /a true":                      "-x",
		"rm --sequencer= /a":                             "not a sequencer",
		"check ":                                         "not a sequencer",
		"unlock /a":                                      "--force",
		"lock":                                           "give a path",
		"lock /a":                                        "give a path",
		"lock /a -c true true":                           "either",
		"lock /a --bogus true":                           "unknown flag",
		"lock a true":                                    "slash",
		"lock -w -1 /a true":                             "duration",
		"lock -w NaN /a true":                            "duration",
		"lock -E 256 /a true":                            "-E",
		"lock --lease 500ms /a true":                     "--lease",
		"lock --lease 0 /a true":                         "--lease",
		"lock --lock-delay 2m /a true":                   "--lock-delay",
		"lock --limit 0 /a true":                         "--limit",
		"lock --limit 2 -x /a true":                      "-x",
		"lock --once= /a true":                           "--once",
		"lock --once two\nlines /a true":                 "--once",
		"lock --once today --shared /a true":             "exclusive",
		"lock --once today --limit 2 /a true":            "exclusive",
		"elect /a --on-elected true":                     "--on-deposed",
		"elect /a --on-elected true --on-deposed=":       "--on-deposed",
		"register /a ./server --port":                    "unknown flag",
		"register /a v ./server":                         "after --",
		"register /a --check=":                           "--check",
		"register /a --every 0":                          "--every",
		"sync /a ":                                       "empty",
		"import  /a":                                     "empty",
		"import . a":                                     "slash",
		"import --if-revision= . /a":                     "revision",
		"export --json /a -":                             "--json",
		"wait --gone --children 1 /a":                    "not both",
		"holders --follow --waiters /a":                  "--waiters",
	} {
		if r := tool.Run(strings.Split(line, " ")...); r.Code != 64 || r.Stdout != "" || !strings.Contains(r.Stderr, message) {
			t.Errorf("chubby %s: got %+v; want exit code 64 and %q", line, r, message)
		}
	}
}

func TestUnreachableCell(t *testing.T) {
	tool := toolWithoutCell(t)
	for _, line := range []string{"cat /a", "status", "status --wait", "lock -n -E 0 /a echo ran"} {
		r := tool.Run(append([]string{"--timeout", "0.1"}, strings.Fields(line)...)...)
		expect(t, r, 69, "none.sock")
		same(t, r.Stdout, "")
	}
}

// endless counts what is read from it.
type endless struct{ bytes int }

func (e *endless) Read(p []byte) (int, error) {
	e.bytes += len(p)
	return len(p), nil
}

func TestOversizedInputIsNotReadToItsEnd(t *testing.T) {
	cmd, input := toolWithoutCell(t).Command("put", "/big"), new(endless)
	cmd.Stdin = input
	expect(t, cell.Launch(t, cmd).Wait(), 64, "1048576 bytes")
	if input.bytes > 4<<20 {
		t.Errorf("it read %d bytes", input.bytes)
	}
}

func TestEveryCommandHasAManPageWithExamples(t *testing.T) {
	tool := toolWithoutCell(t)
	dir := filepath.Join(tool.TempDir(), "man1")
	tool.MustRun("man", dir)
	for _, name := range strings.Fields("lock holders locks check unlock put cat stat ls mkdir rm watch register elect sync export import diff edit wait acl status sessions members invite credentials credentials-issue backup completion version") {
		page, err := os.ReadFile(filepath.Join(dir, "chubby-"+name+".1"))
		must(t, err)
		contains(t, string(page), ".SH EXAMPLE")
	}
	contains(t, tool.MustRun("lock", "--help"), "Examples:", "--once KEY")
	contains(t, tool.MustRun("verify", "--help"), "cell version 2", "exits 64")
	contains(t, tool.MustRun("credentials", "issue", "--help"), "cell version 2")
	contains(t, tool.MustRun("members", "remove", "--help"), "raises the cell's version")
	contains(t, tool.MustRun("lock", "/a", "--help"), "Examples:")
	contains(t, tool.MustRun("completion", "bash"), "__complete")
	same(t, tool.MustRun("version"), tool.MustRun("--version"))
}
