package port

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
)

// Windows has numbers of its own for socket errors.
const (
	wsaAddressInUse      = syscall.Errno(10048)
	wsaConnectionRefused = syscall.Errno(10061)
)

// IsRefused reports whether a Dial failed because nothing listens at the address.
func IsRefused(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, wsaConnectionRefused)
}

// IsInUse reports whether Listen or Bind failed because another program has the port.
func IsInUse(err error) bool {
	return errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, wsaAddressInUse)
}

// Bind opens the same port for TCP and UDP.
func Bind(address string) (net.Listener, net.PacketConn, error) {
	const attempts = 100
	want, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot listen on %q: %w; give --listen as HOST:PORT", address, err)
	}
	for attempt := 1; ; attempt++ {
		tcp, err := net.ListenTCP("tcp", want)
		if err != nil {
			return nil, nil, explainBind(address, err)
		}
		udp, err := net.ListenUDP("udp", &net.UDPAddr{IP: want.IP, Zone: want.Zone, Port: tcp.Addr().(*net.TCPAddr).Port})
		if err == nil {
			return tcp, udp, nil
		}
		tcp.Close()
		if want.Port != 0 || attempt == attempts {
			return nil, nil, explainBind(address, err)
		}
	}
}

func explainBind(address string, err error) error {
	advice := "choose an address of this host with --listen"
	switch {
	case IsInUse(err):
		advice = "stop the program that uses the port (another chubby?), or choose another with --listen"
	case errors.Is(err, os.ErrPermission):
		advice = "choose a port above 1023 with --listen"
	}
	return fmt.Errorf("cannot listen on %s: %w; %s", address, err, advice)
}
