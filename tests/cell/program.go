package cell

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/wire"
)

const programVariable = "CELL_TEST_PROGRAM"

// Main is the TestMain of a package that starts programs. It also lets more tests run at once than
// there are processors, since they mostly wait for leases.
func Main(m *testing.M) {
	if options := os.Getenv(programVariable); options != "" {
		if err := runProgram(options); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	_ = flag.Set("test.parallel", "8") // the command line is read later, and wins
	m.Run()
}

// ProgramOptions are the client.Options of a Program.
type ProgramOptions struct {
	Cell, Credentials string
	Lease             time.Duration
	NoWitness         bool
}

// Program is a process with one session, which a test can pause or kill.
type Program struct {
	*Process
	orders  *json.Encoder
	answers int
}

// Order is one call for a Program to make.
type Order struct {
	Do        string // lock, hold (which only describes it), create (an ephemeral file), read, or write (guarded by the hold)
	Path      string
	LockDelay time.Duration
}

// Outcome is an Order's result, and how the program's latest hold stood after it.
type Outcome struct {
	Error     *client.Error
	Data      string
	Sequencer string
	Valid     bool
	Remaining time.Duration
}

// StartProgram runs the test's own binary as a Program. The package's TestMain must be Main.
func StartProgram(t testing.TB, options ProgramOptions) *Program {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	text, err := json.Marshal(options)
	must(t, err)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), programVariable+"="+string(text))
	stdin, err := cmd.StdinPipe()
	must(t, err)
	return &Program{Process: Launch(t, cmd), orders: json.NewEncoder(stdin)}
}

// Send gives an order without waiting.
func (p *Program) Send(order Order) {
	p.t.Helper()
	must(p.t, p.orders.Encode(order))
}

// Outcome waits for that of the next order.
func (p *Program) Outcome() (outcome Outcome) {
	p.t.Helper()
	p.answers++
	Eventually(p.t, "a program to answer", func() bool { return !p.Running() || strings.Count(p.Stdout(), "\n") >= p.answers })
	Expect(p.t, p.Running(), "the program has ended")
	must(p.t, json.Unmarshal([]byte(strings.Split(p.Stdout(), "\n")[p.answers-1]), &outcome))
	return outcome
}

// Must gives an order, and fails the test unless it succeeds.
func (p *Program) Must(order Order) Outcome {
	p.t.Helper()
	p.Send(order)
	outcome := p.Outcome()
	must(p.t, outcome.Error.Err())
	return outcome
}

func runProgram(text string) error {
	options := client.Options{Getenv: NoEnv, Timeout: Patience}
	var given ProgramOptions
	if err := json.Unmarshal([]byte(text), &given); err != nil {
		return err
	}
	options.Cell, options.Credentials, options.Lease, options.NoWitness = given.Cell, given.Credentials, given.Lease, given.NoWitness
	s, err := client.Connect(context.Background(), options)
	if err != nil {
		return err
	}
	p := program{session: s}
	for orders := json.NewDecoder(os.Stdin); err == nil; {
		var order Order
		if err = orders.Decode(&order); err == nil {
			err = json.NewEncoder(os.Stdout).Encode(p.obey(context.Background(), order))
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

type program struct {
	session *client.Session
	hold    *client.Hold
}

func (p *program) obey(ctx context.Context, order Order) Outcome {
	var data []byte
	var err error
	switch order.Do {
	case "lock":
		p.hold, err = p.session.Lock(ctx, order.Path, client.LockOptions{LockDelay: order.LockDelay})
	case "create":
		_, err = p.session.Create(ctx, order.Path, nil, client.CreateOptions{Ephemeral: true})
	case "read":
		data, _, err = p.session.Read(ctx, order.Path)
	case "write":
		_, err = p.session.Write(ctx, order.Path, []byte("from the program"), client.WriteOptions{Sequencer: p.hold.Sequencer()})
	case "hold":
	default:
		err = fmt.Errorf("no such order: %q", order.Do)
	}
	outcome := Outcome{Error: wire.ToError(err), Data: string(data)}
	if h := p.hold; h != nil {
		outcome.Sequencer, outcome.Valid, outcome.Remaining = h.Sequencer(), h.Valid(), h.Remaining()
	}
	return outcome
}
