package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// TestMain doubles as a client: it states its pid and namespace, hangs up when
// it gets a byte, and lives until its standard input ends.
func TestMain(m *testing.M) {
	address := os.Getenv("LOCAL_TEST_DIAL")
	if address == "" {
		os.Exit(m.Run())
	}
	conn := must(Dial(context.Background(), address))
	fmt.Fprintln(conn, os.Getpid(), PIDNamespace())
	_, _ = conn.Read(make([]byte, 1))
	conn.Close()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func serve(t *testing.T, address string) net.Listener {
	l := must(Listen(address, ""))
	t.Cleanup(func() { l.Close() })
	return l
}

type child struct {
	*exec.Cmd
	conn      net.Conn
	peer      Peer
	pid       uint32
	namespace uint64
}

func startChild(t *testing.T, prepare func(*exec.Cmd)) *child {
	address := DataAddress(t.TempDir())
	l := serve(t, address)
	c := &child{Cmd: exec.Command(must(os.Executable()))}
	c.Env = append(os.Environ(), "LOCAL_TEST_DIAL="+address)
	must(c.StdinPipe())
	prepare(c.Cmd)
	if err := c.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = c.Process.Kill(), c.Wait() })
	c.conn = must(l.Accept())
	c.peer = must(Identify(c.conn))
	t.Cleanup(func() { c.conn.Close(); c.peer.Process.Close() })
	must(fmt.Fscanln(c.conn, &c.pid, &c.namespace))
	return c
}

func TestPeerIsWhatTheSystemSays(t *testing.T) {
	c := startChild(t, func(*exec.Cmd) {})
	if p := c.peer; !p.Privileged || p.User == "" || strings.HasPrefix(p.User, "container:") || int(p.PID) != c.Process.Pid {
		t.Errorf("our own child is %+v", p)
	}
	if !c.peer.Is(c.pid, c.namespace) || c.peer.Is(c.pid+1, c.namespace) || c.peer.Is(c.pid, c.namespace+1) || (Peer{}).Is(0, 0) {
		t.Errorf("%+v against pid %d in %d", c.peer, c.pid, c.namespace)
	}
}

func TestOnlyDeathEndsTheWait(t *testing.T) {
	c := startChild(t, func(*exec.Cmd) {})
	dead := make(chan bool, 1)
	go func() { dead <- c.peer.Process.Wait() }()
	must(c.conn.Write([]byte{0}))
	_, _ = io.Copy(io.Discard, c.conn)
	select {
	case <-dead:
		t.Fatal("a closed socket was taken for death")
	case <-time.After(50 * time.Millisecond):
	}
	_ = c.Process.Kill()
	if !<-dead {
		t.Error("death was not proved")
	}
}

func TestCloseIsNoProof(t *testing.T) {
	c := startChild(t, func(*exec.Cmd) {})
	time.AfterFunc(10*time.Millisecond, c.peer.Process.Close)
	if c.peer.Process.Wait() {
		t.Error("a living process was reported dead")
	}
}

func TestALiveSocketIsNotTakenOver(t *testing.T) {
	address := DataAddress(t.TempDir())
	first := serve(t, address)
	if _, err := Listen(address, ""); !errors.Is(err, errInUse) {
		t.Errorf("a second daemon: %v", err)
	}
	first.Close()
	if _, err := Dial(t.Context(), address); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("dialling after Close: %v", err)
	}
	serve(t, address)
}

func TestBadAddresses(t *testing.T) {
	for _, address := range []string{"", scheme, "localhost:7470"} {
		if _, err := Dial(t.Context(), address); !errors.Is(err, os.ErrInvalid) {
			t.Errorf("%q: %v", address, err)
		}
	}
	if _, err := Listen(DataAddress(t.TempDir()), "no such group"); err == nil || !strings.Contains(err.Error(), "must exist") {
		t.Errorf("an unknown group: %v", err)
	}
}
