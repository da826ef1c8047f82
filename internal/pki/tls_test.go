package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"testing"
	"time"
)

func nobody(Identity) bool { return false }

// connect returns whom the server admitted, and the client's error up to its first read.
func connect(client, server *tls.Config) (Identity, error) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	raw := must(net.Dial("tcp", listener.Addr().String()))
	accepted := tls.Server(must(listener.Accept()), server)
	defer accepted.NetConn().Close()
	admitted := make(chan Identity, 1)
	go func() {
		defer close(admitted)
		if _, err := accepted.Write([]byte{1}); err == nil {
			admitted <- PeerOf(accepted.ConnectionState())
		}
	}()
	_, err := tls.Client(raw, client).Read(make([]byte, 1))
	raw.Close()
	return <-admitted, Explain(err)
}

func TestEachServiceAdmitsOnlyItsRoles(t *testing.T) {
	a := must(NewAuthority())
	server := issue(a, RoleReplica).ListenConfig(nobody)
	admits := map[Role]map[string]bool{
		RoleReplica: {ServiceClient: true, ServiceSpare: true, ServiceRelay: true, ServiceTunnel: true, ServiceGossip: true, ServiceKeys: true, ServiceRaft: true},
		RoleAgent:   {ServiceClient: true, ServiceSpare: true, ServiceRelay: true, ServiceTunnel: true, ServiceGossip: true, ServiceKeys: true},
		RoleAdmin:   {ServiceClient: true, ServiceSpare: true},
		RoleClient:  {ServiceClient: true, ServiceSpare: true},
	}
	for _, service := range Services() {
		for role, admitted := range admits {
			c := issue(a, role)
			peer, err := connect(c.DialConfig(service, ""), server)
			if admitted[service] && (err != nil || peer != c.Identity) || !admitted[service] && !errors.Is(err, ErrRefused) {
				t.Errorf("%s at %s: %+v, %v", role, service, peer, err)
			}
		}
		if _, err := connect(newConfig([]string{service}, nil), server); (err == nil) != (service == ServiceEnrol) {
			t.Errorf("no certificate at %s: %v", service, err)
		}
	}
}

func TestHandshakesThatMustFail(t *testing.T) {
	a, other := must(NewAuthority()), must(NewAuthority())
	replica, client := issue(a, RoleReplica), issue(a, RoleClient)
	server, dial := replica.ListenConfig(nobody), client.DialConfig(ServiceClient, "")
	agent := issue(a, RoleAgent).ListenConfig(nobody)

	// The right cell's name and authority in the chain, but another's signature.
	twin := must(NewAuthority())
	twin.cert.Subject = a.cert.Subject
	forged := &Credentials{grant: grant{ca: a.cert}, key: NewKey()}
	forged.cert = must(x509.ParseCertificate(must(twin.Sign(replica.Identity, forged.key.Public()))))

	old := client.DialConfig(ServiceClient, "")
	old.MinVersion, old.MaxVersion = tls.VersionTLS12, tls.VersionTLS12
	if _, err := connect(old, server); err == nil {
		t.Error("TLS 1.2 was accepted")
	}
	for name, c := range map[string]struct {
		client, server *tls.Config
		want           error
	}{
		"another cell":           {issue(other, RoleClient).DialConfig(ServiceClient, ""), server, ErrWrongCell},
		"forged client":          {forged.DialConfig(ServiceClient, ""), server, ErrRefused},
		"forged server":          {dial, forged.ListenConfig(nobody), ErrOtherKeys},
		"credential as a server": {dial, issue(a, RoleAdmin).ListenConfig(nobody), ErrWrongMember},
		"another member":         {replica.DialConfig(ServiceRaft, NewID()), server, ErrWrongMember},
		"Raft to an agent":       {replica.DialConfig(ServiceRaft, ""), agent, ErrWrongMember},
		"relay to an agent":      {replica.DialConfig(ServiceRelay, ""), agent, ErrWrongMember},
		"revoked":                {dial, replica.ListenConfig(func(id Identity) bool { return id == client.Identity }), ErrRefused},
		"another version":        {client.DialConfig("chubby-client/2", ""), server, ErrVersion},
		"enrol in another cell":  {testInvitation(other).DialConfig(), server, ErrWrongCell},
		"enrol at a forgery":     {testInvitation(a).DialConfig(), forged.ListenConfig(nobody), ErrWrongCell},
		"enrol at an agent":      {testInvitation(a).DialConfig(), agent, ErrWrongMember},
	} {
		if peer, err := connect(c.client, c.server); !errors.Is(err, c.want) || peer != (Identity{}) {
			t.Errorf("%s: admitted %+v with %v, want %v", name, peer, err, c.want)
		}
	}
}

func TestWrongClocksDoNotMatter(t *testing.T) {
	a := must(NewAuthority())
	replica := issue(a, RoleReplica)
	for _, year := range []int{1960, 2500} {
		for _, client := range []*tls.Config{replica.DialConfig(ServiceRaft, replica.Identity.ID), testInvitation(a).DialConfig()} {
			server := replica.ListenConfig(nobody)
			client.Time = func() time.Time { return time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC) }
			server.Time = client.Time
			if _, err := connect(client, server); err != nil {
				t.Errorf("%s in %d: %v", client.NextProtos, year, err)
			}
		}
	}
}

func BenchmarkHandshake(b *testing.B) {
	a := must(NewAuthority())
	client, server := issue(a, RoleClient).DialConfig(ServiceClient, ""), issue(a, RoleReplica).ListenConfig(nobody)
	for b.Loop() {
		must(connect(client, server))
	}
}
