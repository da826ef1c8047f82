package quick

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func pair(t *testing.T) (ours net.Conn, theirs *net.TCPConn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	dialled, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	accepted, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dialled.Close(); accepted.Close() })
	return Conn(dialled), accepted.(*net.TCPConn)
}

func TestMoreThanTheKernelHoldsArrivesWholeAndThenEnds(t *testing.T) {
	ours, theirs := pair(t)
	sent := make([]byte, 32<<20)
	_, _ = rand.Read(sent)
	go func() {
		_, _ = io.CopyN(theirs, theirs, int64(len(sent)))
		theirs.Close()
	}()
	go func() { _, _ = ours.Write(sent) }()
	if got, err := io.ReadAll(ours); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes of %d: %v", len(got), len(sent), err)
	}
}

func TestDeadlinesEndWaitsAndLeaveTheConnectionUsable(t *testing.T) {
	ours, theirs := pair(t)
	_ = ours.SetDeadline(time.Now().Add(10 * time.Millisecond))
	if _, err := ours.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) || !os.IsTimeout(err) {
		t.Fatalf("the read gave %v", err)
	}
	_ = ours.SetDeadline(time.Now().Add(50 * time.Millisecond))
	n, err := ours.Write(make([]byte, 64<<20))
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the write gave %v", err)
	}
	_ = ours.SetDeadline(time.Time{})
	go func() {
		_, _ = ours.Write([]byte("end"))
		ours.Close()
	}()
	if got, err := io.ReadAll(theirs); err != nil || len(got) != n+3 || string(got[n:]) != "end" {
		t.Errorf("the write counted %d bytes, and %d have come: %v", n, len(got), err)
	}
}

func TestAResetIsNoCleanEndAndClosingEndsAWait(t *testing.T) {
	ours, theirs := pair(t)
	_ = theirs.SetLinger(0)
	theirs.Close()
	var failure *net.OpError
	if _, err := ours.Read(make([]byte, 1)); !errors.As(err, &failure) || failure.Op != "read" {
		t.Errorf("the read gave %v", err)
	}
	if _, err := ours.Write([]byte("x")); !errors.As(err, &failure) || failure.Op != "write" {
		t.Errorf("the write gave %v", err)
	}
	ours, _ = pair(t)
	time.AfterFunc(time.Millisecond, func() { ours.Close() })
	if _, err := ours.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("the read gave %v", err)
	}
}
