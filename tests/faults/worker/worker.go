// Package worker runs the workload's clients in processes of their own, which faults can kill or pause.
package worker

import (
	"errors"
	"os"
	"sync"
	"testing"

	"chubby/internal/clock"
	"chubby/internal/testkit/driver"
	"chubby/internal/wire"
	"chubby/tests/cell"
	"chubby/tests/faults/workload"
)

// Worker is the Caller for a client in a process of its own. A Connect starts the process if there is none.
type Worker struct {
	workload.Caller
	Name string
	Via  *cell.Member // its relay, or nil

	t       *testing.T
	command []string
	env     []string // by which it finds the cell

	mu      sync.Mutex
	program *cell.Program
	killed  bool
}

// New returns a worker that runs a driver, through a member's socket or, with nil, over the network.
func New(t *testing.T, c *cell.Cell, name string, command []string, via *cell.Member) *Worker {
	w := &Worker{Name: name + "-direct", Via: via, t: t, command: command, env: c.Command().Env}
	if via != nil {
		w.Name, w.env = name+"-"+via.Name, via.Command().Env
	}
	w.Caller = workload.Through(w.call)
	return w
}

// Client returns the part that a worker in that language plays in a round.
//
// Only Go has two threads, and an administrator's calls. With more threads, the search for a linearization
// has too many calls in flight together. With more forced releases and expiries, few holds last until a fault.
func (w *Worker) Client(language string) workload.Client {
	c := workload.Client{Name: w.Name, Caller: w, Threads: 1, NoPeek: language == "python" || language == "asyncio"}
	if language == "go" && (w.Via == nil || !w.Via.Agent) { // an agent's programs are not administrators
		c.Threads, c.Admin = 2, true
	}
	return c
}

// call gives an unknown outcome if the process dies.
func (w *Worker) call(q driver.Request) driver.Reply {
	begin := clock.Now()
	reply, err := w.programFor(q).Send(q).Wait(2 * cell.Patience)
	switch {
	case errors.Is(err, driver.ErrEnded):
		return driver.Reply{Begin: begin, End: clock.Now(), Status: wire.Code_OUTCOME_UNKNOWN}
	case err != nil: // the call has outlasted its timeout
		return driver.Reply{Begin: begin, End: clock.Now(), Status: wire.Code_INTERNAL}
	}
	return reply
}

func (w *Worker) programFor(q driver.Request) *cell.Program {
	w.mu.Lock()
	defer w.mu.Unlock()
	if q.Do == "connect" && (w.program == nil || !w.program.Running()) {
		if w.program != nil && !w.killed {
			w.t.Errorf("%s ended by itself: %s", w.Name, w.program.Stderr())
		}
		w.program, w.killed = cell.LaunchDriver(w.t, w.command, w.env), false
	}
	return w.program
}

// Signal signals the process, if there is one.
func (w *Worker) Signal(signal os.Signal) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.program != nil {
		w.killed = w.killed || signal == os.Kill
		w.program.Signal(signal)
	}
}
