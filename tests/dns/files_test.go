package dns

import (
	"fmt"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

func TestServersComeAndGo(t *testing.T) {
	c, s := start(t)
	member := c.Members[0]
	g := startGateway(t, member.Tool)
	g.awaitLog("/services does not exist")
	g.await("web.chubby", "NXDOMAIN")

	a := member.Spawn("register", "/services/web/a", "10.0.0.1:80")
	cell.Write(t, s, "/services/web/b", "10.0.0.2:80\r\n")
	g.await("web.chubby", "10.0.0.1 10.0.0.2")
	g.expect("A.Web.chubby", "10.0.0.1")
	a.Kill()
	g.await("web.chubby", "10.0.0.2")
	g.expect("a.web.chubby", "NXDOMAIN")

	cell.Write(t, s, "/services/web/b", "10.0.0.3\n")
	g.await("web.chubby", "10.0.0.3")
	cell.OK(t, s.Delete(cell.Context(t), "/services/web/b", client.DeleteOptions{}))
	g.await("web.chubby", "NOERROR")
	cell.OK(t, s.Delete(cell.Context(t), "/services", client.DeleteOptions{Recursive: true}))
	g.await("web.chubby", "NXDOMAIN")
}

func TestAFileWithNoAddressIsSkippedWithOneLine(t *testing.T) {
	c, s := start(t)
	cell.Write(t, s, "/services/web/notes", "a secret")
	g := startGateway(t, c.Tool)
	for i := range 3 {
		address := fmt.Sprint("10.0.0.", i+1)
		cell.Write(t, s, "/services/web/notes", "a secret "+address)
		cell.Write(t, s, "/services/web/a", address)
		g.await("web.chubby", address)
	}
	cell.Write(t, s, "/services/web/last", "")
	g.awaitLog("skipping /services/web/last")
	log := g.Stderr()
	cell.Expect(t, strings.Count(log, "/services/web/notes") == 1 && !strings.Contains(log, "secret"), "the log is\n%s", log)
	g.expect("notes.web.chubby", "NOERROR")
}

func TestOtherRootDomainAndTTL(t *testing.T) {
	c, s := start(t)
	cell.Write(t, s, "/eu/web/a", "10.0.0.1:80")
	hold(t, s, "/eu/primary", "10.0.0.2:80")
	g := startGateway(t, c.Tool, "--root", "/eu/", "--domain", "Cell.Example.", "--ttl", "30")
	g.await("web.cell.example", "10.0.0.1")
	g.expect("web.chubby", "REFUSED")
	for name, want := range map[string]uint32{"web.cell.example": 30, "primary.cell.example": 0} {
		var reply *dns.Msg
		cell.Eventually(t, name, func() bool {
			reply = g.send("tcp", name, dns.TypeSRV)()
			return len(reply.Answer) == 1
		})
		cell.Expect(t, reply.Answer[0].Header().Ttl == want && reply.Extra[0].Header().Ttl == want, "want TTL %d:\n%v", want, reply)
	}
}

func TestTenThousandServers(t *testing.T) {
	c, s := start(t)
	const servers = 10_000
	for first := 0; first < servers; first += wire.MaxEditSteps {
		var txn client.Txn
		for i := first; i < min(servers, first+wire.MaxEditSteps); i++ {
			txn.Write(fmt.Sprint("/services/web/", i), fmt.Appendf(nil, "10.0.%d.%d:80", i/256, i%256), nil)
		}
		_, err := s.Commit(cell.Context(t), &txn)
		cell.OK(t, err)
	}
	g := startGateway(t, c.Tool)
	g.await("9999.web.chubby", "10.0.39.15")
	overUDP, overTCP := g.send("udp", "web.chubby", dns.TypeA)(), g.send("tcp", "web.chubby", dns.TypeA)()
	cell.Expect(t, overUDP.Truncated && len(overUDP.Answer) == 30, "over UDP:\n%v", overUDP)
	cell.Expect(t, !overTCP.Truncated && len(overTCP.Answer) > 4000, "%d records over TCP", len(overTCP.Answer))
	cell.OK(t, s.Delete(cell.Context(t), "/services/web/5000", client.DeleteOptions{}))
	g.await("5000.web.chubby", "NXDOMAIN")
}

func TestATreeThatIsTooLargeIsNotServedFromAnOldCopy(t *testing.T) {
	c, s := start(t)
	cell.Write(t, s, "/services/web/a", "10.0.0.1:80")
	g := startGateway(t, c.Tool)
	g.await("web.chubby", "10.0.0.1")
	for i := range wire.MaxTreeBytes / wire.MaxFileBytes {
		cell.Write(t, s, fmt.Sprint("/services/blobs/", i), strings.Repeat("x", wire.MaxFileBytes))
	}
	g.await("web.chubby", "SERVFAIL")
	g.awaitLog("answering SERVFAIL until /services can be read again")
	result := c.Run("dns", "--listen", "127.0.0.1:0")
	cell.Expect(t, result.Code != 0 && strings.Contains(result.Stderr, "/services"), "a gateway that starts then: %+v", result)
}

func TestAnAnswerShowsWholeTransactions(t *testing.T) {
	c, s := start(t)
	move := func(i int) error {
		var txn client.Txn
		txn.Write("/services/web/a", fmt.Appendf(nil, "10.0.1.%d", i), nil)
		txn.Write("/services/web/b", fmt.Appendf(nil, "10.0.2.%d", i), nil)
		_, err := s.Commit(t.Context(), &txn)
		return err
	}
	cell.OK(t, move(0))
	g := startGateway(t, c.Tool)
	g.await("web.chubby", "10.0.1.0 10.0.2.0")
	const moves = 100
	for i := 1; i <= moves; i++ {
		moved := cell.Background(func() (any, error) { return nil, move(i) })
		for ctx, a, b := cell.Context(t), 0, 0; a < i; cell.OK(t, ctx.Err()) {
			got := g.lookUp("web.chubby")
			_, err := fmt.Sscanf(got, "10.0.1.%d 10.0.2.%d", &a, &b)
			cell.Expect(t, err == nil && a == b, "an answer has %s", got)
		}
		_, err := moved()
		cell.OK(t, err)
	}
}

func TestQueriesMakeNoCallToTheCell(t *testing.T) {
	c, s := start(t)
	metrics := cell.FreeAddress()
	c.Members[0].Restart("--metrics", metrics)
	cell.Write(t, s, "/services/web/a", "10.0.0.1:80")
	hold(t, s, primaryPath, "10.0.0.2:5432")
	g := startGateway(t, c.Tool)
	g.await(primaryName, "10.0.0.2")
	// Confirming the holder takes fewer calls than this, even in the whole of cell.Patience.
	const rounds = 500
	before := cell.Metric(metrics, "chubby_queries_total")
	for i := range rounds {
		g.expect("web.chubby", "10.0.0.1")
		g.expect(fmt.Sprint(i, ".web.chubby"), "NXDOMAIN")
		g.lookUp(primaryName)
	}
	after := cell.Metric(metrics, "chubby_queries_total")
	cell.Expect(t, before > 0 && after >= before && after-before < rounds, "the cell's count of queries went from %v to %v", before, after)
}

func TestBadUsage(t *testing.T) {
	c, _ := start(t)
	for flag, want := range map[string]string{
		"--listen=53": "HOST:PORT", "--listen=": "HOST:PORT", "--listen=127.0.0.1:dns": "HOST:PORT",
		"--domain=a b": "bad domain", "--domain=": "bad domain", "--root=/a/../b": "/a/../b", "--ttl=1500ms": "whole seconds",
	} {
		args := []string{"dns", flag}
		if !strings.HasPrefix(flag, "--listen") {
			args = append(args, "--listen=127.0.0.1:0")
		}
		result := c.Run(args...)
		cell.Expect(t, result.Code == 64 && strings.Contains(result.Stderr, want), "%s: %+v", flag, result)
	}
	result := c.Run("dns", "--listen", startGateway(t, c.Tool).address)
	cell.Expect(t, result.Code != 0 && strings.Contains(result.Stderr, "--listen"), "on a port that is taken: %+v", result)
}
