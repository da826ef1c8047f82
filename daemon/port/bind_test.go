package port

import (
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"chubby/internal/sockerr"
)

// besideHyperV binds as Windows does when the next ports that it hands out lie in reserved blocks.
func besideHyperV() func(net.TCPAddr) (net.Listener, net.PacketConn, error) {
	const firstReserved, lastReserved = 50000, 50999
	next := firstReserved
	return func(at net.TCPAddr) (net.Listener, net.PacketConn, error) {
		if at.Port == 0 {
			at.Port, next = next, next+1
		}
		if at.Port >= firstReserved && at.Port <= lastReserved {
			return nil, nil, &net.OpError{Op: "listen", Net: "udp", Err: os.NewSyscallError("bind", syscall.Errno(10013) /* WSAEACCES */)}
		}
		return bindBoth(at)
	}
}

func TestAFreePortIsFoundBesideReservedBlocks(t *testing.T) {
	tcp, udp, err := bind("127.0.0.1:0", besideHyperV())
	if err != nil {
		t.Fatal(err)
	}
	defer tcp.Close()
	defer udp.Close()
	if tcp.Addr().String() != udp.LocalAddr().String() {
		t.Errorf("got %v for TCP and %v for UDP", tcp.Addr(), udp.LocalAddr())
	}
}

func TestAReservedPortIsNamedAsSuch(t *testing.T) {
	_, _, err := bind("127.0.0.1:50010", besideHyperV())
	if !sockerr.IsInUse(err) || !strings.Contains(err.Error(), "excludedportrange") {
		t.Errorf("got %v", err)
	}
}
