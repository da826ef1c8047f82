// Package pki is a cell's trust: its certificate authority, the identities that
// certificates carry, credentials files, invitations and the TLS settings of
// both ends of a connection.
//
// No check in this package reads a clock, so a host whose clock is wrong still
// gets in. Certificates end by revocation, which is the daemon's business.
package pki

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Role says what the holder of a certificate may do.
type Role string

// The roles. Replicas and agents are members; the others are programs and people.
const (
	RoleReplica Role = "replica"
	RoleAgent   Role = "agent"
	RoleClient  Role = "client"
	RoleAdmin   Role = "admin"
)

// MemberRole returns the role of an agent, or else of a replica.
func MemberRole(agent bool) Role {
	if agent {
		return RoleAgent
	}
	return RoleReplica
}

// ClientRole returns the role of an administrator's credentials, or else of a program's.
func ClientRole(admin bool) Role {
	if admin {
		return RoleAdmin
	}
	return RoleClient
}

// IsMember reports whether the role is that of a daemon.
func (r Role) IsMember() bool { return r == RoleReplica || r == RoleAgent }

func (r Role) known() bool { return r.IsMember() || r == RoleClient || r == RoleAdmin }

// Identity is what a certificate says about its holder.
type Identity struct {
	Cell string // the cell's ID
	ID   string // a member's ID or a credential's serial, from NewID
	Name string // chosen by people; see ValidName
	Role Role
}

// NewID returns a random ID for a cell, a member, a credential or an invitation.
func NewID() string { return hex.EncodeToString(randomBytes(8)) }

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // never fails
	return b
}

// MaxNameBytes bounds the name of a member or a credential. Any host name fits.
const MaxNameBytes = 255

// ValidName returns nil if name can name a member or a credential, and otherwise says why not.
func ValidName(name string) error {
	switch {
	case name == "":
		return errors.New("a name cannot be empty")
	case len(name) > MaxNameBytes:
		return fmt.Errorf("a name can have at most %d bytes, and this one has %d", MaxNameBytes, len(name))
	case strings.ContainsAny(name, "@*"):
		return fmt.Errorf("the name %q cannot contain @ or *, which have a meaning in access lists", name)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return fmt.Errorf("the name %q must be printable UTF-8", name)
	case strings.TrimSpace(name) != name:
		return fmt.Errorf("the name %q cannot begin or end with a space", name)
	}
	return nil
}

func (id Identity) check() error {
	if id.Cell == "" || id.ID == "" {
		return errors.New("an identity needs a cell and an ID")
	}
	if !id.Role.known() {
		return fmt.Errorf("unknown role %q", id.Role)
	}
	return ValidName(id.Name)
}

func (id Identity) subject() pkix.Name {
	return pkix.Name{
		Organization:       []string{id.Cell},
		OrganizationalUnit: []string{string(id.Role)},
		SerialNumber:       id.ID,
		CommonName:         id.Name,
	}
}

// claimedBy reads a certificate's identity and verifies nothing.
func claimedBy(cert *x509.Certificate) Identity {
	return Identity{
		Cell: strings.Join(cert.Subject.Organization, ","),
		ID:   cert.Subject.SerialNumber,
		Name: cert.Subject.CommonName,
		Role: Role(strings.Join(cert.Subject.OrganizationalUnit, ",")),
	}
}

// verify returns the identity in cert, provided that ca signed it.
func verify(ca, cert *x509.Certificate) (Identity, error) {
	id, cell := claimedBy(cert), claimedBy(ca).Cell
	if id.Cell != cell {
		return Identity{}, fmt.Errorf("%w: it is of cell %q, and these credentials are for cell %s; check the address, or get credentials from that cell",
			ErrWrongCell, id.Cell, cell)
	}
	if cert.CheckSignatureFrom(ca) != nil {
		return Identity{}, fmt.Errorf("%w: its certificate was not signed by cell %s", ErrWrongCell, cell)
	}
	return id, id.check()
}
