package command

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

// stubbornTree has two descendants that note the holder's state at TERM and carry on: a grandchild,
// and a daemon that has left the session and lost its parent. It exits at USR1.
const stubbornTree = `
export HOLDER=$PPID
stubborn='
note() { read pid name state rest < /proc/$HOLDER/stat; echo "$state" >> "$0/terms"; }
trap note TERM; trap "" HUP; rounds=$(seq 100); echo $$ >> "$0/pids"
for i in $rounds; do sleep 1 & wait; done'
trap 'exit 3' USR1
exec > /dev/null 2>&1
(sh -c "$stubborn" "$0" & wait) &
(setsid sh -c "$stubborn" "$0" &)
echo $PPID > "$0/holder"
echo $$ >> "$0/pids"
wait`

// guarded is a running `chubby lock` around stubbornTree.
type guarded struct {
	*shell
	watchdog *cell.Process
	holder   int
	proxy    *cell.Proxy
	dir      string
	pids     []int
}

// startGuarded connects to the member's socket itself unless proxied, so that a session that asked
// to be witnessed would be.
func (s *shell) startGuarded(proxied bool, flags ...string) *guarded {
	g := &guarded{shell: s, dir: s.TempDir()}
	if proxied {
		g.proxy = s.SocketProxy()
		flags = append(flags, "--cell", g.proxy.Address)
	}
	g.watchdog = s.job(append(flags, "/l", "sh", "-c", stubbornTree, g.dir)...)
	cell.Eventually(s.t, "the tree to start", func() bool { return strings.Count(g.read("pids"), "\n") == 3 })
	for _, text := range strings.Fields(g.read("pids")) {
		pid, err := strconv.Atoi(text)
		must(s.t, err)
		g.pids = append(g.pids, pid)
	}
	_, err := fmt.Sscan(g.read("holder"), &g.holder)
	must(s.t, err)
	cell.Eventually(s.t, "the holder to leave the job", func() bool { return leadsItsGroup(g.holder) })
	for _, pid := range append(g.pids, g.holder) {
		process, _ := os.FindProcess(pid)
		s.t.Cleanup(func() { _ = process.Kill() })
	}
	return g
}

func (g *guarded) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(g.dir, name))
	return string(text)
}

func (g *guarded) signal(pid int, signal syscall.Signal) { must(g.t, syscall.Kill(pid, signal)) }

// processState returns the letter that ps shows, and X for a process that is gone.
func processState(pid int) string {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "X"
	}
	return strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')'):]))[1]
}

// stop freezes a process that the test has started, and kills it when the test ends.
func (s *shell) stop(pid int) {
	process, err := os.FindProcess(pid)
	must(s.t, err)
	s.t.Cleanup(func() { _ = process.Kill() })
	must(s.t, process.Signal(syscall.SIGSTOP))
	cell.Eventually(s.t, "a process to stop", func() bool { return processState(pid) == "T" })
}

func leadsItsGroup(pid int) bool {
	group, _ := syscall.Getpgid(pid)
	return group == pid
}

func alive(pid int) bool { return !strings.Contains("XZ", processState(pid)) }

// handOver queues for the lock, causes the fault, and looks at the tree at the instant of the grant.
func (g *guarded) handOver(fault func(*guarded)) {
	ctx, outcome := cell.Context(g.t), make(chan error, 1)
	go func() {
		_, err := g.session.Lock(ctx, "/l", client.LockOptions{})
		if i := slices.IndexFunc(g.pids, alive); err == nil && i >= 0 {
			err = fmt.Errorf("process %d has outlived the lock", g.pids[i])
		}
		outcome <- err
	}()
	g.awaitWaiters("/l", 1)
	fault(g)
	must(g.t, <-outcome)
}

func TestTreeNeverOutlivesTheLock(t *testing.T) {
	t.Parallel()
	const killed = -1
	for name, c := range map[string]struct {
		fault   func(*guarded)
		code    int
		proxied bool
		terms   string
		noTerm  bool // TERM comes only together with KILL
	}{
		"the command exits": {code: 3, fault: func(g *guarded) { g.watchdog.Signal(syscall.SIGUSR1) }},
		"hang-up":           {code: 129, fault: func(g *guarded) { g.watchdog.Signal(syscall.SIGHUP) }},
		"cut off":           {code: 75, proxied: true, fault: func(g *guarded) { g.proxy.Drop(cell.BothWays) }},
		"forced release":    {code: 75, fault: func(g *guarded) { g.MustRun("unlock", "--force", "/l") }},
		"session expired": {code: 75, fault: func(g *guarded) {
			g.MustRun("sessions", "expire", fmt.Sprint(g.holders("/l")[0].Session))
		}},
		"watchdog killed":      {code: killed, fault: func(g *guarded) { g.watchdog.Signal(syscall.SIGKILL) }},
		"process group killed": {code: killed, noTerm: true, fault: func(g *guarded) { g.signal(-g.watchdog.PID(), syscall.SIGKILL) }},
		"holder killed":        {code: 75, fault: func(g *guarded) { g.signal(g.holder, syscall.SIGKILL) }},
		"holder stopped":       {code: 75, terms: "T\nT\n", fault: func(g *guarded) { g.signal(g.holder, syscall.SIGSTOP) }},
		"both stopped": {code: 75, noTerm: true, fault: func(g *guarded) {
			g.watchdog.Pause()
			g.signal(g.holder, syscall.SIGSTOP)
		}},
		"watchdog stopped and holder killed": {code: 75, fault: func(g *guarded) {
			g.watchdog.Pause()
			g.signal(g.holder, syscall.SIGKILL)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			g := newShell(t).startGuarded(c.proxied, "--lease", "4")
			g.handOver(c.fault)
			if c.proxied {
				g.proxy.Heal()
			}
			expect(t, g.watchdog.Wait(), c.code, "")
			if !c.noTerm {
				same(t, strings.Count(g.read("terms"), "\n"), 2)
			}
			contains(t, g.read("terms"), c.terms)
			for _, pid := range g.pids {
				same(t, processState(pid), "X")
			}
		})
	}
}

func TestLockDelayFollowsAKilledWatchdog(t *testing.T) {
	g := newShell(t).startGuarded(false, "--lease", "2", "--lock-delay", "60")
	g.watchdog.Kill()
	cell.Eventually(t, "the session to expire", func() bool { return len(g.holders("/l")) == 0 })
	contains(t, g.MustRun("locks"), "delayed")
}

func TestStoppedJobKeepsItsLock(t *testing.T) {
	g := newShell(t).startGuarded(false, "--lease", "3")
	g.signal(-g.watchdog.PID(), syscall.SIGSTOP)
	ctx, cancel := context.WithTimeout(cell.Context(t), 3500*time.Millisecond)
	defer cancel()
	if _, err := g.session.Lock(ctx, "/l", client.LockOptions{}); err == nil {
		t.Fatal("the lock was lost")
	}
	g.signal(-g.watchdog.PID(), syscall.SIGCONT)
	g.watchdog.Signal(syscall.SIGUSR1)
	expect(t, g.watchdog.Wait(), 3, "")
}

func TestChildrenFromBeforeTheExecAreLeftAlone(t *testing.T) {
	s := newShell(t)
	r := s.script(`sleep 60 > /dev/null 2>&1 & echo $!; exec "$0" lock /l sh -c 'sleep 60 & kill -9 $PPID; wait'`).Wait()
	stranger, err := strconv.Atoi(strings.TrimSpace(r.Stdout))
	must(t, err)
	same(t, alive(stranger), true)
	must(t, syscall.Kill(stranger, syscall.SIGKILL))
	expect(t, r, 75, "killed")
}
