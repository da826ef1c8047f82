package pki

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"time"
)

// Certificates are valid at all times; RFC 5280 reserves this end date for "never".
var (
	validFrom  = time.Unix(0, 0)
	validUntil = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
)

// Key is a private key. It is made where it is used; only its public half travels.
type Key struct{ private ed25519.PrivateKey }

// NewKey makes a key.
func NewKey() Key { return Key{ed25519.NewKeyFromSeed(randomBytes(ed25519.SeedSize))} }

// Public returns the half that Authority.Sign takes, in PKIX form.
func (k Key) Public() []byte {
	der, _ := x509.MarshalPKIXPublicKey(k.private.Public()) // fails only for unknown key types
	return der
}

func (k Key) matches(cert *x509.Certificate) bool {
	return k.private.Public().(ed25519.PublicKey).Equal(cert.PublicKey)
}

// Fingerprint identifies a cell's authority: 160 bits of its certificate's SHA-256.
type Fingerprint [20]byte

func fingerprintOf(ca *x509.Certificate) Fingerprint {
	sum := sha256.Sum256(ca.Raw)
	return Fingerprint(sum[:len(Fingerprint{})])
}

// Authority is a cell's certificate authority, with its key. Only replicas have it.
type Authority struct {
	cert *x509.Certificate
	key  Key
}

// NewAuthority makes the authority of a new cell, which gets a random ID.
func NewAuthority() (*Authority, error) { return NewAuthorityFor(NewID()) }

// NewAuthorityFor makes a further authority for a cell, to rotate to.
func NewAuthorityFor(cell string) (*Authority, error) {
	key := NewKey()
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{cell}, CommonName: "Chubby cell authority"},
		NotBefore: validFrom, NotAfter: validUntil,
		KeyUsage: x509.KeyUsageCertSign,
		IsCA:     true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.private.Public(), key.private)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	return &Authority{cert, key}, nil
}

// Cell returns the cell's ID.
func (a *Authority) Cell() string { return claimedBy(a.cert).Cell }

// Certificate returns the authority's own certificate, in DER.
func (a *Authority) Certificate() []byte { return a.cert.Raw }

// Fingerprint returns what an invitation pins.
func (a *Authority) Fingerprint() Fingerprint { return fingerprintOf(a.cert) }

// GossipKey returns the one that goes with an authority from NewAuthorityFor. It does not give the authority's key away.
func (a *Authority) GossipKey() []byte { return derive(a.key.private.Seed(), "gossip") }

// Sign returns a DER certificate that gives id to the owner of publicKey, which
// came from Key.Public. The cell is the authority's, whatever id.Cell says.
func (a *Authority) Sign(id Identity, publicKey []byte) ([]byte, error) {
	id.Cell = a.Cell()
	if err := id.check(); err != nil {
		return nil, err
	}
	key, _ := x509.ParsePKIXPublicKey(publicKey)
	if _, ok := key.(ed25519.PublicKey); !ok {
		return nil, errors.New("the public key must be Ed25519, in PKIX form")
	}
	template := &x509.Certificate{
		Subject:   id.subject(),
		NotBefore: validFrom, NotAfter: validUntil,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if id.Role.IsMember() {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	return x509.CreateCertificate(rand.Reader, template, a.cert, key, a.key.private)
}

// Issue makes a key here and signs it, as a cell's founder does for itself.
func (a *Authority) Issue(id Identity, addresses []string) (*Credentials, error) {
	key := NewKey()
	cert, err := a.Sign(id, key.Public())
	if err != nil {
		return nil, err
	}
	return NewCredentials(a.cert.Raw, cert, key, addresses)
}

// Marshal returns the authority as a text file, key included.
func (a *Authority) Marshal() []byte {
	return keyFile{certs: [][]byte{a.cert.Raw}, key: a.key}.marshal(kindAuthority,
		"Whoever reads this file controls the cell. Keep it on the replicas only.")
}

// ParseAuthority reads what Authority.Marshal wrote.
func ParseAuthority(text []byte) (*Authority, error) {
	file, err := parseKeyFile(text, kindAuthority, 1)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(file.certs[0])
	if err != nil || !file.key.matches(cert) || cert.CheckSignatureFrom(cert) != nil {
		return nil, errors.New("the authority's certificate or key is damaged")
	}
	return &Authority{cert, file.key}, nil
}
