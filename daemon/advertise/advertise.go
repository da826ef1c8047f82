// Package advertise chooses the address at which a member tells others to reach it.
package advertise

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"chubby/daemon/config"
	"chubby/daemon/datadir"
	"chubby/internal/hostport"
	"chubby/internal/resolve"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

const (
	resolveTimeout = 3 * time.Second
	// peerPatience is how long Await gives DNS for the other members' names, and its pause before it asks again.
	peerPatience = time.Second
)

// Choose returns the address that others are told. A member that listens on every interface
// picks the one that leads to peers, or failing that the host's only network.
func Choose(s config.Settings, peers []string) (string, error) {
	host, port := hostport.Split(s.ListenAddress(), "")
	if s.Advertise != "" {
		address := hostport.WithPort(string(s.Advertise), port)
		if host, port := hostport.Split(address, ""); hostport.IsWildcard(host) || port == "0" {
			return "", wire.Errorf(wire.Code_INVALID_ARGUMENT, "nobody can connect to %s; give --advertise the HOST:PORT at which others reach this member", address)
		}
		return address, nil
	}
	if !hostport.IsWildcard(host) {
		return s.ListenAddress(), nil
	}
	// The seeds include this host, and Debian gives a host's own name the address 127.0.1.1. So a peer on loopback
	// shows the way only if no other does, and not even then if the cell's seeds are names that other hosts use too.
	var loopback string
	for _, peer := range peers {
		switch ip, ok := routeTo(peer); {
		case ok && ip.IsLoopback():
			loopback = cmp.Or(loopback, ip.String())
		case ok:
			return net.JoinHostPort(ip.String(), port), nil
		}
	}
	own := ownAddresses()
	if loopback != "" && (s.SecretFile == "" || s.SeedsAreLoopback() || len(own) == 0) {
		return net.JoinHostPort(loopback, port), nil
	}
	if len(own) != 1 {
		return "", wire.Errorf(wire.Code_INVALID_ARGUMENT, "cannot tell at which address others reach this host (it has %q); give --advertise HOST:PORT", own)
	}
	return net.JoinHostPort(own[0], port), nil
}

// Await is Choose for a member that is starting, whose peers are its seeds and the addresses in its identity.
//
// It waits for DNS in one case only: the member listens on every interface, its host has several networks,
// and it knows the others by name alone.
func Await(ctx context.Context, s config.Settings, id datadir.Identity, log *slog.Logger) (string, error) {
	if s.Advertise != "" || !hostport.IsWildcard(hostport.Host(s.ListenAddress())) {
		return Choose(s, nil)
	}
	for complain := true; ; complain = false {
		peers, unresolved := resolvePeers(ctx, s, id)
		address, err := Choose(s, peers)
		if err == nil || unresolved == nil {
			return address, err
		}
		if complain {
			log.Warn("cannot resolve another member's name, which would show the network to use, and keeps trying; --advertise does without it", "error", unresolved)
		}
		if !wait.Sleep(ctx, peerPatience) {
			return "", ctx.Err()
		}
	}
}

// resolvePeers returns the peers' addresses that resolve promptly, and the error of one that does not.
func resolvePeers(ctx context.Context, s config.Settings, id datadir.Identity) (peers []string, unresolved error) {
	ctx, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	for _, peer := range slices.Concat(s.SeedAddresses(), cellAddresses(ctx, id)) {
		resolved, err := resolve.Address(ctx, peer)
		if err != nil {
			unresolved = err
		}
		for _, address := range resolved {
			peers = append(peers, address.String())
		}
	}
	return peers, unresolved
}

// cellAddresses returns the addresses that the cell had when the member was made. For a founder that is its
// own first address. If it began on loopback and now listens everywhere, that must not keep it on loopback.
func cellAddresses(ctx context.Context, id datadir.Identity) []string {
	addresses := id.Credentials.Addresses
	if founder := len(id.FirstContacts) == 0; founder && len(addresses) == 1 && IsLoopback(ctx, addresses[0]) {
		return nil
	}
	return addresses
}

// routeTo asks the system which of its addresses leads to a peer. It sends nothing there.
func routeTo(peer string) (ip net.IP, ok bool) {
	conn, err := net.DialTimeout("udp", peer, resolveTimeout)
	if err != nil {
		return nil, false
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).IP, true
}

// ownAddresses lists the host's addresses on real networks: those of IPv4, if it has any.
func ownAddresses() []string {
	interfaces, _ := net.Interfaces() // with none, Choose asks for --advertise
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

// IsLoopback reports whether an address means "this host" wherever it is used.
func IsLoopback(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", hostport.Host(address))
	return len(ips) > 0 && !slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !ip.IsLoopback() })
}

// CheckReachable refuses to advertise loopback to members that are on a network.
func CheckReachable(ctx context.Context, advertised string, peers []string) error {
	if !IsLoopback(ctx, advertised) {
		return nil
	}
	for _, peer := range peers {
		if !IsLoopback(ctx, peer) {
			return wire.Errorf(wire.Code_INVALID_ARGUMENT, "this member would advertise the loopback address %s, which the member at %s cannot reach; "+
				"give --listen (or --advertise) an address of this host on the cell's network, or --listen 0.0.0.0", advertised, peer)
		}
	}
	return nil
}
