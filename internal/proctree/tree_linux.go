package proctree

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// tree is this process's descendants. It adopts their orphans, so none can leave it, and it does
// all of this process's reaping.
type tree struct {
	changed   chan os.Signal // a child may have exited, or the alarm has rung
	child     int            // the process that start made, until it is reaped
	code      int            // its exit code, from then on
	skipChild bool           // terminate and kill leave the child itself alone
	inherited map[int]bool   // children that the shell started before it ran this program, as for > >(tee log)
	alarm     int32          // the timer of wakeAt
}

func newTree() (*tree, error) {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil, errors.New("cannot follow the command's processes: mount this pid namespace's /proc")
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("cannot adopt the command's processes: %w", err)
	}
	t := &tree{changed: make(chan os.Signal, 1), inherited: map[int]bool{}}
	signal.Notify(t.changed, unix.SIGCHLD, unix.SIGCONT)
	if t.reap() {
		for _, p := range childrenByParent()[os.Getpid()] {
			t.inherited[p.pid] = true
		}
	}
	return t, nil
}

func (t *tree) start(path string, args, env []string, attributes *syscall.SysProcAttr) (err error) {
	restore := ignoreAsTheCallerDid()
	defer restore()
	t.child, err = syscall.ForkExec(path, args, &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: attributes})
	return err
}

// startCommand starts the command as execvp would, and then leaves its process group and terminal.
func (t *tree) startCommand(command Command) error {
	args := command.Args
	if len(args) == 0 {
		args = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", command.Line}
	}
	err := startProgram(args, func(path string, args []string) error {
		return t.start(path, args, os.Environ(), &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL})
	})
	if err != nil {
		return err
	}
	_, _ = unix.Setsid() // fails only for a group's leader, which the holder never is
	return nil
}

// reap collects the children that have exited, and reports whether any child is left.
func (t *tree) reap() bool {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
		if pid <= 0 {
			return !errors.Is(err, unix.ECHILD)
		}
		delete(t.inherited, pid)
		if pid == t.child {
			t.child, t.code = 0, shellStatus(status)
		}
	}
}

// shellStatus is the exit code, or 128 plus the signal that ended the process.
func shellStatus(status unix.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func (t *tree) exited() bool {
	t.reap()
	return t.child == 0
}

// empty reports whether the command and all its descendants are gone.
//
// A scan of /proc can miss a process that is born or adopted meanwhile, but never all of the tree. While
// there is any descendant, this process has a child, and a child stays in /proc until it is reaped here.
func (t *tree) empty() bool {
	return !t.reap() || len(t.inherited) > 0 && len(t.members()) == 0
}

// members lists the descendants, parents first.
func (t *tree) members() []process {
	children := childrenByParent()
	var found []process
	for _, p := range children[os.Getpid()] {
		if !t.inherited[p.pid] {
			found = append(found, p)
		}
	}
	delete(children, os.Getpid())
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
		delete(children, found[i].pid)
	}
	return found
}

func (t *tree) signalChild(sig os.Signal) {
	if t.child != 0 {
		_ = unix.Kill(t.child, sig.(syscall.Signal))
	}
}

func (t *tree) terminate() { t.signalAll(unix.SIGTERM, unix.SIGCONT) }
func (t *tree) kill()      { t.signalAll(unix.SIGKILL) }

func (t *tree) signalAll(signals ...os.Signal) {
	for _, p := range t.members() {
		if !t.skipChild || p.pid != t.child {
			p.signal(signals)
		}
	}
}
