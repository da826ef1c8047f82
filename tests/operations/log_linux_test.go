package operations

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"chubby/client"
	"chubby/internal/fsutil"
	"chubby/tests/cell"
)

// stalledPipe returns a pipe that is full, so that the first write to it blocks.
func stalledPipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	cell.OK(t, err)
	t.Cleanup(func() { r.Close(); w.Close() })
	size, err := unix.FcntlInt(w.Fd(), unix.F_GETPIPE_SZ, 0)
	cell.OK(t, err)
	_, err = w.WriteString(strings.Repeat("\n", size))
	cell.OK(t, err)
	return r, w
}

// serveLoggingTo runs a stopped member with its outputs on a file.
func serveLoggingTo(t *testing.T, m *cell.Member, log *os.File, flags ...string) *cell.Process {
	cmd := m.Command(append([]string{"serve", "--data", m.Dir}, flags...)...)
	cmd.Stdout, cmd.Stderr = log, log
	return cell.Launch(t, cmd)
}

func stopsCleanly(t *testing.T, p *cell.Process) {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	cell.Expect(t, p.Wait().Code == 0, "the member did not stop cleanly")
}

func TestCellWhoseLogsAreNotReadServesFailsOverAndStops(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	s := c.Connect(long)
	hold := cell.Lock(t, s, "/l", exclusive)
	daemons := map[string]*cell.Process{}
	for _, m := range c.Members {
		m.Stop()
		_, log := stalledPipe(t)
		daemons[m.Name] = serveLoggingTo(t, m, log, "--log-level", "debug")
	}
	var master string
	cell.Eventually(t, "a master", func() bool { master = c.Members[0].Status().Master; return master != "" })
	cell.Write(t, s, "/f", "before")
	daemons[master].Kill()
	delete(daemons, master)
	cell.Write(t, s, "/f", "after")
	cell.Stands(t, s, hold)
	for _, p := range daemons {
		stopsCleanly(t, p)
	}
}

func TestDroppedLinesAreCountedAndToldOf(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	m, metrics := c.Members[0], cell.FreeAddress()
	m.Stop()
	reader, log := stalledPipe(t)
	p := serveLoggingTo(t, m, log, "--log-level", "debug", "--log-format", "json", "--metrics", metrics)
	s := m.Connect(long)
	cell.Eventually(t, "lines to be dropped", func() bool {
		for range 500 { // each is logged
			conn, err := net.Dial("unix", strings.TrimPrefix(m.Socket, "unix:"))
			if err == nil {
				conn.Close()
			}
		}
		return cell.Metric(metrics, "chubby_log_lines_dropped_total") > 0
	})
	cell.Write(t, s, "/f", "served")

	cell.OK(t, reader.SetReadDeadline(time.Now().Add(cell.Patience)))
	lines := bufio.NewScanner(reader)
	skipTo := func(pattern string) {
		for wanted := regexp.MustCompile(pattern); !wanted.Match(lines.Bytes()); {
			cell.Expect(t, lines.Scan(), "the log has no line like %s", pattern)
		}
	}
	skipTo(`^{.*"level":"WARN","msg":"lines were dropped.*"count":[1-9]\d*}$`)
	p.Signal(syscall.SIGTERM)
	skipTo(`"msg":"stopping"`)
}

func TestMemberOutlivesTheReaderOfItsLog(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	m, metrics := c.Members[0], cell.FreeAddress()
	m.Stop()
	reader, log := stalledPipe(t)
	reader.Close()
	p := serveLoggingTo(t, m, log, "--metrics", metrics)
	cell.Write(t, m.Connect(long), "/f", "served")
	cell.Eventually(t, "the lost lines to be counted", func() bool { return cell.Metric(metrics, "chubby_log_lines_dropped_total") > 0 })
	stopsCleanly(t, p)
}

// A supervisor restarts only a process that has ended.
func TestFailedMemberExitsWhetherOrNotItsLogIsRead(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	m := c.Members[0] // it runs, so its folder is in use
	healthy := m.Run("serve", "--data", m.Dir)
	cell.Expect(t, healthy.Code != 0 && strings.Contains(healthy.Stderr, "in use"), "got %+v", healthy)
	_, log := stalledPipe(t)
	code := serveLoggingTo(t, m, log).Wait().Code
	cell.Expect(t, code == healthy.Code, "with a stalled log the exit code is %d, and otherwise %d", code, healthy.Code)
}

func TestDevStopsThoughNobodyReadsItsGreeting(t *testing.T) {
	t.Parallel()
	tool := cell.NewTool(t)
	dir := tool.TempDir()
	cmd := tool.Command("dev", "--data", dir, "--socket", filepath.Join(dir, "socket"))
	_, cmd.Stdout = stalledPipe(t)
	p := cell.Launch(t, cmd)
	cell.Eventually(t, "the cell to be ready", func() bool { _, err := os.Stat(filepath.Join(dir, "admin.credentials")); return err == nil })
	stopsCleanly(t, p)
}

func TestMemberStopsThoughItsServiceManagerHangs(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	m, path := c.Members[0], filepath.Join(c.TempDir(), "notify")
	manager, err := net.ListenPacket("unixgram", path)
	cell.OK(t, err)
	defer manager.Close()
	for full := false; !full; { // until a new sender has no room for its first message
		sender, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		cell.OK(t, err)
		for full = true; unix.Sendto(sender, []byte("x"), unix.MSG_DONTWAIT, &unix.SockaddrUnix{Name: path}) == nil; {
			full = false
		}
		unix.Close(sender)
	}
	m.Tool = m.With("NOTIFY_SOCKET=" + path)
	m.Restart()
	cell.Write(t, m.Connect(client.Options{}), "/f", "served")
	m.Stop()
}

func TestMemberStopsThoughItsAddressBookCannotBeSaved(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	m := c.Members[0]
	m.Stop()
	cell.OK(t, unix.Mkfifo(filepath.Join(m.Dir, "member", "addresses.json"+fsutil.TempSuffix), 0o600)) // opening it waits for a reader
	m.Start()
	cell.Write(t, c.AddAgent().Connect(client.Options{}), "/f", "served")
	m.Stop()
}

func TestStalledScrapersHoldUpNobody(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	m, metrics := c.Members[0], cell.FreeAddress()
	m.Restart("--metrics", metrics)
	l := startLoad(t, everywhere(c, long)...)
	for range 8 {
		conn, err := net.Dial("tcp", metrics)
		cell.OK(t, err)
		defer conn.Close()
		fmt.Fprint(conn, strings.Repeat("GET /metrics HTTP/1.1\r\nHost: chubby\r\n\r\n", 1000)) // and never reads
	}
	l.finish()
	m.Stop()
}
