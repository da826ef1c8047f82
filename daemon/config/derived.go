package config

import (
	"net"
	"runtime"
	"strconv"
	"time"

	"chubby/internal/hostport"
	"chubby/internal/local"
	"chubby/internal/wire"
)

const defaultMetricsPort = "7471"

// ListenAddress returns the member's port as HOST:PORT.
func (s Settings) ListenAddress() string {
	return hostport.WithPort(string(s.Listen), wire.DefaultPort)
}

// MetricsAddress returns HOST:PORT, provided that Metrics is set.
func (s Settings) MetricsAddress() string {
	return hostport.WithPort(string(s.Metrics), defaultMetricsPort)
}

// SeedAddresses returns each seed as HOST:PORT.
func (s Settings) SeedAddresses() (seeds []string) {
	for _, seed := range s.Seeds {
		seeds = append(seeds, hostport.WithPort(string(seed), wire.DefaultPort))
	}
	return seeds
}

// SeedsAreLoopback reports whether every seed is localhost or a loopback address, and so no other host.
func (s Settings) SeedsAreLoopback() bool {
	for _, seed := range s.SeedAddresses() {
		if name := hostport.Host(seed); name != "localhost" && !net.ParseIP(name).IsLoopback() {
			return false
		}
	}
	return true
}

// ListenForSeeds returns where a host with a secret listens unless it is told: on every interface if a seed may
// be another host, and on the port that all the seeds have.
func (s Settings) ListenForSeeds() Address {
	host, ports := "0.0.0.0", map[string]bool{}
	if s.SeedsAreLoopback() {
		host = "127.0.0.1"
	}
	for _, seed := range s.Seeds {
		_, port := hostport.Split(string(seed), wire.DefaultPort)
		ports[port] = true
	}
	if len(ports) == 1 {
		_, port := hostport.Split(s.SeedAddresses()[0], "")
		return Address(net.JoinHostPort(host, port))
	}
	return Address(net.JoinHostPort(host, wire.DefaultPort))
}

// BoundTo returns the settings with the port that listening really got, since 0 asks for any.
func (s Settings) BoundTo(addr net.Addr) Settings {
	s.Listen = Address(net.JoinHostPort(hostport.Host(string(s.Listen)), strconv.Itoa(addr.(*net.TCPAddr).Port)))
	return s
}

// SocketAddress returns where the member in a data folder serves its host's programs, as --cell takes it.
func (s Settings) SocketAddress(dir string) string {
	switch socket := string(s.Socket); {
	case socket == "":
		return local.DataAddress(dir)
	case local.IsAddress(socket):
		return socket
	case runtime.GOOS == "windows":
		return "pipe:" + socket
	default:
		return "unix:" + socket
	}
}

// AnswerTimeout is how long another member may take to answer before it counts as out of reach.
func (s Settings) AnswerTimeout() time.Duration {
	return max(4*time.Duration(s.FailoverTimeout), time.Second)
}
