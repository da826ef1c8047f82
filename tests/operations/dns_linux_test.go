package operations

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"chubby/client"
	"chubby/tests/cell"
)

// nameServer is DNS for the daemons of a test that has a network of its own. Every name that it
// knows is the address that the test's members listen on.
type nameServer struct{ mood atomic.Value }

const (
	answering = "answering"
	denying   = "denying"
	silent    = "silent"
)

// startNameServer returns nil once it has run the test in a network of its own.
func startNameServer(t *testing.T) *nameServer {
	t.Parallel()
	if os.Getenv(namespaceVariable) == "" {
		rerunWith(t, syscall.CLONE_NEWNET)
		return nil
	}
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{Port: 53})
	cell.OK(t, err)
	t.Cleanup(func() { conn.Close() })
	raiseLoopback(t)
	replaceSystemFile(t, "/etc/resolv.conf", "nameserver 127.0.0.1\noptions timeout:30\n")
	replaceSystemFile(t, "/etc/nsswitch.conf", "hosts: dns\n")
	s := &nameServer{}
	s.mood.Store(answering)
	go s.serve(conn, netip.MustParseAddrPort(cell.FreeAddress()).Addr())
	return s
}

func (s *nameServer) serve(conn net.PacketConn, host netip.Addr) {
	serveNames(conn, func(m *dnsmessage.Message) bool {
		mood := s.mood.Load()
		if answerWith(m, host); mood == denying {
			m.Answers, m.RCode = nil, dnsmessage.RCodeNameError
		}
		return mood != silent
	})
}

// serveNames lets answer turn each question into its reply, and say whether to send that.
func serveNames(conn net.PacketConn, answer func(*dnsmessage.Message) bool) {
	for buffer := make([]byte, 4096); ; {
		n, from, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		var m dnsmessage.Message
		if m.Unpack(buffer[:n]) != nil || !answer(&m) {
			continue
		}
		if reply, err := m.Pack(); err == nil {
			_, _ = conn.WriteTo(reply, from)
		}
	}
}

// byName returns a loopback address with a name in place of its IP.
func byName(name, address string) string {
	return fmt.Sprintf("%s.test.:%d", name, netip.MustParseAddrPort(address).Port())
}

func TestMemberWaitsForItsOwnNameToListenOn(t *testing.T) {
	dns := startNameServer(t)
	if dns == nil {
		return
	}
	m := cell.Start(t, cell.Options{Replicas: 1}).Members[0]
	m.Stop()
	waiting := func() *cell.Process {
		p := m.Spawn("serve", "--data", m.Dir, "--listen", byName(m.Name, m.Listen))
		cell.Eventually(t, "a complaint", func() bool { return !p.Running() || strings.Contains(p.Stderr(), "keeps trying") })
		cell.Expect(t, p.Running(), "the member has exited")
		return p
	}
	dns.mood.Store(denying)
	stopsCleanly(t, waiting())
	waiting()
	dns.mood.Store(answering)
	cell.Write(t, m.Connect(long), "/f", "served")
}

func TestMemberServesBeforeItsOtherNamesResolve(t *testing.T) {
	dns := startNameServer(t)
	if dns == nil {
		return
	}
	c := cell.Start(t, cell.Options{Replicas: 1})
	m, metrics := c.Members[0], cell.FreeAddress()
	for _, mood := range []string{silent, denying} {
		dns.mood.Store(mood)
		m.Restart("--advertise", byName(m.Name, m.Listen), "--metrics", byName("metrics", metrics), "--seeds", "seed.test.")
		cell.Write(t, m.Connect(long), "/f", mood)
	}
	dns.mood.Store(answering)
	cell.Eventually(t, "the metrics", func() bool { return cell.Metric(metrics, "chubby_is_master") == 1 })
	c.AddAgent() // which only gossip shows as alive
}

func TestFailOverNeedsNoNameServer(t *testing.T) {
	dns := startNameServer(t)
	if dns == nil {
		return
	}
	c := cell.Start(t, cell.Options{Agents: 1})
	for _, m := range c.Members {
		m.Restart("--advertise", byName(m.Name, m.Listen))
		c.WaitReady()
	}
	for _, m := range c.Members {
		cell.Eventually(t, m.Name+" to know everyone by name", func() bool {
			book, _ := os.ReadFile(filepath.Join(m.Dir, "member", "addresses.json"))
			return strings.Count(string(book), ".test.") == len(c.Members)
		})
	}
	s := c.Member("a1").Connect(client.Options{Lease: long.Lease})
	hold := cell.Lock(t, s, "/l", exclusive)

	master := c.Master()
	dns.mood.Store(silent)
	master.Kill()
	cell.Write(t, s, "/f", "served")
	cell.Stands(t, s, hold)
	for _, m := range c.Running() {
		m.Stop()
	}
}
