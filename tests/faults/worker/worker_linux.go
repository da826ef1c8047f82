package worker

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/clock"
	"chubby/internal/wire"
	"chubby/tests/cell"
	"chubby/tests/faults/history"
	"chubby/tests/faults/workload"
)

// GoArgument makes a test's binary the Go worker.
const GoArgument = "go-worker"

// Main is the TestMain of a package that runs the Go worker.
func Main(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == GoArgument {
		serve()
		return
	}
	m.Run()
}

func serve() {
	driver := &workload.Driver{Options: client.Options{Timeout: 2 * time.Second}, Now: clock.Now}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		number, request, err := history.ParseRequest(lines.Text())
		if err != nil {
			panic(err)
		}
		go func() { fmt.Print(driver.Call(request).Line(number)) }()
	}
}

// Worker is the Caller for a client in a process of its own. A Connect starts the process if there is none.
type Worker struct {
	Name string
	Via  *cell.Member // its relay, or nil

	t       *testing.T
	program []string
	env     []string // by which it finds the cell

	mu      sync.Mutex
	process *cell.Process
	killed  bool
	input   *os.File
	sent    int
	waiting map[int]chan history.Reply
}

// New returns a worker that runs one of the Programs, through a member's socket or, with nil, over the network.
func New(t *testing.T, c *cell.Cell, name string, program []string, via *cell.Member) *Worker {
	w := &Worker{Name: name + "-direct", Via: via, t: t, program: program, env: c.Command().Env}
	if via != nil {
		w.Name, w.env = name+"-"+via.Name, via.Command().Env
	}
	return w
}

func (w *Worker) start() {
	cmd := exec.Command(w.program[0], w.program[1:]...)
	cmd.Env = w.env
	stdin, input, err := os.Pipe()
	output, stdout, outputErr := os.Pipe()
	if err != nil || outputErr != nil {
		panic(fmt.Sprint(err, outputErr))
	}
	defer stdin.Close()
	defer stdout.Close()
	cmd.Stdin, cmd.Stdout = stdin, stdout
	w.process, w.killed, w.input, w.waiting = cell.Launch(w.t, cmd), false, input, map[int]chan history.Reply{}
	go func() {
		defer input.Close()
		defer output.Close()
		lines := bufio.NewScanner(output)
		for lines.Buffer(nil, wire.MaxFrameBytes); lines.Scan(); {
			w.deliver(lines.Text())
		}
	}()
}

func (w *Worker) deliver(line string) {
	number, reply, err := history.ParseReply(line)
	w.mu.Lock()
	defer w.mu.Unlock()
	if waiting := w.waiting[number]; err == nil && waiting != nil {
		delete(w.waiting, number)
		waiting <- reply
	}
}

// Call gives an unknown outcome if the process dies.
func (w *Worker) Call(q history.Request) history.Reply {
	begin, replies := clock.Now(), make(chan history.Reply, 1)
	w.mu.Lock()
	if q.Verb == history.Connect && (w.process == nil || !w.process.Running()) {
		if w.process != nil && !w.killed {
			w.t.Errorf("%s ended by itself: %s", w.Name, w.process.Stderr())
		}
		w.start()
	}
	w.sent++
	w.waiting[w.sent] = replies
	_, _ = w.input.WriteString(q.Line(w.sent)) // fails only once the process is gone
	process := w.process
	w.mu.Unlock()
	code := wire.Code_OUTCOME_UNKNOWN
	select {
	case reply := <-replies:
		return reply
	case <-process.Done():
	case <-time.After(2 * cell.Patience):
		code = wire.Code_INTERNAL // it outlasted its timeout
	}
	return history.Reply{Begin: begin, End: clock.Now(), Code: code}
}

// Signal signals the process, if there is one.
func (w *Worker) Signal(signal os.Signal) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.process != nil {
		w.killed = w.killed || signal == os.Kill
		w.process.Signal(signal)
	}
}
