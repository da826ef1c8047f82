package command

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

func TestSignalsReachTheCommand(t *testing.T) {
	s := newShell(t)
	for name, signal := range map[string]syscall.Signal{
		"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "TERM": syscall.SIGTERM, "USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2,
	} {
		job := s.job("/l", "sh", "-c", "trap 'exit 42' "+name+"; sleep 60 & echo ready; wait")
		awaitText(t, job.Stdout, "ready")
		job.Signal(signal)
		expect(t, job.Wait(), 42, "")
	}
}

func TestInterruptInTheQueue(t *testing.T) {
	s := newShell(t)
	s.hold("/l", client.LockOptions{})
	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143, syscall.SIGHUP: 129, syscall.SIGKILL: -1} {
		job := s.job("--lease", "60", "/l", "echo", "ran")
		s.awaitWaiters("/l", 1)
		job.Signal(signal)
		same(t, job.Wait(), cell.Result{Code: code}) // Wait lasts until the holder too has closed its output
		same(t, s.otherSessions(), 0)
	}
}

// `timeout -s KILL` and a CI runner's cancel both kill a whole process group.
func TestAWaiterWhoseGroupIsKilledLeavesTheQueue(t *testing.T) {
	s := newShell(t)
	s.hold("/l", client.LockOptions{})
	job := s.job("--lease", "60", "--lock-delay", "60", "/l", "echo", "ran")
	s.awaitWaiters("/l", 1)
	holder := s.waiters("/l")[0].PID
	must(t, syscall.Kill(-job.PID(), syscall.SIGKILL))
	cell.Eventually(t, "the holder to end", func() bool { return !alive(holder) })
	same(t, len(s.waiters("/l")), 0)
	same(t, job.Wait(), cell.Result{Code: -1})
}

func TestAStoppedWaiterLetsOthersPass(t *testing.T) {
	s := newShell(t)
	hold, job := s.hold("/l", client.LockOptions{}), s.job("--lease", "60", "/l", "echo", "ran")
	s.awaitWaiters("/l", 1)
	must(t, syscall.Kill(-job.PID(), syscall.SIGSTOP))
	cell.Eventually(t, "the job to stop", func() bool { return processState(job.PID()) == "T" })
	must(t, hold.Release(cell.Context(t)))
	hold = s.hold("/l", client.LockOptions{})
	must(t, syscall.Kill(-job.PID(), syscall.SIGCONT))
	s.awaitWaiters("/l", 1)
	same(t, job.Stdout(), "")
	must(t, hold.Release(cell.Context(t)))
	same(t, job.Wait(), cell.Result{Stdout: "ran\n"})
}

func TestIgnoredSignalsStayIgnored(t *testing.T) {
	s := newShell(t)
	every := ""
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		if sig != syscall.SIGKILL && sig != syscall.SIGSTOP && sig != syscall.SIGCHLD && sig != 32 && sig != 33 { // the C library's own two
			every += fmt.Sprintf(" %d", sig)
		}
	}
	for _, trap := range []string{"", "trap '' HUP INT TSTP TTIN TTOU;", "trap '' QUIT TERM PIPE USR1 USR2;", "trap ''" + every + ";"} {
		const show = " grep SigIgn /proc/self/status"
		same(t, s.script(trap+`"$0" lock /l`+show).Wait(), s.script(trap+show).Wait())
	}
}

// The exit status would be lost if chubby lock went on ignoring SIGCHLD.
func TestACallerThatIgnoresChildrenGetsTheExitStatus(t *testing.T) {
	s := newShell(t)
	expect(t, s.script(`exec env --ignore-signal=CHLD "$0" lock /l sh -c 'exit 42'`).Wait(), 42, "")
}

func TestInterruptAtTheGrant(t *testing.T) {
	s := newShell(t)
	proxy, hold := s.SocketProxy(), s.hold("/l", client.LockOptions{})
	job := s.job("--cell", proxy.Address, "--lease", "60", "/l", "echo", "ran")
	s.awaitWaiters("/l", 1)
	proxy.Drop(cell.FromMember)
	must(t, hold.Release(cell.Context(t)))
	same(t, len(s.holders("/l")), 1) // granted, and the news is on its way
	job.Signal(syscall.SIGINT)
	cell.Eventually(t, "the grant to be given back", func() bool { return len(s.holders("/l")) == 0 })
	proxy.Heal()
	same(t, job.Wait(), cell.Result{Code: 130})
}

func TestWaiterWhoseSessionExpiredQueuesAgain(t *testing.T) {
	s := newShell(t)
	hold, job := s.hold("/l", client.LockOptions{}), s.job("/l", "echo", "ran")
	s.awaitWaiters("/l", 1)
	first := s.waiters("/l")[0].Session
	must(t, s.session.ExpireSession(cell.Context(t), first))
	cell.Eventually(t, "a new session to queue", func() bool {
		waiters := s.waiters("/l")
		return len(waiters) == 1 && waiters[0].Session != first
	})
	must(t, hold.Release(cell.Context(t)))
	same(t, job.Wait(), cell.Result{Stdout: "ran\n"})
}

// These go over the network, where no daemon sees the process die.
func TestInterruptAndBrokenPipeCloseTheSession(t *testing.T) {
	s := newShell(t)
	watch := s.cell.Spawn("watch", "/f")
	awaitText(t, watch.Stderr, "watching")
	watch.Signal(syscall.SIGTERM)
	expect(t, watch.Wait(), 143, "")
	same(t, s.otherSessions(), 0)

	_, err := s.session.Write(cell.Context(t), "/f", make([]byte, 1<<20), client.WriteOptions{})
	must(t, err)
	for code, disturb := range map[int]func(*cell.Process, *os.File){
		141: func(_ *cell.Process, reader *os.File) { reader.Close() },
		130: func(cat *cell.Process, _ *os.File) { cat.Signal(syscall.SIGINT) },
	} {
		reader, writer, err := os.Pipe()
		must(t, err)
		defer reader.Close()
		cmd := s.cell.Command("cat", "/f")
		cmd.Stdout = writer
		cat := cell.Launch(t, cmd)
		writer.Close()
		_, err = reader.Read(make([]byte, 1))
		must(t, err)
		disturb(cat, reader)
		same(t, cat.Wait(), cell.Result{Code: code})
		same(t, s.otherSessions(), 0)
	}
}
