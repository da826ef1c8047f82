package members

import (
	"crypto/tls"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

// greet says Hello to a member, and returns the link with the first answer, if there is one.
func greet(t *testing.T, m *cell.Member, config *tls.Config, hello *wire.Hello) (*wire.Link, bool) {
	conn, err := net.Dial("tcp", m.Address)
	must(t, err)
	must(t, conn.SetDeadline(time.Now().Add(cell.Patience)))
	if config != nil {
		conn = tls.Client(conn, config)
	}
	link := wire.NewLink(conn)
	t.Cleanup(link.Close)
	hello.Version = wire.Version
	link.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_Hello{Hello: hello}})
	_, _, err = link.Receive()
	return link, err == nil
}

func tlsFor(t *testing.T, credentialsPath, service string) *tls.Config {
	credentials, err := pki.LoadCredentials(credentialsPath)
	must(t, err)
	config := credentials.DialConfig(service, "")
	config.VerifyConnection = nil // it is the member's check that is tested
	return config
}

func TestStrangersGetNothing(t *testing.T) {
	t.Parallel()
	c, other := cell.Start(t, cell.Options{Replicas: 1, Agents: 1}), cell.Start(t, cell.Options{Replicas: 1})
	nameless := tlsFor(t, c.Credentials, pki.ServiceClient)
	nameless.GetClientCertificate = nil
	for _, m := range c.Members {
		if _, answered := greet(t, m, tlsFor(t, c.Credentials, pki.ServiceClient), &wire.Hello{Status: true}); !answered {
			t.Fatalf("%s does not answer its own cell's administrator", m.Name)
		}
		for who, config := range map[string]*tls.Config{
			"plain TCP":                  nil,
			"no certificate":             nameless,
			"another cell's credentials": tlsFor(t, other.Credentials, pki.ServiceClient),
			"a client as a relay":        tlsFor(t, c.Credentials, pki.ServiceRelay),
		} {
			if _, answered := greet(t, m, config, &wire.Hello{Status: true}); answered {
				t.Errorf("%s answered %s", m.Name, who)
			}
		}
		refused(t, other.Run("ls", "/", "--cell", m.Address), 77, "another cell")
		refused(t, c.With("CHUBBY_CREDENTIALS=").Run("ls", "/", "--cell", m.Address), 77, "credentials")
	}
}

func TestRevocationClosesConnectionsOnEveryMember(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 2, Agents: 1})
	app := c.Issue("app", false)
	s := c.Connect(client.Options{Credentials: app, Lease: 2 * time.Second})
	hold := lock(t, s, "/lock")
	var links []*wire.Link
	for _, m := range c.Members {
		link, answered := greet(t, m, tlsFor(t, app, pki.ServiceClient), &wire.Hello{Locate: true})
		if links = append(links, link); !answered {
			t.Fatalf("%s does not answer", m.Name)
		}
	}
	c.MustRun("credentials", "revoke", "app")
	for i, m := range c.Members {
		var err error
		for err == nil {
			_, _, err = links[i].Receive()
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s kept the connection", m.Name)
		}
		if _, answered := greet(t, m, tlsFor(t, app, pki.ServiceClient), &wire.Hello{Status: true}); answered {
			t.Errorf("%s still answers", m.Name)
		}
	}
	lock(t, c.Connect(client.Options{}), "/lock")
	if hold.Valid() {
		t.Error("the revoked holder still trusts its lock")
	}
}

func TestAnAgentHasNeitherDataNorPower(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1, Agents: 1})
	agent := c.Member("a1")
	agent.MustRun("put", "/secret", "swordfish")
	refused(t, agent.Run("invite", "replica"), 77)
	refused(t, c.With("CHUBBY_CREDENTIALS="+c.Issue("app", false)).Run("members", "remove", "a1"), 77)
	agent.Stop()
	must(t, filepath.WalkDir(agent.Dir, func(path string, _ fs.DirEntry, err error) error {
		if text, _ := os.ReadFile(path); strings.Contains(string(text), "swordfish") || strings.Contains(string(text), "chubby-authority") {
			t.Errorf("%s holds data or the authority's key", path)
		}
		return err
	}))
	refused(t, c.Run("recover", "--yes", "--data", agent.Dir), 64, "agent")
}
