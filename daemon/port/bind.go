package port

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"

	"chubby/internal/sockerr"
)

// Bind opens the same port for TCP and UDP. Port 0 asks for any that is free.
func Bind(address string) (net.Listener, net.PacketConn, error) {
	return bind(address, bindBoth)
}

func bind(address string, open func(net.TCPAddr) (net.Listener, net.PacketConn, error)) (net.Listener, net.PacketConn, error) {
	const attempts, firstDynamicPort, dynamicPorts = 100, 49152, 16384
	want, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot listen on %q: %w; give --listen as HOST:PORT", address, err)
	}
	for attempt, at := 1, *want; ; attempt++ {
		tcp, udp, err := open(at)
		if err == nil {
			return tcp, udp, nil
		}
		if want.Port != 0 || !sockerr.IsInUse(err) || attempt == attempts {
			return nil, nil, explainBind(address, err)
		}
		// Windows hands out TCP ports in order, and Hyper-V reserves UDP ports by the hundred.
		// Asking the system again would only give the next port of the same block.
		at.Port = firstDynamicPort + rand.IntN(dynamicPorts)
	}
}

func bindBoth(at net.TCPAddr) (net.Listener, net.PacketConn, error) {
	tcp, err := net.ListenTCP("tcp", &at)
	if err != nil {
		return nil, nil, err
	}
	udp, err := net.ListenUDP("udp", &net.UDPAddr{IP: at.IP, Zone: at.Zone, Port: tcp.Addr().(*net.TCPAddr).Port})
	if err != nil {
		tcp.Close()
		return nil, nil, err
	}
	return tcp, udp, nil
}

func explainBind(address string, err error) error {
	advice := "choose an address of this host with --listen"
	switch {
	case sockerr.IsReserved(err):
		advice = "the port is reserved (see `netsh interface ipv4 show excludedportrange tcp`, and udp) or another program's; choose another with --listen"
	case sockerr.IsInUse(err):
		advice = "stop the program that uses the port (another chubby?), or choose another with --listen"
	case errors.Is(err, os.ErrPermission):
		advice = "choose a port above 1023 with --listen"
	}
	return fmt.Errorf("cannot listen on %s: %w; %s", address, err, advice)
}
