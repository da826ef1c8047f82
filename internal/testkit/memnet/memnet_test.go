package memnet

import (
	"errors"
	"io"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

var there = Route{"a", "b"}

func TestWhatIsSentOnABlockedRouteArrivesOnceItOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := New(Options{Latency: time.Millisecond})
		near, far := n.Pipe(there)
		time.AfterFunc(time.Second, n.Block(Route{Any, "b"}))
		start := time.Now()
		_, _ = near.Write([]byte("one "))
		_, _ = near.Write([]byte("two"))
		near.Close()
		if got, err := io.ReadAll(far); string(got) != "one two" || err != nil || time.Since(start) != time.Second {
			t.Errorf("read %q, %v after %v", got, err, time.Since(start))
		}
	})
}

func TestAWriterWaitsForItsReaderAndForASlowRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := New(Options{WindowBytes: 10_000})
		n.Impose(Fault{BytesPerSecond: 10_000}, there)
		near, far := n.Pipe(there)
		_ = near.SetWriteDeadline(time.Now().Add(time.Minute))
		if written, err := near.Write(make([]byte, 50_000)); written != 10_000 || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("with no reader, wrote %d bytes: %v", written, err)
		}
		_ = near.SetWriteDeadline(time.Time{})
		start := time.Now()
		go func() { _, _ = near.Write(make([]byte, 40_000)); near.Close() }()
		if size, _ := io.Copy(io.Discard, far); size != 50_000 || time.Since(start) != 4*time.Second {
			t.Errorf("read %d bytes in %v", size, time.Since(start))
		}
	})
}

func TestADialIsRefusedOrDiverted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := New(Options{})
		from, port := n.Listen("a", "raft"), n.Listen("c", "raft")
		if _, err := from.Dial(t.Context(), "b"); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("with no port: %v", err)
		}
		n.Impose(Fault{DivertedTo: "c"}, there)
		near, err := from.Dial(t.Context(), "b")
		if _, host, _ := port.Accept(); err != nil || host != "a" {
			t.Fatalf("c was dialled by %q: %v", host, err)
		}
		n.Impose(Fault{Rejected: true}, Route{"a", "c"})
		if _, err := near.Write([]byte("x")); err == nil {
			t.Error("a firewall left a connection open")
		}
		if _, err := from.Dial(t.Context(), "c"); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("through a firewall: %v", err)
		}
	})
}
