package operations

import (
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"chubby/tests/cell"
)

// addAddress gives a new network namespace an address that is not loopback.
func addAddress(t *testing.T, ip string) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	cell.OK(t, err)
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo:1")
	cell.OK(t, err)
	cell.OK(t, request.SetInet4Addr(net.ParseIP(ip).To4()))
	cell.OK(t, unix.IoctlIfreq(socket, unix.SIOCSIFADDR, request))
}

// That is how Debian and Ubuntu write /etc/hosts, and a replica's own name is always among its seeds.
func TestHostWhoseOwnNameIsLoopbackAdvertisesItsNetwork(t *testing.T) {
	t.Parallel()
	if os.Getenv(namespaceVariable) == "" {
		rerunWith(t, syscall.CLONE_NEWNET)
		return
	}
	const network = "192.0.2.1"
	raiseLoopback(t)
	addAddress(t, network)
	replaceSystemFile(t, "/etc/nsswitch.conf", "hosts: files\n")
	replaceSystemFile(t, "/etc/hosts", "127.0.1.1 ash\n"+network+" birch\n")
	for _, seeds := range [][]string{{"ash:7001"}, {"ash:7002", "birch:7003"}} {
		c := cell.Plan(t, cell.Options{Replicas: len(seeds)})
		for range 2 { // to found the cell, and to start again
			for i, m := range c.Members {
				_, port, _ := net.SplitHostPort(seeds[i])
				m.Address = net.JoinHostPort(network, port)
				m.Launch("--listen", ":"+port, "--seeds", strings.Join(seeds, ","), "--expect", strconv.Itoa(len(seeds)))
			}
			for _, m := range c.Members {
				cell.Eventually(t, m.Name+" to serve or end", func() bool { return strings.Contains(m.Log(), "msg=serving") || !m.Running() })
				cell.Expect(t, strings.Contains(m.Log(), " address="+m.Address+" socket="), "with the seeds %q, %s logs:\n%s", seeds, m.Name, m.Log())
			}
			for _, m := range c.Members {
				m.Stop()
			}
		}
	}
}
