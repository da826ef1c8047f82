package cell

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	maxOutputBytes = 64 << 20
	maxShownBytes  = 16 << 10
)

// Process is a child that ends with the test, even if the test's process is killed.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	done           chan struct{}
	waited         atomic.Bool // the test has its outputs, which need not be shown
}

// Result is how a process ended.
type Result struct {
	Code           int // -1 after a signal
	Stdout, Stderr string
}

// Launch starts any command. It collects the outputs that the command has no place for.
func Launch(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.WaitDelay = 5 * time.Second // a grandchild may keep the outputs open
	failOnRaces(t, cmd)
	must(t, startBound(cmd))
	go func() {
		_ = cmd.Wait() // Wait reports the status
		close(p.done)
	}()
	t.Cleanup(p.finish)
	return p
}

func (p *Process) finish() {
	p.Kill()
	log := p.Stderr()
	if strings.Contains("\n"+log, "\npanic: ") {
		p.t.Errorf("%q has crashed", p.cmd.Args[1:])
		p.waited.Store(false) // whoever waited has not shown why
	}
	if p.t.Failed() && log != "" && !p.waited.Load() {
		p.t.Logf("standard error of %.200q:\n%s", p.cmd.Args[1:], log[max(0, len(log)-maxShownBytes):])
	}
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Running reports whether the process has not ended.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill ends the process as kill -9 does, and waits until it is gone.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.done
}

// Wait waits for the process to end by itself.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		p.t.Fatalf("gave up waiting for %q to end", p.cmd.Args)
	}
	p.waited.Store(!slices.Contains(p.cmd.Args, "serve"))
	return Result{p.cmd.ProcessState.ExitCode(), p.Stdout(), p.Stderr()}
}

// output keeps the beginning of what is written to it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text.Write(data[:min(len(data), maxOutputBytes-o.text.Len())])
	return len(data), nil
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
