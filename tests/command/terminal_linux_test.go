package command

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"chubby/client"
	"chubby/tests/cell"
)

// terminal is an interactive shell on a pseudo-terminal that does not echo. $C is chubby.
type terminal struct {
	t        *testing.T
	keyboard *os.File
	fd       int
	unread   string
}

func (s *shell) terminal() *terminal {
	t := s.t
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	must(t, err)
	term := &terminal{t: t, fd: fd, keyboard: os.NewFile(uintptr(fd), "ptmx")}
	t.Cleanup(func() { term.keyboard.Close() })
	must(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	must(t, err)
	line, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	defer line.Close()

	cmd := exec.Command("sh", "-i")
	cmd.Env = append(s.Command().Env, "C="+s.Binary, "PS1=prompt>", "ENV=", "TERM=dumb", "HISTFILE=")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = line, line, line
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	cell.Launch(t, cmd)
	term.enter("", "prompt>")
	term.enter("stty -echo\n", "prompt>")
	return term
}

// enter types keys, waits for the answer, and returns what came before it.
func (term *terminal) enter(keys, answer string) string {
	term.t.Helper()
	_, err := term.keyboard.WriteString(keys)
	must(term.t, err)
	must(term.t, term.keyboard.SetReadDeadline(time.Now().Add(cell.Patience)))
	for buffer := make([]byte, 4096); !strings.Contains(term.unread, answer); {
		n, err := term.keyboard.Read(buffer)
		if term.unread += string(buffer[:n]); err != nil {
			term.t.Fatalf("%q is not in %q: %v", answer, term.unread, err)
		}
	}
	before, after, _ := strings.Cut(term.unread, answer)
	term.unread = after
	return before
}

const (
	ctrlC = "\x03"
	ctrlZ = "\x1a"
)

func TestJobControl(t *testing.T) {
	s := newShell(t)
	term := s.terminal()
	output := term.enter(`$C lock /l sh -c 'echo $$; while read line; do echo "got $line"; done; exit 5'`+"\none\n", "got one")
	command, err := strconv.Atoi(strings.TrimSpace(output))
	must(t, err)
	cell.Eventually(t, "the holder to leave the job", func() bool { return leadsItsGroup(s.holders("/l")[0].PID) })
	term.enter(ctrlZ, "prompt>")
	cell.Eventually(t, "the command to stop", func() bool { return processState(command) == "T" })
	term.enter("$C lock -n /l true; echo status=$?\n", "status=1\r")
	term.enter("fg; echo status=$?\ntwo\n", "got two")
	term.enter("\x04", "status=5")
	same(t, len(s.holders("/l")), 0)
}

func TestCtrlCArrivesOnce(t *testing.T) {
	s := newShell(t)
	term := s.terminal()
	// The command leaves the terminal's reach, so that any INT it sees is a second copy.
	term.enter(`$C lock /l setsid sh -c 'trap "echo copy" INT; trap "exit 6" TERM; sleep 60 & echo ready; wait; wait'; echo status=$?`+"\n", "ready")
	holder := s.holders("/l")[0].PID
	watchdog, err := unix.IoctlGetInt(term.fd, unix.TIOCGPGRP)
	must(t, err)
	cell.Eventually(t, "the holder to leave the job", func() bool { return leadsItsGroup(holder) })
	must(t, unix.IoctlSetInt(term.fd, unix.TIOCSIG, int(unix.SIGINT)))
	must(t, unix.Kill(watchdog, unix.SIGTERM))
	same(t, strings.TrimSpace(term.enter("", "status=6")), "")
}

func TestCtrlCEndsAScript(t *testing.T) {
	s := newShell(t)
	term := s.terminal()
	term.enter(`for i in 1 2; do $C lock /l sh -c 'echo ready; exec sleep 60'; done`+"\n", "ready")
	if output := term.enter(ctrlC, "prompt>"); strings.Contains(output, "ready") {
		t.Errorf("the loop went on: %q", output)
	}
	term.enter("echo status=$?\n", "status=130")
	same(t, s.otherSessions(), 0)
}

func TestWaitOnATerminalSaysForWhom(t *testing.T) {
	s := newShell(t)
	s.hold("/l", client.LockOptions{Note: []byte("migrating")})
	term := s.terminal()
	term.enter("stty tostop\n", "prompt>") // which stops whoever writes from outside the foreground job
	contains(t, term.enter("$C lock /l echo ran\n", "migrating"), "waiting for /l", "admin", fmt.Sprint("pid ", os.Getpid()))
	s.awaitWaiters("/l", 1)
	term.enter(ctrlC, "prompt>")
	term.enter("echo status=$?\n", "status=130")
	same(t, s.otherSessions(), 0)
}

func TestEndingACommandRestoresTheTerminal(t *testing.T) {
	s := newShell(t)
	term := s.terminal()
	modes := func() unix.Termios {
		current, err := unix.IoctlGetTermios(term.fd, unix.TCGETS)
		must(t, err)
		return *current
	}
	// A script runs it, since an interactive shell may restore the modes by itself.
	term.enter(`sh -c 'while read line; do eval "$line"; echo status=$?; done'`+"\necho started\n", "status=0")
	before := modes()
	for _, end := range []func(){
		func() { s.MustRun("unlock", "--force", "/l") },
		func() { must(t, unix.Kill(s.holders("/l")[0].PID, unix.SIGKILL)) },
	} {
		term.enter(`$C lock /l sh -c 'stty -icanon -isig; echo ready; exec sleep 60'`+"\n", "ready")
		same(t, modes() == before, false)
		end()
		term.enter("", "status=75")
		same(t, modes(), before)
	}
	term.enter("$C lock /other stty -isig\n", "status=0")
	same(t, modes().Lflag, before.Lflag&^unix.ISIG)
}
