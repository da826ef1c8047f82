package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"chubby/internal/local"
	"chubby/internal/wire"
)

const (
	patience = 60 * time.Second
	testKey  = 99
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// TestMain doubles as a witnessed client, which hangs up once it is answered
// and lives until its standard input ends.
func TestMain(m *testing.M) {
	address := os.Getenv("RELAY_TEST_DIAL")
	if address == "" {
		os.Exit(m.Run())
	}
	conn := must(local.Dial(context.Background(), address))
	link := wire.NewLink(conn)
	link.Send(0, helloMessage(ownHello()))
	_, _, _ = link.Receive()
	conn.Close()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func ownHello() *wire.Hello {
	return &wire.Hello{Version: wire.Version, Key: testKey, Witness: true, Pid: uint32(os.Getpid()), PidNamespace: local.PIDNamespace()}
}

func welcome(session uint64) *wire.ServerMessage {
	return &wire.ServerMessage{Body: &wire.ServerMessage_Welcome{Welcome: &wire.Welcome{Session: session, Witnessed: true}}}
}

var expired = &wire.ServerMessage{Body: &wire.ServerMessage_Refusal{Refusal: &wire.Error{Code: wire.Code_SESSION_EXPIRED}}}

// rig is a real relay on a real socket; the test plays master and clients.
type rig struct {
	*Relay
	t       testing.TB
	address string
	routes  chan Route
}

func newRig(t testing.TB, adjust ...func(*timing)) *rig {
	r := &rig{t: t, address: local.DataAddress(t.TempDir()), routes: make(chan Route)}
	timing := timing{hello: time.Hour, probe: time.Hour, outage: time.Hour, absent: time.Hour}
	for _, f := range adjust {
		f(&timing)
	}
	r.Relay = Start(Config{
		Upstream: r, timing: timing,
		Status: func(context.Context) *wire.Status { return &wire.Status{AnsweredBy: "here"} },
	})
	r.ServeSocket(must(local.Listen(r.address, "")))
	t.Cleanup(r.Stop)
	return r
}

func (r *rig) Route(ctx context.Context) (Route, error) {
	select {
	case route := <-r.routes:
		return route, nil
	case <-ctx.Done():
		return Route{}, ctx.Err()
	}
}

func (r *rig) Detour(context.Context) (Route, error) { return Route{}, errors.ErrUnsupported }

func (r *rig) Stretch(pause time.Duration) time.Duration { return pause }

// end is the test's end of a connection.
type end struct {
	*wire.Link
	t       testing.TB
	changed chan struct{}
}

func (r *rig) newEnd(conn net.Conn) *end {
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	e := &end{wire.NewLink(conn), r.t, make(chan struct{})}
	r.t.Cleanup(e.Close)
	return e
}

// elect plays a master that does not share the link, as under cell version 1.
func (r *rig) elect(adopt func(*wire.Link, *wire.Hello, func(*wire.ServerMessage))) *end {
	here, there := net.Pipe()
	master := r.newEnd(there)
	r.routes <- Route{Conn: here, Changed: master.changed, Adopt: adopt}
	routed := r.routed.Next()
	stream, _ := master.hello()
	master.Send(stream, &wire.ServerMessage{Body: &wire.ServerMessage_Refusal{Refusal: wire.TooOld(wire.CellVersion2, nil)}})
	<-routed
	return master
}

func (r *rig) dial(hello *wire.Hello) *end {
	c := r.newEnd(must(local.Dial(r.t.Context(), r.address)))
	if hello != nil {
		c.Send(0, helloMessage(hello))
	}
	return c
}

func (r *rig) spawn() *os.Process {
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), "RELAY_TEST_DIAL="+r.address)
	must(cmd.StdinPipe())
	if err := cmd.Start(); err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return cmd.Process
}

func (r *rig) awaitWitnessed(want int) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); r.witnessedCount() != want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("%d sessions are witnessed, want %d", r.witnessedCount(), want)
		}
	}
}

func (r *rig) witnessedCount() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.witnessed)
}

func (e *end) next() (uint32, []byte) {
	e.t.Helper()
	stream, payload, err := e.Receive()
	if err != nil {
		e.t.Fatal(err)
	}
	return stream, payload
}

func (e *end) want(stream uint32, payload string) {
	e.t.Helper()
	if gotStream, got := e.next(); gotStream != stream || string(got) != payload {
		e.t.Fatalf("got %q on stream %d, want %q on %d", got, gotStream, payload, stream)
	}
}

func (e *end) hello() (uint32, *wire.Hello) {
	e.t.Helper()
	var m wire.ClientMessage
	stream, payload := e.next()
	if m.UnmarshalVT(payload) != nil || m.GetHello() == nil {
		e.t.Fatalf("got %q, want a Hello", payload)
	}
	return stream, m.GetHello()
}

func (e *end) message() *wire.ServerMessage {
	e.t.Helper()
	m := &wire.ServerMessage{}
	if _, payload := e.next(); m.UnmarshalVT(payload) != nil {
		e.t.Fatalf("got %q", payload)
	}
	return m
}

func (e *end) wantClosed() {
	e.t.Helper()
	if _, payload, err := e.Receive(); err == nil || os.IsTimeout(err) {
		e.t.Fatalf("got %q and %v, want the connection closed", payload, err)
	}
}
