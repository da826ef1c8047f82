package cell

import (
	"errors"
	"net"
	"os/exec"
)

// On Windows the harness starts and kills daemons. Faults need Linux.

const binaryName = "chubby.exe"

func startBound(cmd *exec.Cmd) error { return cmd.Start() }

// Pause fails the test.
func (p *Process) Pause() { p.t.Fatal("pausing a process needs Linux") }

// Resume fails the test.
func (p *Process) Resume() { p.Pause() }

func exclusively(_ string, job func() error) error { return job() }

func diallerOf(net.Conn, []*Process) (*Process, error) {
	return nil, errors.New("a proxied cell needs Linux")
}
