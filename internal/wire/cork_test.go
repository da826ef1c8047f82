package wire

import (
	"net"
	"testing"
	"testing/synctest"
)

func TestCorkedFramesArriveInOrderWithTheOthers(t *testing.T) {
	for _, size := range []int{1, corkedBytes + 1, MaxFrameBytes} {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			sender, receiver := NewLink(near), NewLink(far)
			sender.Cork().Pull() // around nothing
			cork := sender.Cork()
			sender.Forward(0, make([]byte, size))
			if sender.Cork() != (Cork{}) {
				t.Fatal("a link took two corks")
			}
			go cork.Pull()
			synctest.Wait()
			sender.Forward(1, []byte("sent during that write"))
			sender.Finish()
			for want := range uint32(2) {
				if stream, _, err := receiver.Receive(); err != nil || stream != want {
					t.Fatalf("with %d bytes, frame %d: stream %d, %v", size, want, stream, err)
				}
			}
			if _, _, err := receiver.Receive(); err == nil {
				t.Fatal("the link is still open")
			}
		})
	}
}

// If Pull waited for this peer, the test would end in a deadlock.
func TestPullLeavesALargeFrameToTheWriter(t *testing.T) {
	synctest.Test(t, func(*testing.T) {
		unread, _ := net.Pipe()
		link := NewLink(unread)
		defer link.Close()
		cork := link.Cork()
		link.Forward(0, make([]byte, corkedBytes+1))
		cork.Pull()
	})
}
