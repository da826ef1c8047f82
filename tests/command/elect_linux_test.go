package command

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"chubby/client"
	"chubby/tests/cell"
)

// The hooks of a program whose role is the file `role`. Each waits or fails while a file of that name exists.
const (
	promote = `echo "$CHUBBY_TOKEN" > $D/token; test ! -e $D/unelectable || exit 1
		(while test -e $D/slow; do sleep 0.02; done; echo leader > $D/role) & echo $! > $D/promoter; wait`
	demote = `echo $PPID > $D/holder; echo >> $D/tries; test ! -e $D/stubborn || exit 1; test ! -e $D/hung || sleep 100
		sleep 0.2; echo follower > $D/role`
	healthy = `echo $CHUBBY_ROLE > $D/checked; test ! -e $D/sick`
)

// candidate is a running `chubby elect /l`.
type candidate struct {
	*shell
	desk
	watchdog *cell.Process
	proxy    *cell.Proxy
}

// stand starts a candidate whose desk has the given files.
func (s *shell) stand(files string, flags ...string) *candidate {
	d, tool := s.withDesk()
	c := &candidate{shell: s, desk: d}
	for _, name := range strings.Fields(files) {
		if name == "proxied" {
			c.proxy = s.SocketProxy()
			flags = append(flags, "--cell", c.proxy.Address)
		}
		d.write(name, "")
	}
	cmd := tool.Command(append([]string{"elect", "/l", "--note", "here", "--every", "50ms", "--check-timeout", "1m",
		"--check", healthy, "--on-elected", promote, "--on-deposed", demote}, flags...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	c.watchdog = cell.Launch(s.t, cmd)
	s.t.Cleanup(func() { // so that the holder can step down and exit
		d.remove("stubborn")
		d.remove("hung")
	})
	return c
}

func (s *shell) awaitNote(note string) client.Request {
	s.t.Helper()
	var holders []client.Request
	cell.Eventually(s.t, "the note "+note, func() bool {
		holders = s.holders("/l")
		return len(holders) == 1 && string(holders[0].Note) == note
	})
	return holders[0]
}

// rival joins the queue. The result waits for the grant, and returns the candidate's role at that moment.
func (c *candidate) rival() func() string {
	t := c.shell.t
	role := cell.Background(func() (string, error) {
		hold, err := c.session.Lock(cell.Context(t), "/l", client.LockOptions{})
		if err != nil {
			return "", err
		}
		return c.read("role"), hold.Release(cell.Context(t))
	})
	c.awaitWaiters("/l", 1)
	return func() string {
		text, err := role()
		must(t, err)
		return text
	}
}

// holder returns the pid of the process that has the session. Behind a proxy, the cell knows only the proxy's.
func (c *candidate) holder() int { return parse[int](c.shell.t, c.read("holder")) }

func (c *candidate) awaitTries(more int) {
	before := len(c.read("tries"))
	cell.Eventually(c.shell.t, "--on-deposed to run again", func() bool { return len(c.read("tries")) >= before+more })
}

func TestElectDeposesBeforeTheLockMoves(t *testing.T) {
	t.Parallel()
	const goesOn = -2
	for name, story := range map[string]struct {
		files string
		fault func(c *candidate) error
		code  int
	}{
		"TERM":        {"", func(c *candidate) error { return syscall.Kill(c.watchdog.PID(), syscall.SIGTERM) }, 0},
		"kill":        {"", func(c *candidate) error { return syscall.Kill(c.watchdog.PID(), syscall.SIGKILL) }, -1},
		"kill group":  {"", func(c *candidate) error { return syscall.Kill(-c.watchdog.PID(), syscall.SIGKILL) }, -1},
		"kill holder": {"", func(c *candidate) error { return syscall.Kill(c.holder(), syscall.SIGKILL) }, 75},
		"stop holder": {"proxied", func(c *candidate) error {
			c.proxy.Drop(cell.BothWays)
			return syscall.Kill(c.holder(), syscall.SIGSTOP)
		}, goesOn},
		"cut off": {"proxied", func(c *candidate) error { c.proxy.Drop(cell.BothWays); return nil }, goesOn},
		"sick":    {"", func(c *candidate) error { c.write("sick", ""); return nil }, goesOn},
		"forced":  {"", func(c *candidate) error { c.MustRun("unlock", "--force", "/l"); return nil }, goesOn},
		"expired": {"", func(c *candidate) error { c.expireOthers(); return nil }, goesOn},
	} {
		t.Run(name, func(t *testing.T) {
			c := newShell(t).stand(story.files, "--lease", "8s")
			holder := c.awaitNote("here")
			same(t, c.read("role"), "leader\n")
			roleAtGrant := c.rival()
			must(t, story.fault(c))
			same(t, roleAtGrant(), "follower\n")
			if story.code != goesOn {
				same(t, c.watchdog.Wait().Code, story.code)
				return
			}
			if c.remove("sick"); c.proxy != nil {
				c.proxy.Heal()
			}
			cell.Expect(t, c.awaitNote("here").Token > holder.Token, "the old term was revived")
			same(t, c.read("role"), "leader\n")
		})
	}
}

func TestElectShowsItsNoteOnlyOnceElected(t *testing.T) {
	c := newShell(t).stand("slow unelectable", "--json")
	awaitText(t, c.watchdog.Stdout, "--on-elected failed")
	c.awaitTries(1)
	c.remove("unelectable")
	cell.Eventually(t, "--on-elected", func() bool { return c.has("promoter") })
	c.awaitNote("")
	same(t, c.read("role"), "follower\n")
	cell.Expect(t, !strings.Contains(c.watchdog.Stdout(), `"kind":"elected"`), "it was announced too soon")
	c.remove("slow")
	holder := c.awaitNote("here")
	same(t, parse[uint64](t, c.read("token")), holder.Token)
	c.await("checked", "leader\n")
	awaitText(t, c.watchdog.Stdout, `"kind":"elected"`)
}

// A promotion that went on after --on-deposed would make a leader that nobody guards.
func TestElectKillsAnOvertakenPromotion(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"forced", "kill holder"} {
		t.Run(fault, func(t *testing.T) {
			c := newShell(t).stand("slow", "--lease", "4s")
			cell.Eventually(t, "--on-elected", func() bool { return strings.HasSuffix(c.read("promoter"), "\n") })
			promoter, roleAtGrant := parse[int](t, c.read("promoter")), c.rival()
			if fault == "forced" {
				c.MustRun("unlock", "--force", "/l")
			} else {
				must(t, syscall.Kill(c.holder(), syscall.SIGKILL))
			}
			same(t, roleAtGrant(), "follower\n")
			survived := alive(promoter)
			c.remove("slow")
			cell.Expect(t, !survived, "the promotion outlived the term")
		})
	}
}

func TestElectKeepsTheLockUntilDeposed(t *testing.T) {
	t.Parallel()
	for _, trouble := range []string{"stubborn", "hung"} {
		t.Run(trouble, func(t *testing.T) {
			c := newShell(t).stand("", "--hook-timeout", "1500ms")
			c.awaitNote("here")
			roleAtGrant := c.rival()
			c.write(trouble, "")
			c.watchdog.Signal(syscall.SIGTERM)
			c.awaitNote("")
			c.awaitTries(2)
			awaitText(t, c.watchdog.Stderr, "keeping /l until it succeeds")
			same(t, len(c.waiters("/l")), 1)
			c.remove(trouble)
			same(t, roleAtGrant(), "follower\n")
			same(t, c.watchdog.Wait().Code, 0)
		})
	}
}

func TestElectSaysWhenItCouldNotDepose(t *testing.T) {
	c := newShell(t).stand("", "--lease", "4s")
	c.awaitNote("here")
	c.write("stubborn", "")
	c.MustRun("unlock", "--force", "/l")
	awaitText(t, c.watchdog.Stderr, "has not succeeded within the lease")
	c.awaitTries(2)
	same(t, len(c.waiters("/l")), 0)
	c.watchdog.Signal(syscall.SIGTERM)
	expect(t, c.watchdog.Wait(), 75, "may still act as the leader")
}

// The program may be a leader that an earlier run has left, so an exit with 0 must mean that it has been deposed.
func TestElectFinishesItsFirstHookWhenToldToStop(t *testing.T) {
	s := newShell(t)
	d, tool := s.withDesk()
	p := tool.Spawn("elect", "/l", "--on-elected", "true", "--on-deposed", "touch $D/began; until test -e $D/go; do sleep 0.02; done; touch $D/deposed")
	d.await("began", "")
	p.Signal(syscall.SIGTERM)
	s.MustRun("status") // time for the signal to arrive
	d.write("go", "")
	same(t, p.Wait().Code, 0)
	same(t, d.has("deposed"), true)

	c := s.stand("stubborn")
	c.awaitTries(1)
	c.watchdog.Signal(syscall.SIGTERM)
	expect(t, c.watchdog.Wait(), 75, "may still act as the leader")
}

func TestElectLeavesAloneWhatOnDeposedHasStarted(t *testing.T) {
	s := newShell(t)
	d, tool := s.withDesk()
	output, err := os.Create(d.path("output"))
	must(t, err)
	defer output.Close()
	cmd := tool.Command("elect", "/l", "--note", "here", "--on-elected", "true", "--on-deposed",
		`echo demoting; (while test -d $D && test ! -e $D/go; do sleep 0.02; done; echo still here) &`)
	cmd.Stdout, cmd.Stderr = output, output
	p := cell.Launch(t, cmd)
	s.awaitNote("here")
	p.Signal(syscall.SIGTERM)
	same(t, p.Wait().Code, 0)
	d.write("go", "")
	awaitText(t, func() string { return d.read("output") }, "still here\nstill here\n")
	same(t, strings.Count(d.read("output"), "demoting\n"), 2)
}

func TestElectFollowsTheLeaderAndQueuesOnlyWhileFit(t *testing.T) {
	s := newShell(t)
	hold := s.hold("/l", client.LockOptions{})
	c := s.stand("stubborn", "--on-leader", `printf '%s=%s;' "$CHUBBY_LEADER" "$(cat)" >> $D/leaders`)
	c.awaitTries(2)
	same(t, len(s.waiters("/l")), 0)
	c.remove("stubborn")
	s.awaitWaiters("/l", 1)
	same(t, c.has("leaders"), false)

	const note = `$(touch $D/ran)'"`
	must(t, hold.SetNote(cell.Context(t), []byte(note)))
	c.await("leaders", note+"="+note+";")
	c.write("sick", "")
	s.awaitWaiters("/l", 0)
	must(t, os.WriteFile(c.path("role"), []byte("leader\n"), 0o644)) // as a restart might leave it
	c.remove("sick")
	s.awaitWaiters("/l", 1)
	same(t, c.read("role"), "follower\n")
	c.await("leaders", strings.Repeat(note+"="+note+";", 2))
	same(t, c.has("ran"), false)
}

func TestElectWaitsForItsCellButNotForPermission(t *testing.T) {
	s := newShell(t)
	s.Stop()
	c := s.stand("", "--timeout", "1s")
	awaitText(t, c.watchdog.Stderr, "trying again")
	s.Start()
	c.awaitNote("here")

	s.MustRun("mkdir", "/closed")
	s.MustRun("acl", "/closed", "--write", "")
	expect(t, s.cell.Run("--credentials", s.cell.Issue("guest", false), "elect", "/closed/l", "--on-elected", "true", "--on-deposed", "true"), 77, "guest")
}

// In `chubby elect 2>&1 | tee log`, Ctrl-C ends tee too. A line that prints would then die of SIGPIPE at every try.
func TestElectDeposesWhenNobodyReadsItsOutput(t *testing.T) {
	t.Parallel()
	for _, trouble := range []string{"closed", "full", "fills"} {
		t.Run(trouble, func(t *testing.T) {
			s := newShell(t)
			d, tool := s.withDesk()
			reader, writer, err := os.Pipe()
			must(t, err)
			defer reader.Close()
			defer writer.Close()
			cmd := tool.Command("elect", "/l", "--note", "here", "--json", "--on-elected", "echo leader > $D/role", "--hook-timeout", "1h",
				"--on-deposed", "echo demoting && { test ! -e $D/talk || head -c 3000000 /dev/zero; } && echo follower > $D/role")
			cmd.Stderr = writer
			p := cell.Launch(t, cmd)
			s.awaitNote("here")
			switch trouble {
			case "closed":
				must(t, reader.Close())
			case "fills":
				d.write("talk", "")
			default:
				go func() { _, _ = writer.Write(make([]byte, 2<<20)) }() // until the reader is closed
				cell.Eventually(t, "the pipe to fill", func() bool {
					ready, err := unix.Poll([]unix.PollFd{{Fd: int32(writer.Fd()), Events: unix.POLLOUT}}, 0)
					return err == nil && ready == 0
				})
			}
			p.Signal(syscall.SIGTERM)
			d.await("role", "follower\n")
			same(t, p.Wait().Code, 0)
		})
	}
}
