//go:build wine

package windows

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

// withHooks returns the command, whose lines know a folder as %D%, and what reads a file there.
func withHooks(t *testing.T) (chubby program, s *client.Session, dir string, read func(string) string) {
	t.Parallel()
	c, dir := cell.Start(t, cell.Options{Replicas: 1}), t.TempDir()
	chubby = built(t, "chubby.exe").with("CHUBBY_CREDENTIALS="+onWindows(c.Credentials), "D="+onWindows(dir))
	return chubby, c.Connect(client.Options{}), dir, func(name string) string {
		text, _ := os.ReadFile(filepath.Join(dir, name))
		return strings.TrimSpace(string(text))
	}
}

func TestElectDeposesWhenEitherProcessIsKilled(t *testing.T) {
	chubby, s, _, read := withHooks(t)
	for _, victim := range []string{"watchdog", "holder"} {
		elect := chubby.start("elect", "/l", "--on-elected", `echo leader> %D%\role`, "--on-deposed", `echo follower> %D%\role`)
		elect.await("the leader of /l")
		cell.Expect(t, read("role") == "leader", "the role is %q", read("role"))
		if victim == "watchdog" {
			elect.Signal(os.Kill)
		} else {
			holders, err := s.Holders(cell.Context(t), "/l")
			cell.OK(t, err)
			built(t, "").MustRun("taskkill", "/f", "/pid", strconv.Itoa(holders[0].PID))
			elect.finish(75)
		}
		hold := cell.Lock(t, s, "/l", client.LockOptions{})
		cell.Expect(t, read("role") == "follower", "after the %s was killed, the role is %q", victim, read("role"))
		cell.OK(t, hold.Release(cell.Context(t)))
	}
}

func TestSyncImportAndRegister(t *testing.T) {
	chubby, s, dir, read := withHooks(t)
	out := onWindows(filepath.Join(dir, "out"))
	cell.Write(t, s, "/app/sub/a", "1")
	chubby.exits(0, "", "sync", "--once", "/app", out, "--exec", `type "%CHUBBY_DIR%\sub\a"> %D%\seen`)
	cell.Expect(t, read("seen") == "1" && read("out/sub/a") == "1", "--exec saw %q, and the folder has %q", read("seen"), read("out/sub/a"))
	chubby.exits(0, "create", "import", out, "/copy")
	cell.Reads(t, s, "/copy/sub/a", "1")
	for _, name := range []string{"NUL", "a:b", `..\b`, "b.", "SUB/b"} {
		cell.Write(t, s, "/copy/"+name, "")
		chubby.exits(64, "cannot write", "sync", "--once", "/copy", out)
		top, _, _ := strings.Cut(name, "/")
		cell.OK(t, s.Delete(cell.Context(t), "/copy/"+top, client.DeleteOptions{Recursive: true}))
	}
	chubby.exits(1, "took more than", "sync", "--once", "/app", out, "--hook-timeout", "1s", "--check", "ping -n 100 127.0.0.1")
	chubby.exits(0, `"/app/sub/a":"1"`, "watch", "-r", "-n", "1", "/app", "--exec", `set /p STATE=& set STATE`)
	chubby.exits(0, "", "register", "/web/a", "here", "--check", "exit 0", "--", onWindows(chubby.path), "wait", "/web/a")
	chubby.exits(1, "does not exist", "cat", "/web/a")
}
