package dns

import (
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"chubby/client"
	"chubby/tests/cell"
)

// holderLife is the longest that the manual lets a holder be named after the cell last confirmed it.
const holderLife = time.Second

func TestAnOutageKeepsFilesAndNamesNoHolder(t *testing.T) {
	c, _ := start(t)
	member, s := c.Members[0], c.Members[0].Connect(client.Options{Lease: time.Minute})
	cell.Write(t, s, "/services/web/a", "10.0.0.1:80")
	hold(t, s, primaryPath, "10.0.0.2:5432")
	g := startGateway(t, c.Tool)
	g.await("web.chubby", "10.0.0.1")
	g.await(primaryName, "10.0.0.2")

	member.Kill()
	g.awaitLog("out of reach")
	late := startGateway(t, c.Tool)
	time.Sleep(holderLife)
	g.expect("web.chubby", "10.0.0.1")
	g.expect("mail.chubby", "NXDOMAIN")
	g.expect(primaryName, "SERVFAIL")
	late.expect("web.chubby", "SERVFAIL")

	member.Start()
	cell.Write(t, s, "/services/web/b", "10.0.0.3:80")
	for _, g := range []*gateway{g, late} {
		g.await("web.chubby", "10.0.0.1 10.0.0.3")
		g.await(primaryName, "10.0.0.2")
	}
	g.awaitLog("present files again")
}

// The gateway's connection stays open and its lease runs on, so nothing tells it that the lock has moved.
func TestADeposedHolderIsNotNamedByAGatewayThatMissedIt(t *testing.T) {
	for name, paused := range map[string]bool{"cut off": false, "paused": true} {
		t.Run(name, func(t *testing.T) {
			c, s := start(t)
			cell.Write(t, s, "/services/web/a", "10.0.0.9:80")
			old := hold(t, s, primaryPath, "10.0.0.1:5432")
			proxy := c.Members[0].SocketProxy()
			g := startGateway(t, c.Members[0].With("CHUBBY_CELL="+proxy.Address))
			g.await(primaryName, "10.0.0.1")

			if paused {
				g.Pause()
			}
			proxy.Drop(cell.BothWays)
			cell.OK(t, old.Release(cell.Context(t)))
			hold(t, s, primaryPath, "10.0.0.2:5432")
			time.Sleep(holderLife)
			answer := g.send("udp", primaryName, dns.TypeA)
			if paused {
				g.Resume()
			}
			got := addresses(answer())
			cell.Expect(t, got == "SERVFAIL", "the primary is said to be %s", got)
			g.expect("web.chubby", "10.0.0.9")

			proxy.Heal()
			g.await(primaryName, "10.0.0.2")
		})
	}
}

func TestALockDelayKeepsAFailedHolderFromBeingNamedBesideItsSuccessor(t *testing.T) {
	c, s := start(t)
	old := c.Members[0].Connect(client.Options{})
	cell.Lock(t, old, primaryPath, client.LockOptions{Note: []byte("10.0.0.1:5432"), LockDelay: holderLife * 11 / 10})
	proxy := c.Members[0].SocketProxy()
	g := startGateway(t, c.Members[0].With("CHUBBY_CELL="+proxy.Address))
	g.await(primaryName, "10.0.0.1")
	g.Pause() // or it would soon notice the silence
	proxy.Drop(cell.BothWays)
	cell.OK(t, s.ExpireSession(cell.Context(t), old.ID()))
	hold(t, s, primaryPath, "10.0.0.2:5432")
	answer := g.send("udp", primaryName, dns.TypeA)
	g.Resume()
	got := addresses(answer())
	cell.Expect(t, got == "SERVFAIL", "the primary is said to be %s", got)
}

func TestAConfirmationThatComesLateCountsForNothing(t *testing.T) {
	c, s := start(t)
	hold(t, s, primaryPath, "10.0.0.1:5432")
	proxy := c.Members[0].SocketProxy()
	g := startGateway(t, c.Members[0].With("CHUBBY_CELL="+proxy.Address))
	g.await(primaryName, "10.0.0.1")
	proxy.Delay(cell.FromMember, holderLife)
	time.Sleep(holderLife)
	for range 40 {
		g.expect(primaryName, "SERVFAIL")
		time.Sleep(holderLife / 20)
	}
	proxy.Heal()
	g.await(primaryName, "10.0.0.1")
}

// A change of a directory's readers is one cause of a resync. The delay keeps the gateway waiting for its listing.
func TestNoHolderIsNamedBetweenAResyncAndTheNextListing(t *testing.T) {
	c, s := start(t)
	cell.Write(t, s, "/services/web/a", "10.0.0.9:80")
	hold(t, s, primaryPath, "10.0.0.1:5432")
	proxy := c.Members[0].SocketProxy()
	g := startGateway(t, c.Members[0].With("CHUBBY_CELL="+proxy.Address))
	g.await(primaryName, "10.0.0.1")
	proxy.Delay(cell.FromMember, holderLife/20)
	cell.Eventually(t, "the holder to be in doubt", func() bool {
		cell.OK(t, s.SetACL(cell.Context(t), "/services", client.ACL{Read: []string{rand.Text()}}))
		return g.lookUp(primaryName) == "SERVFAIL"
	})
	proxy.Heal()
	g.await(primaryName, "10.0.0.1")
}

func TestAHolderThatStandsIsConfirmedAgainAndAgain(t *testing.T) {
	c, s := start(t)
	hold(t, s, primaryPath, "10.0.0.1:5432")
	g := startGateway(t, c.Tool)
	g.await(primaryName, "10.0.0.1")
	// Each round needs a further read. The listings alone, half a minute apart, would outlast the context.
	ctx := cell.Context(t)
	for range 3 {
		time.Sleep(holderLife)
		g.await(primaryName, "10.0.0.1")
	}
	cell.OK(t, ctx.Err())
}

func TestAnswersGoOnThroughAFailOver(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	s := c.Connect(client.Options{Lease: time.Minute})
	cell.Write(t, s, "/services/web/a", "10.0.0.1:80")
	old := hold(t, s, primaryPath, "10.0.0.2:5432")
	g := startGateway(t, c.Tool)
	g.await(primaryName, "10.0.0.2")
	c.Master().Kill()
	g.expect("web.chubby", "10.0.0.1")
	cell.OK(t, old.Release(cell.Context(t)))
	hold(t, s, primaryPath, "10.0.0.3:5432")
	cell.Write(t, s, "/services/web/a", "10.0.0.4:80")
	g.await(primaryName, "10.0.0.3")
	g.await("web.chubby", "10.0.0.4")
}

func TestExpiries(t *testing.T) {
	c, s := start(t)
	server := c.Spawn("register", "--lease", "1s", "/services/web/a", "10.0.0.1:80")
	cell.Write(t, s, "/services/web/b", "10.0.0.2:80")
	g := startGateway(t, c.Tool)
	g.await("web.chubby", "10.0.0.1 10.0.0.2")
	server.Pause()
	g.await("web.chubby", "10.0.0.2")

	sessions, err := s.Sessions(cell.Context(t))
	cell.OK(t, err)
	i := slices.IndexFunc(sessions, func(session client.SessionInfo) bool { return session.PID == g.PID() })
	cell.Expect(t, i >= 0, "the gateway has no session among %+v", sessions)
	cell.OK(t, s.ExpireSession(cell.Context(t), sessions[i].ID))
	cell.Eventually(t, "the gateway's next session", func() bool {
		cell.Expect(t, g.lookUp("b.web.chubby") == "10.0.0.2", "a file went with the gateway's session")
		now, err := s.Sessions(cell.Context(t))
		return err == nil && slices.ContainsFunc(now, func(session client.SessionInfo) bool { return session.PID == g.PID() && session.ID != sessions[i].ID })
	})
	server.Resume()
	hold(t, s, primaryPath, "10.0.0.3:5432")
	g.await("web.chubby", "10.0.0.1 10.0.0.2")
	g.await(primaryName, "10.0.0.3")

	g.Signal(os.Interrupt)
	result := g.Wait()
	cell.Expect(t, result.Code == 0, "when told to stop: %+v", result)
}

func TestAGatewayServesOnlyWhatItsPrincipalMayRead(t *testing.T) {
	c, s := start(t)
	readers := func(path string, names ...string) {
		cell.OK(t, s.SetACL(cell.Context(t), path, client.ACL{Read: names}))
	}
	cell.Write(t, s, "/services/web/a", "10.0.0.1:80")
	cell.Write(t, s, "/services/db/a", "10.0.0.2:80")
	hold(t, s, primaryPath, "10.0.0.3:5432")
	tool := c.With("CHUBBY_CREDENTIALS=" + c.Issue("dns", false))
	g := startGateway(t, tool)
	g.await("db.chubby", "10.0.0.2")
	g.await(primaryName, "10.0.0.3")

	readers("/services/db", "admin")
	g.await("a.db.chubby", "NXDOMAIN")
	g.await(primaryName, "NXDOMAIN")
	g.expect("web.chubby", "10.0.0.1")

	readers("/services", "admin")
	g.await("web.chubby", "SERVFAIL")
	result := tool.Run("dns", "--listen", "127.0.0.1:0")
	cell.Expect(t, result.Code == 77 && strings.Contains(result.Stderr, "/services"), "a gateway that may not read its root: %+v", result)
	readers("/services", "*")
	g.await("web.chubby", "10.0.0.1")

	c.MustRun("credentials", "revoke", "dns")
	g.await("web.chubby", "SERVFAIL")
}
