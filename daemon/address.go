package daemon

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"chubby/internal/wire"
)

const resolveTimeout = 3 * time.Second

// listenAddress returns HOST:PORT.
func (s Settings) listenAddress() string { return s.Listen.withPort(wire.DefaultPort) }

// bound returns the settings with the port that listening really got, since 0 asks for any.
func (s Settings) bound(addr net.Addr) Settings {
	host, _ := s.Listen.split()
	s.Listen = Address(net.JoinHostPort(host, strconv.Itoa(addr.(*net.TCPAddr).Port)))
	return s
}

// advertised returns the address that others are told. A member that listens on every interface
// picks the one that leads to peers, or failing that the host's only network.
func (s Settings) advertised(peers []string) (string, error) {
	host, port := Address(s.listenAddress()).split()
	if s.Advertise != "" {
		address := s.Advertise.withPort(port)
		if host, port := Address(address).split(); isWildcard(host) || port == "0" {
			return "", invalid("nobody can connect to %s; give --advertise the HOST:PORT at which others reach this member", address)
		}
		return address, nil
	}
	if !isWildcard(host) {
		return s.listenAddress(), nil
	}
	for _, peer := range peers {
		if ip, ok := routeTo(peer); ok {
			return net.JoinHostPort(ip, port), nil
		}
	}
	own := ownAddresses()
	if len(own) != 1 {
		return "", invalid("cannot tell at which address others reach this host (it has %q); give --advertise HOST:PORT", own)
	}
	return net.JoinHostPort(own[0], port), nil
}

// landmarks returns addresses on the cell's network. A founder has only its own first address, which
// shows no network if it was loopback.
func (id identity) landmarks(ctx context.Context) []string {
	if founder := len(id.firstContacts) == 0; founder && len(id.Addresses) == 1 && isLoopback(ctx, id.Addresses[0]) {
		return nil
	}
	return id.Addresses
}

func isWildcard(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "" || err == nil && ip.IsUnspecified()
}

// routeTo asks the system which of its addresses leads to a peer. It sends nothing there.
func routeTo(peer string) (ip string, ok bool) {
	conn, err := net.DialTimeout("udp", peer, resolveTimeout)
	if err != nil {
		return "", false
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).IP.String(), true
}

// ownAddresses lists the host's addresses on real networks: those of IPv4, if it has any.
func ownAddresses() []string {
	interfaces, _ := net.Interfaces() // none leads to a clear error
	var v4, v6 []string
	for _, link := range interfaces {
		forGuests := slices.ContainsFunc([]string{"docker", "podman", "br-", "veth", "virbr", "cni", "lxc", "lxd"},
			func(prefix string) bool { return strings.HasPrefix(link.Name, prefix) })
		if link.Flags&net.FlagUp == 0 || forGuests {
			continue
		}
		addresses, _ := link.Addrs()
		for _, address := range addresses {
			switch network, ok := address.(*net.IPNet); {
			case !ok || !network.IP.IsGlobalUnicast():
			case network.IP.To4() != nil:
				v4 = append(v4, network.IP.String())
			default:
				v6 = append(v6, network.IP.String())
			}
		}
	}
	if len(v4) > 0 {
		return v4
	}
	return v6
}

// isLoopback reports whether an address means "this host" wherever it is used.
func isLoopback(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	host, _ := Address(address).split()
	ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	return len(ips) > 0 && !slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !ip.IsLoopback() })
}

// checkReachable refuses to advertise loopback to members that are on a network.
func checkReachable(ctx context.Context, advertised string, peers []string) error {
	if !isLoopback(ctx, advertised) {
		return nil
	}
	for _, peer := range peers {
		if !isLoopback(ctx, peer) {
			return invalid("this member would advertise the loopback address %s, which the member at %s cannot reach; "+
				"give --listen (or --advertise) an address of this host on the cell's network, or --listen 0.0.0.0", advertised, peer)
		}
	}
	return nil
}
