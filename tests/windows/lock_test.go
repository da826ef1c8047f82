//go:build wine

package windows

import (
	"path/filepath"
	"strings"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

// job is `chubby lock /job` running tree.exe.
type job struct {
	running
	leafLives func() bool
}

func startJob(t *testing.T, chubby program, flags ...string) job {
	t.Helper()
	tree, file := built(t, "tree.exe"), onWindows(filepath.Join(t.TempDir(), "leaf"))
	j := job{
		running:   chubby.start(append(append([]string{"lock"}, flags...), "/job", "--", onWindows(tree.path), "root", file)...),
		leafLives: func() bool { return tree.run("probe", file).Code != 0 },
	}
	j.await("started")
	cell.Expect(t, j.leafLives(), "the command's descendant is not running")
	return j
}

func TestLockCommand(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	chubby := built(t, "chubby.exe").with("CHUBBY_CREDENTIALS=" + onWindows(c.Credentials))
	s := c.Connect(client.Options{})

	token := chubby.exits(3, "", "lock", "/job", "-c", `echo %CHUBBY_TOKEN% "a b"& exit 3`)
	cell.Expect(t, strings.TrimLeft(token, "0123456789") == " \"a b\"\r\n" && token[0] != ' ', "the shell printed %q", token)
	chubby.exits(127, "cannot run", "lock", "/job", "--", "no-such-program")

	j := startJob(t, chubby)
	chubby.exits(1, "", "lock", "-n", "/job", "-c", "exit 0")
	j.finish(7)
	cell.Expect(t, !j.leafLives(), "a descendant outlived the command")

	j = startJob(t, chubby)
	_, err := s.ForceRelease(cell.Context(t), "/job")
	cell.OK(t, err)
	result := j.Wait()
	cell.Expect(t, result.Code == 75 && !j.leafLives(), "a descendant outlived the lock, or the result is wrong: %+v", result)

	j = startJob(t, chubby, "--lease", "6s")
	j.Kill()
	hold := cell.Lock(t, s, "/job", client.LockOptions{})
	cell.Expect(t, !j.leafLives(), "a descendant outlived `chubby lock`")
	cell.OK(t, hold.Release(cell.Context(t)))

	j = startJob(t, chubby, "--lease", "6s")
	c.Master().Pause()
	result = j.Wait()
	cell.Expect(t, result.Code == 75 && !j.leafLives(), "a descendant outlived the lease, or the result is wrong: %+v", result)
}
