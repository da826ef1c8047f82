package proctree

import (
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// terminalModes are the terminal's settings from before the command, which cannot put them back
// if it is killed. The holder saves them, and the watchdog, which still has the terminal, restores them.
type terminalModes struct {
	saved atomic.Bool
	modes unix.Termios
}

func (t *terminalModes) save() {
	withTerminal(func(fd int) {
		if modes, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil {
			t.modes = *modes
			t.saved.Store(true)
		}
	})
}

func (t *terminalModes) restore() {
	if t.saved.Load() {
		withTerminal(func(fd int) { _ = unix.IoctlSetTermios(fd, unix.TCSETS, &t.modes) })
	}
}

// withTerminal calls use only while this process is in the foreground. At other times the modes
// belong to another job.
func withTerminal(use func(fd int)) {
	fd, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	if inForeground() {
		use(fd)
	}
}

func inForeground() bool {
	self, err := readProcess(os.Getpid())
	return err == nil && self.group == self.foreground
}
