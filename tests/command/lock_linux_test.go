package command

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

// script runs a line of sh in which $0 is chubby.
func (s *shell) script(line string) *cell.Process {
	cmd := exec.Command("sh", "-c", line, s.Binary)
	cmd.Env, cmd.Dir, cmd.SysProcAttr = s.Command().Env, s.TempDir(), &syscall.SysProcAttr{Setsid: true}
	return cell.Launch(s.t, cmd)
}

// job starts `chubby lock` as cron would: in a process group of its own, with no terminal.
func (s *shell) job(args ...string) *cell.Process {
	cmd := s.Command(append([]string{"lock"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cell.Launch(s.t, cmd)
}

func TestLockPassesThrough(t *testing.T) {
	s := newShell(t)
	same(t, s.RunWithInput("in", "lock", "/l", "sh", "-c", "cat; echo err >&2; exit 7"), cell.Result{Code: 7, Stdout: "in", Stderr: "err\n"})
	same(t, s.MustRun("lock", "/l", "printf", "%s,", "-n", "--", "a b", ""), "-n,--,a b,,")
	same(t, s.MustRun("lock", "/l", "-n", "--", "echo", "a", "--help"), "a --help\n")
	same(t, s.With("SHELL=").MustRun("lock", "/l", "-c", "echo a | tr a b"), "b\n")
	expect(t, s.Run("lock", "/l", "sh", "-c", "kill -9 $$"), 137, "")

	file := filepath.Join(s.TempDir(), "script")
	expect(t, s.Run("lock", "/l", file), 127, "cannot run")
	expect(t, s.Run("lock", "/l", "no-such-command"), 127, "no-such-command")
	must(t, os.WriteFile(file, []byte(`echo "no shebang $1"`), 0o644))
	expect(t, s.Run("lock", "/l", file), 126, "permission denied")
	must(t, os.Chmod(file, 0o755))
	same(t, s.MustRun("lock", "/l", file, "needed"), "no shebang needed\n")
	for script, why := range map[string]string{"#!/bin/sh\r\ntrue\r\n": "CRLF", "#!/no/shell\n": `"#!/no/shell"`} {
		must(t, os.WriteFile(file, []byte(script), 0o755))
		expect(t, s.Run("lock", "/l", file), 127, why)
		expect(t, s.Run("register", "/r", "--", file), 127, why)
	}

	same(t, s.script(`"$0" lock /l sh -c 'echo three >&3; echo four >&4' 3>&1 4>&1`).Wait().Stdout, "three\nfour\n")
	same(t, s.MustRun("lock", "/l", "ls", "/proc/self/fd"), s.script("ls /proc/self/fd").Wait().Stdout)
	same(t, s.script(`trap '' HUP; "$0" lock /l sh -c 'kill -HUP $$; echo ignored'`).Wait().Stdout, "ignored\n")
	same(t, s.otherSessions(), 0)

	// This comes last. A server that exits at once cuts short the connect, whose empty session then lasts out its lease.
	must(t, os.WriteFile(file, []byte(`echo "no shebang $1"`), 0o755))
	same(t, s.MustRun("register", "/r", "--", file, "needed"), "no shebang needed\n")
}

func TestLockGivesItsCommandTheHold(t *testing.T) {
	s := newShell(t)
	line := `echo "$CHUBBY_TOKEN"; "$0" check -x --path /l "$CHUBBY_SEQUENCER"; "$0" lock /inner printenv CHUBBY_TOKEN`
	tokens := strings.Fields(cell.NewTool(t).MustRun("--cell", s.Socket, "lock", "/l", "sh", "-c", line, s.Binary))
	if len(tokens) != 3 || tokens[0] != tokens[1] || tokens[2] == tokens[0] {
		t.Fatalf("got the tokens %q", tokens)
	}
}

func TestLockGivesItsCommandTheCellFromAnyFolder(t *testing.T) {
	s := newShell(t)
	tool := cell.NewTool(t)
	folder := tool.TempDir()
	must(t, os.Symlink(s.cell.Credentials, filepath.Join(folder, "pem")))
	must(t, os.Symlink(strings.TrimPrefix(s.Socket, "unix:"), filepath.Join(folder, "sock")))
	for _, start := range []string{
		`"$0" --cell unix:sock`, `"$0" --credentials pem`, `CHUBBY_CELL=unix:sock "$0"`, `CHUBBY_CREDENTIALS=pem "$0"`,
		`CHUBBY_CELL=unix:none "$0" --credentials pem`,
	} {
		cmd := exec.Command("sh", "-c", start+` lock /l sh -c 'cd / && "$0" check "$CHUBBY_SEQUENCER"' "$0"`, s.Binary)
		cmd.Dir, cmd.Env = folder, tool.Command().Env
		if result := cell.Launch(t, cmd).Wait(); result.Code != 0 {
			t.Errorf("%s gives %+v", start, result)
		}
	}
}

func TestLockWhenBusy(t *testing.T) {
	s := newShell(t)
	s.hold("/x", client.LockOptions{Note: []byte("backup")})
	s.hold("/s", client.LockOptions{Shared: true})
	s.hold("/two", client.LockOptions{Limit: 2})
	s.hold("/one", client.LockOptions{Limit: 1})
	for flags, code := range map[string]int{
		"-n /x": 1, "-w 0 /x": 1, "-w 0.05 /x": 1, "-nE 9 /x": 9, "-w 50ms -E 9 /x": 9, "-sn /x": 1,
		"-n /s": 1, "-sn /s": 0, "-s -x -n /s": 1, "-x -s -n /s": 0,
		"-n --limit 2 /two": 0, "-n --limit 1 /one": 1, "-w 0.000001 /free": 0,
		"--nb /x": 1, "/x --nonblocking": 1, "-s -en /s": 1, "-e -s -n /s": 0, "-o /free": 0, "--close /free": 0,
	} {
		want := cell.Result{Code: code}
		if code == 0 {
			want.Stdout = "ran\n"
		}
		if got := s.Run(strings.Fields("lock " + flags + " echo ran")...); got != want {
			t.Errorf("lock %s: got %+v; want %+v", flags, got, want)
		}
	}
	expect(t, s.Run("lock", "--verbose", "-n", "/x", "true"), 1, `with the note "backup"`)
	same(t, s.otherSessions(), 0)
}

func TestLockExcludes(t *testing.T) {
	s := newShell(t)
	const line = `echo 0 > n
		for i in 1 2 3 4 5 6 7 8; do "$0" lock /l sh -c 'read n < n; sleep 0.02; echo $((n+1)) > n' & done
		wait; cat n`
	same(t, s.script(line).Wait().Stdout, "8\n")
}

func TestOnce(t *testing.T) {
	s := newShell(t)
	s.MustRun("put", "/job", "the user's own")
	expect(t, s.Run("lock", "--once", "mon", "/job", "false"), 1, "")
	same(t, s.script(`for i in 1 2 3 4; do "$0" lock --once mon /job echo ran & done; wait`).Wait(), cell.Result{Stdout: "ran\n"})
	same(t, s.MustRun("lock", "--once", "tue", "/job", "echo", "ran"), "ran\n")
	same(t, s.Run("lock", "--once", "mon", "/job", "echo", "ran"), cell.Result{})
	same(t, s.MustRun("cat", "/job"), "the user's own")

	full := s.MustRun("cat", "/job.once")
	for i := range 998 {
		full += fmt.Sprintln(i)
	}
	s.MustRun("put", "/job.once", full)
	s.MustRun("lock", "--once", "wed", "/job", "true")
	same(t, s.MustRun("cat", "/job.once"), strings.Replace(full, "mon\n", "", 1)+"wed\n")

	s.MustRun("put", "/job.once", "something else")
	expect(t, s.Run("lock", "--once", "thu", "/job", "true"), 64, "/job.once")
}

func TestOnceDoesNotRecordACommandThatWasEnded(t *testing.T) {
	s := newShell(t)
	job := s.job("--once", "mon", "/job", "sh", "-c", "trap 'exit 0' TERM; echo ready; sleep 60 & wait")
	awaitText(t, job.Stdout, "ready")
	s.MustRun("unlock", "--force", "/job")
	expect(t, job.Wait(), 75, "taken away")
	same(t, s.MustRun("lock", "--once", "mon", "/job", "echo", "ran"), "ran\n")
}

func TestLockRidesOutAFailOver(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 3})
	cmd := c.Command("lock", "/l", "sh", "-c", `echo ready; read go; "$0" check "$CHUBBY_SEQUENCER"`, c.Binary)
	input, err := cmd.StdinPipe()
	must(t, err)
	job := cell.Launch(t, cmd)
	awaitText(t, job.Stdout, "ready")
	c.Master().Kill()
	expect(t, c.Run("lock", "-n", "/l", "true"), 1, "")
	must(t, input.Close())
	expect(t, job.Wait(), 0, "")
}
