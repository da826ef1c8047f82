// Package dns tests `chubby dns` on real daemons. With the tag resolvers, real programs ask it too.
package dns

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"chubby/client"
	"chubby/tests/cell"
)

func TestMain(m *testing.M) { cell.Main(m) }

// start returns a cell of one replica, and an administrator's session.
func start(t *testing.T) (*cell.Cell, *client.Session) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	return c, c.Members[0].Connect(client.Options{})
}

// gateway is a running `chubby dns`.
type gateway struct {
	*cell.Process
	t       *testing.T
	address string
}

var servingOn = regexp.MustCompile(`serving .* on (\S+)\n`)

func startGateway(t *testing.T, tool *cell.Tool, flags ...string) *gateway {
	t.Helper()
	g := &gateway{t: t, Process: tool.Spawn(append([]string{"dns", "--listen", "127.0.0.1:0"}, flags...)...)}
	cell.Eventually(t, "the gateway to listen", func() bool { return servingOn.MatchString(g.Stderr()) })
	g.address = servingOn.FindStringSubmatch(g.Stderr())[1]
	return g
}

// send returns what waits for the answer.
func (g *gateway) send(network, name string, qtype uint16) func() *dns.Msg {
	g.t.Helper()
	resolver := &dns.Client{Net: network, Timeout: cell.Patience}
	conn, err := resolver.Dial(g.address)
	cell.OK(g.t, err)
	deadline, _ := cell.Context(g.t).Deadline()
	cell.OK(g.t, conn.SetDeadline(deadline))
	cell.OK(g.t, conn.WriteMsg(new(dns.Msg).SetQuestion(dns.Fqdn(name), qtype)))
	return func() *dns.Msg {
		g.t.Helper()
		defer conn.Close()
		reply, err := conn.ReadMsg()
		cell.OK(g.t, err)
		return reply
	}
}

// addresses gives a reply's IPv4 addresses in order, or else its code.
func addresses(reply *dns.Msg) string {
	var ips []string
	for _, rr := range reply.Answer {
		ips = append(ips, rr.(*dns.A).A.String())
	}
	if slices.Sort(ips); len(ips) == 0 {
		return dns.RcodeToString[reply.Rcode]
	}
	return strings.Join(ips, " ")
}

func (g *gateway) lookUp(name string) string { return addresses(g.send("udp", name, dns.TypeA)()) }

func (g *gateway) expect(name, want string) {
	g.t.Helper()
	got := g.lookUp(name)
	cell.Expect(g.t, got == want, "%s gives %s, want %s\n%s", name, got, want, g.Stderr())
}

func (g *gateway) await(name, want string) {
	g.t.Helper()
	cell.Eventually(g.t, name+" to give "+want, func() bool { return g.lookUp(name) == want })
}

func (g *gateway) awaitLog(text string) {
	g.t.Helper()
	cell.Eventually(g.t, "the log to say "+text, func() bool { return strings.Contains(g.Stderr(), text) })
}

// hold takes a lock with a note.
func hold(t *testing.T, s *client.Session, path, note string) *client.Hold {
	t.Helper()
	return cell.Lock(t, s, path, client.LockOptions{Note: []byte(note)})
}
