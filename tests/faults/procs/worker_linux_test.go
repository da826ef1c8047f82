package procs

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

// workerArgument makes the test's own binary the Go worker.
const workerArgument = "go-worker"

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == workerArgument {
		serveAsWorker()
		return
	}
	m.Run()
}

func serveAsWorker() {
	driver := &workload.Driver{Options: client.Options{Timeout: 2 * time.Second}, Now: clock.Now}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		number, request, err := history.ParseRequest(lines.Text())
		if err != nil {
			panic(err)
		}
		go func() { fmt.Print(driver.Call(request).Line(number)) }()
	}
}

// worker is the Caller for a client in a process of its own, which finds the cell by its
// environment. A Connect starts the process if there is none.
type worker struct {
	t       *testing.T
	name    string
	via     *cell.Member // its relay, or nil
	command func() *exec.Cmd

	mu      sync.Mutex
	process *cell.Process
	killed  bool
	input   *os.File
	sent    int
	waiting map[int]chan history.Reply
}

func (w *worker) start() {
	cmd := w.command()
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

func (w *worker) deliver(line string) {
	number, reply, err := history.ParseReply(line)
	w.mu.Lock()
	defer w.mu.Unlock()
	if waiting := w.waiting[number]; err == nil && waiting != nil {
		delete(w.waiting, number)
		waiting <- reply
	}
}

// Call gives an unknown outcome if the process dies.
func (w *worker) Call(q history.Request) history.Reply {
	begin, replies := clock.Now(), make(chan history.Reply, 1)
	w.mu.Lock()
	if q.Verb == history.Connect && (w.process == nil || !w.process.Running()) {
		if w.process != nil && !w.killed {
			w.t.Errorf("%s ended by itself: %s", w.name, w.process.Stderr())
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

func (w *worker) signal(signal os.Signal) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.process != nil {
		w.killed = w.killed || signal == os.Kill
		w.process.Signal(signal)
	}
}
