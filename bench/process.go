//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	patience      = 3 * time.Minute // bounds every wait
	shownLogs     = 9               // the replicas come last, and there may be hundreds of agents
	shownLogBytes = 1000
)

// scratch holds the children's data and logs.
var scratch string

var children = struct {
	sync.Mutex
	running map[*process]bool
}{running: map[*process]bool{}}

// process is a child in a group of its own, which dies with this process.
type process struct {
	*exec.Cmd
	done chan struct{}
	err  error // of Wait, once done

	input io.Writer // both set by converse
	lines *bufio.Scanner
}

func makeScratch() {
	var fs unix.Statfs_t
	must(unix.Statfs(*dataFlag, &fs))
	check(fs.Type != unix.TMPFS_MAGIC, "%s is in memory, where a sync costs nothing: name a disk with -data", *dataFlag)
	scratch = get(os.MkdirTemp(*dataFlag, "bench"))
}

func start(cmd *exec.Cmd) *process {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	p := &process{Cmd: cmd, done: make(chan struct{})}
	children.Lock()
	err := cmd.Start()
	if err == nil {
		children.running[p] = true
	}
	children.Unlock()
	must(err)
	go func() {
		p.err = cmd.Wait()
		close(p.done)
		children.Lock()
		defer children.Unlock()
		delete(children.running, p)
	}()
	return p
}

// run returns a program's output. It must succeed.
func run(input []byte, args ...string) string {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &stdout, &stderr
	p := start(cmd)
	p.wait()
	check(p.err == nil, "%.200q: %v\n%s", args, p.err, &stderr)
	return stdout.String()
}

// converse starts a program that is spoken to in lines. Its errors come among them.
func converse(args ...string) *process {
	reader, writer, err := os.Pipe()
	must(err)
	defer writer.Close()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = writer, writer
	input := get(cmd.StdinPipe())
	p := start(cmd)
	p.input, p.lines = input, bufio.NewScanner(reader)
	return p
}

// expect returns the rest of the next line, which must begin with prefix.
func (p *process) expect(prefix string) string {
	defer watchdog(fmt.Sprintf("%q from %.60q", prefix, p.Args)).Stop()
	p.lines.Scan()
	rest, ok := strings.CutPrefix(p.lines.Text(), prefix)
	check(ok, "got %q instead of %q from %.60q", p.lines.Text(), prefix, p.Args)
	return rest
}

func (p *process) signal(signal syscall.Signal) { _ = p.Process.Signal(signal) }

func (p *process) wait() {
	defer watchdog("the end of " + p.Path).Stop()
	<-p.done
}

func (p *process) stop(signal syscall.Signal) {
	p.signal(signal)
	p.wait()
}

func (p *process) kill() { p.stop(syscall.SIGKILL) }

// halt kills or freezes the process, and returns once it can no longer answer.
func (p *process) halt(signal syscall.Signal) {
	if p.signal(signal); signal == syscall.SIGSTOP {
		must(unix.Waitid(unix.P_PID, p.Process.Pid, new(unix.Siginfo), unix.WSTOPPED, nil))
	}
}

// processorTime is that of all the threads that the process has had, to the nanosecond.
func (p *process) processorTime() time.Duration {
	return readClock(int32(^p.Process.Pid<<3 | 2)) // as clock_getcpuclockid makes it
}

func (p *process) descriptors() int {
	return len(get(os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.Process.Pid))))
}

func (p *process) residentBytes() float64 {
	var size, pages int
	get(fmt.Sscan(string(get(os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.Process.Pid)))), &size, &pages))
	return float64(pages * os.Getpagesize())
}

// killChildren keeps the lock, so that nothing more starts and a second caller waits for the exit.
func killChildren() {
	children.Lock()
	for p := range children.running {
		p.signal(syscall.SIGKILL)
	}
	for p := range children.running {
		<-p.done
	}
}

func printLogs() {
	if scratch == "" {
		return
	}
	paths, _ := filepath.Glob(filepath.Join(scratch, "*", "*.log"))
	for _, path := range paths[max(0, len(paths)-shownLogs):] {
		text, _ := os.ReadFile(path)
		log.Printf("--- %s\n%s", path, text[max(0, len(text)-shownLogBytes):])
	}
}

// watchdog fails the run unless it is stopped in time.
func watchdog(what string) *time.Timer {
	return time.AfterFunc(patience, func() { fail("gave up waiting for %s", what) })
}

func eventually(what string, ready func() bool) {
	defer watchdog(what).Stop()
	for !ready() {
		time.Sleep(20 * time.Millisecond)
	}
}
