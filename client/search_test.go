package client

import (
	"crypto/tls"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOnlyAReplicaIsBelievedToBeTheMaster(t *testing.T) {
	authority := must(pki.NewAuthority())
	issue := func(role pki.Role, addresses ...string) *pki.Credentials {
		return must(authority.Issue(pki.Identity{ID: pki.NewID(), Name: "name", Role: role}, addresses))
	}
	for role, timeout := range map[pki.Role]time.Duration{pki.RoleReplica: time.Minute, pki.RoleAgent: time.Second} {
		listener := must(tls.Listen("tcp", "127.0.0.1:0", issue(role).ListenConfig(func(pki.Identity) bool { return false })))
		defer listener.Close()
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				link := wire.NewLink(conn)
				_, _, _ = link.Receive()
				link.Send(0, &wire.ServerMessage{Body: &wire.ServerMessage_Welcome{Welcome: &wire.Welcome{Session: 1}}})
				link.Finish()
			}
		}()
		file := filepath.Join(t.TempDir(), "credentials")
		if err := os.WriteFile(file, issue(pki.RoleClient, listener.Addr().String()).Marshal(), 0o600); err != nil {
			t.Fatal(err)
		}
		opts := must(Options{Credentials: file, Getenv: func(string) string { return "" }, Timeout: timeout}.withDefaults())
		ctx, cancel := opts.bound(t.Context())
		defer cancel()
		c, err := findMember(ctx, &opts, must(findEndpoints(opts)), &wire.Hello{}, pace{})
		if err == nil {
			c.link.Close()
		}
		if believed := err == nil; believed != (role == pki.RoleReplica) || !believed && !errors.Is(err, ErrUnavailable) {
			t.Errorf("a Welcome from a member with the role %s gave %v", role, err)
		}
	}
}
