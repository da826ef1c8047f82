package operations

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

// directory is the getent of a host whose own files have no users and no groups.
type directory struct {
	t   *testing.T
	dir string
}

// What getent does.
const (
	knowsAlice  = `case "$1 $2" in "passwd 0") echo "alice@example.org:*:0:0::/:" ;; "group lockers") echo "lockers:*:0:" ;; *) exit 2 ;; esac`
	knowsNobody = "exit 2"
	hangs       = `: >"$0.asked"; exec sleep 60`
)

// startWithDirectory returns a nil cell once it has run the test in a namespace.
func startWithDirectory(t *testing.T, replicas int) (*cell.Cell, directory) {
	t.Parallel()
	if os.Getenv(namespaceVariable) == "" {
		rerunInNamespace(t)
		return nil, directory{}
	}
	d := directory{t, t.TempDir()}
	replaceSystemFile(t, "/etc/passwd", "")
	replaceSystemFile(t, "/etc/group", "")
	cell.OK(t, os.WriteFile(filepath.Join(d.dir, "getent"), []byte("#!/bin/sh\n. \"$0.now\"\n"), 0o700))
	d.set(knowsAlice)
	cell.OK(t, os.Setenv("PATH", d.dir+":"+os.Getenv("PATH"))) // the process is this test's alone
	return cell.Start(t, cell.Options{Replicas: replicas}), d
}

func (d directory) set(script string) {
	path := filepath.Join(d.dir, "getent.now")
	cell.OK(d.t, errors.Join(os.WriteFile(path+".new", []byte(script), 0o600), os.Rename(path+".new", path)))
}

func (d directory) awaitHang() {
	cell.Eventually(d.t, "a look-up", func() bool { return os.Remove(filepath.Join(d.dir, "getent.asked")) == nil })
}

func TestUsersAndGroupsComeFromTheDirectory(t *testing.T) {
	c, d := startWithDirectory(t, 1)
	if c == nil {
		return
	}
	m := c.Members[0]
	m.Restart("--socket-group", "lockers")
	principal := m.Connect(long).Principal()
	cell.Expect(t, principal == "alice%example.org@r1", "the principal is %q", principal)
	info, err := os.Stat(strings.TrimPrefix(m.Socket, "unix:"))
	cell.OK(t, err)
	cell.Expect(t, info.Mode().Perm() == 0o660, "the socket's mode is %v", info.Mode())

	m.Stop()
	unknown := m.Run("serve", "--data", m.Dir, "--socket-group", "lokcers")
	cell.Expect(t, unknown.Code != 0 && strings.Contains(unknown.Stderr, `does not know "lokcers"`), "got %+v", unknown)

	d.set(hangs)
	m.Start("--socket-group", "lockers")
	cell.Write(t, c.Connect(long), "/f", "served over the network meanwhile")
	m.Restart("--socket-group", "lockers")
	d.set(knowsAlice)
	cell.Write(t, m.Connect(long), "/f", "served")
}

func TestSessionOpenedUnderANumberOutlivesLearningTheName(t *testing.T) {
	c, d := startWithDirectory(t, 3)
	if c == nil {
		return
	}
	d.set(knowsNobody) // which is all that the first release could tell
	for _, m := range c.Members {
		m.Restart()
	}
	sessions := everywhere(c, long)
	cell.Expect(t, sessions[1].Principal() == "0@r1", "the principal is %q", sessions[1].Principal())
	l := startLoad(t, sessions...)
	d.set(knowsAlice)
	for _, m := range c.Members {
		m.Restart()
		l.advances()
	}
	l.finish()
}

func TestHungDirectoryHoldsUpOnlyNewSessionsOfItsUsers(t *testing.T) {
	c, d := startWithDirectory(t, 3)
	if c == nil {
		return
	}
	m := c.Followers()[0]
	s := m.Connect(long)
	hold := cell.Lock(t, s, "/l", exclusive)
	d.set(hangs)
	var err error
	cell.Eventually(t, "the name to be asked for again", func() bool {
		var other *client.Session
		if other, err = client.Connect(cell.Context(t), client.Options{Cell: m.Socket, Getenv: cell.NoEnv, Timeout: cell.Patience}); err == nil {
			cell.Expect(t, other.Principal() == s.Principal(), "the principal is %q", other.Principal())
			other.Close()
		}
		return err != nil
	})
	cell.Expect(t, errors.Is(err, client.ErrUnavailable) && strings.Contains(err.Error(), "user directory"), "got %v", err)
	d.awaitHang()

	c.Master().Kill()
	cell.Write(t, s, "/f", "served")
	cell.Stands(t, s, hold)
	m.Spawn("cat", "/f")
	d.awaitHang()
	m.MustRun("members")
	m.Stop()
}

func TestHiddenClientsAreWitnessedAndTheCauseIsNamed(t *testing.T) {
	t.Parallel()
	if os.Getenv(namespaceVariable) == "" {
		rerunWith(t, syscall.CLONE_NEWPID|syscall.CLONE_NEWNET) // for a /proc of its own, and addresses that derive from its pid
		return
	}
	raiseLoopback(t)
	cell.OK(t, syscall.Mount("proc", "/proc", "proc", 0, "hidepid=ptraceable"))
	c := cell.Start(t, cell.Options{Replicas: 1})
	m := c.Members[0]
	m.Stop()
	cmd := m.Command("serve", "--data", m.Dir)
	root := []syscall.SysProcIDMap{{Size: 1}} // in a namespace of its own it has no rights over other processes, like another user
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: root, GidMappings: root}
	daemon := cell.Launch(t, cmd)

	holder := cell.StartProgram(t, client.Options{Cell: m.Socket, Lease: long.Lease})
	holder.Must(holder.Session, "session.lock", "path", "/l")
	cell.Eventually(t, "the cause to be logged", func() bool { return strings.Contains(daemon.Stderr(), "hidepid") })
	cell.Expect(t, m.Run("invite", "agent").Code != 0, "a process that may be in a container is an administrator")
	holder.Kill()
	c.MustRun("lock", "--wait", (long.Lease / 2).String(), "/l", "true")
}
