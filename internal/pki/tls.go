package pki

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
)

// The services of a member's port. Each is an ALPN name that ends in its protocol's version.
const (
	ServiceClient = "chubby-client/1"
	ServiceSpare  = "chubby-spare/1" // as ServiceClient, but the client says nothing until it has lost its replica
	ServiceRelay  = "chubby-relay/1"
	ServiceTunnel = "chubby-tunnel/1" // a replica passes the bytes on to the master's port
	ServiceRaft   = "chubby-raft/1"
	ServiceGossip = "chubby-gossip/1"
	ServiceEnrol  = "chubby-enrol/1"
	ServiceKeys   = "chubby-keys/1"
)

// Services lists every service.
func Services() []string {
	return []string{ServiceClient, ServiceSpare, ServiceRelay, ServiceTunnel, ServiceRaft, ServiceGossip, ServiceEnrol, ServiceKeys}
}

// The reasons why a handshake fails although the network works.
var (
	ErrWrongCell   = errors.New("the peer belongs to another cell")
	ErrOtherKeys   = errors.New("the peer has other keys for this cell: it has missed a rotation, or these credentials have missed too many")
	ErrWrongMember = errors.New("the peer is not the member that was meant")
	ErrRefused     = errors.New("the cell refused these credentials: they were revoked, or their role may not do this")
	ErrVersion     = errors.New("the peer speaks another version of the protocol; upgrade the older side")
)

// Explain turns the peer's TLS alert into ErrRefused or ErrVersion, and returns
// other errors unchanged. In TLS 1.3 a refusal arrives after the dialler's
// handshake has ended, so pass it the error of the first read too.
func Explain(err error) error {
	var op *net.OpError
	if !errors.As(err, &op) || op.Op != "remote error" {
		return err
	}
	const badCertificate, noApplicationProtocol = tls.AlertError(42), tls.AlertError(120)
	switch op.Err.Error() { // crypto/tls does not export the type of a received alert
	case badCertificate.Error():
		return ErrRefused
	case noApplicationProtocol.Error():
		return ErrVersion
	}
	return err
}

// mayUse says which roles a service admits. Enrolment needs no role.
func mayUse(role Role, service string) bool {
	switch service {
	case ServiceRaft:
		return role == RoleReplica
	case ServiceRelay, ServiceTunnel, ServiceGossip, ServiceKeys:
		return role.IsMember()
	}
	return service == ServiceClient || service == ServiceSpare
}

// mayServe says which roles a dialler accepts at the other end. An agent could claim in gossip to be a replica.
// Its certificate keeps it from then posing as the master.
func mayServe(role Role, service string) bool {
	if service == ServiceClient || service == ServiceGossip {
		return role.IsMember()
	}
	return role == RoleReplica
}

// newConfig leaves all checking to verify: members are known by identity, not by host name or date.
func newConfig(services []string, verify func(tls.ConnectionState) error) *tls.Config {
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		NextProtos:                  services,
		InsecureSkipVerify:          true,
		VerifyConnection:            verify,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
}

// KnownTo reports whether a dialler's server name shows that it has one of this cell's authorities. Anybody can
// claim that, so it is good only for the log.
func (c *Credentials) KnownTo(serverName string) bool {
	labels := strings.Split(serverName, ".")
	return slices.ContainsFunc(c.allGrants(), func(g grant) bool { return slices.Contains(labels, fingerprintOf(g.ca).label()) })
}

// DialConfig returns the settings for reaching a service of a member of this
// cell: the member with the intended ID, or any if that is empty. A member's are for one connection.
func (c *Credentials) DialConfig(service, intendedMemberID string) *tls.Config {
	var shared atomic.Pointer[grant] // by the authority of the server's certificate, which comes before it asks for ours
	config := newConfig([]string{service}, func(state tls.ConnectionState) error {
		peer, g, err := c.verifyPeer(state.PeerCertificates[0])
		shared.Store(&g)
		switch {
		case err != nil:
			return err
		case !mayServe(peer.Role, service):
			return fmt.Errorf("%w: it is the %s %q", ErrWrongMember, peer.Role, peer.Name)
		case intendedMemberID != "" && peer.ID != intendedMemberID:
			return fmt.Errorf("%w: it is %q (%s), not %s", ErrWrongMember, peer.Name, peer.ID, intendedMemberID)
		case state.NegotiatedProtocol != service:
			return ErrVersion
		}
		return nil
	})
	config.ServerName = c.serverName()
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return c.chain(*cmp.Or(shared.Load(), &c.grant)), nil
	}
	return config
}

// ListenConfig returns the settings of a member's port. Every service but
// enrolment needs a certificate of this cell, in a role that may use the
// service, for which revoked returns false.
func (c *Credentials) ListenConfig(revoked func(Identity) bool) *tls.Config {
	config := newConfig(Services(), func(state tls.ConnectionState) error {
		service := state.NegotiatedProtocol
		if len(state.PeerCertificates) == 0 {
			if service == ServiceEnrol {
				return nil
			}
			return errors.New("the peer has no certificate")
		}
		peer, _, err := c.verifyPeer(state.PeerCertificates[0])
		switch {
		case err != nil:
			return err
		case !mayUse(peer.Role, service):
			return fmt.Errorf("the %s %q may not use the service %q", peer.Role, peer.Name, service)
		case revoked(peer):
			return fmt.Errorf("the %s %q was revoked", peer.Role, peer.Name)
		}
		return nil
	})
	config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return c.chain(c.grantAsked(hello.ServerName)), nil
	}
	config.ClientAuth = tls.RequestClientCert
	return config
}

// PeerOf returns who is at the other end of a finished handshake that used this
// package's settings. It is the zero Identity for one who came to enrol.
func PeerOf(state tls.ConnectionState) Identity {
	if len(state.PeerCertificates) == 0 {
		return Identity{}
	}
	return claimedBy(state.PeerCertificates[0])
}

// StrangerConfig returns the settings for asking who is at an address, with no credentials. PeerOf gives the
// answer. Anybody could make that up, so use it only as a reason to refuse something, never to allow it.
func StrangerConfig() *tls.Config {
	config := newConfig([]string{ServiceEnrol}, nil)
	config.ServerName = currentLabel
	return config
}
