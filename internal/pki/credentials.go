package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
)

const maxCredentialsBytes = 1 << 20

// Credentials are all that a program or a member needs to reach its cell and prove who it is.
type Credentials struct {
	Identity  Identity
	Addresses []string // members of the cell, as HOST:PORT

	grant // by the current authority
	key   Key
	// Only a member has these, once the cell's keys have been rotated: see Keyring.
	grants []grant // by every authority, newest first
	unused int     // as in Keyring
	pins   map[Pin]bool
}

// NewCredentials puts together an authority's certificate, a certificate that it
// signed (both in DER) and that certificate's key, and checks that they agree.
func NewCredentials(authority, certificate []byte, key Key, addresses []string) (*Credentials, error) {
	ca, err := x509.ParseCertificate(authority)
	if err != nil || ca.CheckSignatureFrom(ca) != nil {
		return nil, errors.New("the authority's certificate is damaged")
	}
	cert, err := x509.ParseCertificate(certificate)
	if err != nil {
		return nil, fmt.Errorf("the certificate is damaged: %w", err)
	}
	id, err := verify(ca, cert)
	if err != nil {
		return nil, errors.New("the certificate is damaged, or is not from the authority beside it")
	}
	if !key.matches(cert) {
		return nil, errors.New("the key does not belong to the certificate")
	}
	return &Credentials{Identity: id, Addresses: addresses, grant: grant{ca: ca, cert: cert}, key: key}, nil
}

// LoadCredentials reads a credentials file, which may be a pipe.
func LoadCredentials(path string) (*Credentials, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("credentials: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxCredentialsBytes))
	if err != nil {
		return nil, fmt.Errorf("credentials: %w", err)
	}
	c, err := ParseCredentials(text)
	if err != nil {
		return nil, fmt.Errorf("credentials %s: %w", path, err)
	}
	for _, address := range c.Addresses {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, fmt.Errorf(`credentials %s: %q is not HOST:PORT; give each member a line such as "address 10.0.0.7:7470"`, path, address)
		}
	}
	return c, nil
}

// ParseCredentials reads what Marshal wrote, also after an editor added CRLF or a byte order mark.
func ParseCredentials(text []byte) (*Credentials, error) {
	file, err := parseKeyFile(text, kindCredentials, 2)
	if err != nil {
		return nil, err
	}
	return NewCredentials(file.certs[0], file.certs[1], file.key, file.addresses)
}

// Marshal returns the credentials file. It holds the key, so store it with mode 0600.
func (c *Credentials) Marshal() []byte {
	id := c.Identity
	file := keyFile{addresses: c.Addresses, certs: [][]byte{c.ca.Raw, c.cert.Raw}, key: c.key}
	return file.marshal(kindCredentials, fmt.Sprintf("Secret. Admits the %s %q to cell %q.", id.Role, id.Name, id.Cell))
}

// Fingerprint returns that of the cell's authority.
func (c *Credentials) Fingerprint() Fingerprint { return fingerprintOf(c.ca) }

// Key returns the private key.
func (c *Credentials) Key() Key { return c.key }
