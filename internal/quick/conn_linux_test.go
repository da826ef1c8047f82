package quick

import (
	"net"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// lateByte returns a connection on which a byte comes after some seconds. Another process sends it, since a timer in this
// one would wake the runtime.
func lateByte(t *testing.T, seconds string) net.Conn {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	ours, theirs := os.NewFile(uintptr(ends[0]), "ours"), os.NewFile(uintptr(ends[1]), "theirs")
	defer ours.Close()
	defer theirs.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		t.Fatal(err)
	}
	sender := exec.Command("sh", "-c", `sleep "$0"; echo`, seconds)
	if sender.Stdout = theirs; sender.Start() != nil {
		t.Fatal("cannot start a shell")
	}
	t.Cleanup(func() { conn.Close(); _ = sender.Wait() })
	return Conn(conn)
}

func TestProgramThatComputesAfterAWaitStillReadsItsOtherSockets(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	grant, renewal := lateByte(t, "1.2"), lateByte(t, "1.3")
	var renewed atomic.Bool
	go func() {
		_, err := renewal.Read(make([]byte, 1))
		renewed.Store(err == nil)
	}()
	if _, err := grant.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	for began := time.Now(); !renewed.Load(); {
		if time.Since(began) > 10*time.Second {
			t.Fatal("the busy goroutine was never preempted")
		}
	}
}
