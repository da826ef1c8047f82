package cell

import (
	"flag"
	"io"
	"os"
	"os/exec"
	"slices"
	"testing"

	"chubby/client"
	"chubby/internal/testkit/driver"
)

// GoDriver is a command line that runs the test's own binary as the Go driver. The package's
// TestMain must be Main, or begin with ServeIfGoDriver.
func GoDriver(t testing.TB) []string {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	return []string{self, driverArgument}
}

const driverArgument = "go-driver"

// ServeIfGoDriver does not return in a process that was started by GoDriver's command line.
func ServeIfGoDriver() {
	if slices.Equal(os.Args[1:], []string{driverArgument}) {
		driver.Serve()
		os.Exit(0)
	}
}

// Main is the TestMain of a package that starts programs. It also lets more tests run at once than
// there are processors, since they mostly wait for leases.
func Main(m *testing.M) {
	ServeIfGoDriver()
	_ = flag.Set("test.parallel", "8") // the command line is read later, and wins
	m.Run()
}

// Program is a client in a process of its own, which a test can pause or kill. Package driver has its calls.
type Program struct {
	*Process
	*driver.Conn
	Input   io.Closer // closing it lets the program end
	Session int       // that StartProgram has opened
}

// LaunchDriver starts the driver of any language, in the given environment.
func LaunchDriver(t testing.TB, command, env []string) *Program {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	input, err := cmd.StdinPipe()
	must(t, err)
	replies, output := io.Pipe()
	cmd.Env, cmd.Stdout = env, output
	p := &Program{Process: Launch(t, cmd), Conn: driver.NewConn(input, replies), Input: input}
	go func() {
		<-p.Done()
		output.Close()
	}()
	return p
}

// StartProgram starts a Go program with one session. Of the options it takes Cell, Credentials, Lease and NoWitness.
func StartProgram(t testing.TB, o client.Options) *Program {
	t.Helper()
	p := LaunchDriver(t, GoDriver(t), append(os.Environ(), "CHUBBY_CELL=", "CHUBBY_CREDENTIALS="))
	p.Session = p.Must(0, "connect", "cell", o.Cell, "credentials", o.Credentials,
		"lease_ms", o.Lease.Milliseconds(), "timeout_ms", Patience.Milliseconds(), "no_witness", o.NoWitness).ID
	return p
}

// Start sends a call without waiting. Its arguments are keys and values in turn.
func (p *Program) Start(on int, do string, arguments ...any) driver.Pending {
	return p.Send(driver.Request{On: on, Do: do, Fields: driver.Fields{}.With(arguments...)})
}

// Await returns a call's reply, and fails the test if there is none.
func (p *Program) Await(call driver.Pending) driver.Reply {
	p.t.Helper()
	reply, err := call.Wait(Patience)
	must(p.t, err)
	return reply
}

// Must makes a call, and fails the test unless it succeeds.
func (p *Program) Must(on int, do string, arguments ...any) driver.Reply {
	p.t.Helper()
	reply := p.Await(p.Start(on, do, arguments...))
	must(p.t, reply.Err())
	return reply
}
