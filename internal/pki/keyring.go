package pki

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Keyring is what a member has, beside its own key, once its cell has begun to rotate its keys.
//
// The cell may then have several authorities, and the member a certificate by each. A dialler names those that it
// knows, in place of a server's name, and both ends use the first that they share. So a member that has been away,
// or a credentials file from before the rotation, still gets a certificate that it trusts.
//
// The key of a retired authority may be in other hands, so its signature alone is worth nothing. A certificate by
// such an authority passes only if its identity and public key are among the pins.
type Keyring struct {
	Stage      uint64   `json:"stage"` // as in wire.Keys
	Revision   uint64   `json:"revision"`
	Grants     []Grant  `json:"grants"`  // oldest first
	Current    int      `json:"current"` // in Grants; those before it are retired
	Unused     int      `json:"unused"`  // how many of the oldest grants nothing depends on
	Pins       []byte   `json:"pins,omitempty"`
	GossipKeys [][]byte `json:"gossip_keys"` // the current one, and then any next
}

// Grant is a member's certificate by one authority.
type Grant struct {
	Authority   []byte `json:"authority"`
	Certificate []byte `json:"certificate"`
	Signer      []byte `json:"signer,omitempty"` // for a replica: Authority.Marshal
}

type grant struct {
	ca, cert *x509.Certificate
	retired  bool
}

// Pin stands for one identity with one public key.
type Pin [20]byte

// PinOf takes a key in PKIX form. It leaves out the cell.
func PinOf(id Identity, publicKey []byte) Pin {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %x", id.ID, id.Name, id.Role, publicKey))
	return Pin(sum[:len(Pin{})])
}

// Open checks a keyring against the member's key. It returns the credentials and, for a replica, the authorities
// in the order of the grants.
func (k *Keyring) Open(key Key, addresses []string) (current *Credentials, signers []*Authority, err error) {
	if k.Unused < 0 || k.Current < k.Unused || k.Current >= len(k.Grants) || len(k.GossipKeys) == 0 || len(k.Pins)%len(Pin{}) != 0 {
		return nil, nil, errors.New("the keyring is malformed")
	}
	var grants []grant
	for i, g := range k.Grants {
		c, err := NewCredentials(g.Authority, g.Certificate, key, addresses)
		if err != nil {
			return nil, nil, err
		}
		if c.Identity.Role == RoleReplica {
			signer, err := ParseAuthority(g.Signer)
			if err != nil {
				return nil, nil, err
			}
			signers = append(signers, signer)
		}
		if c.retired = i < k.Current; i == k.Current {
			current = c
		}
		grants = append(grants, c.grant)
	}
	slices.Reverse(grants)
	current.grants, current.unused, current.pins = grants, k.Unused, map[Pin]bool{}
	for pin := range slices.Chunk(k.Pins, len(Pin{})) {
		current.pins[Pin(pin)] = true
	}
	return current, signers, nil
}

func (c *Credentials) allGrants() []grant {
	if c.grants == nil {
		return []grant{c.grant}
	}
	return c.grants
}

// verifyPeer returns the identity in a certificate that these credentials trust, and their own grant by its authority.
func (c *Credentials) verifyPeer(cert *x509.Certificate) (Identity, grant, error) {
	g, known := c.grantFor(cert)
	peer, err := verify(g.ca, cert)
	switch {
	case !known && claimedBy(cert).Cell == c.Identity.Cell:
		err = ErrOtherKeys
	case err != nil:
	case !c.StillTrusts(cert):
		err = fmt.Errorf("%w: its certificate is from before the cell's keys were rotated", ErrWrongMember)
	}
	return peer, g, err
}

// grantFor finds the authority that a certificate names. It returns the current one if there is none.
func (c *Credentials) grantFor(cert *x509.Certificate) (_ grant, known bool) {
	for _, g := range c.allGrants() {
		if bytes.Equal(cert.AuthorityKeyId, g.ca.SubjectKeyId) {
			return g, true
		}
	}
	return c.grant, false
}

// StillTrusts reports whether the peer of a connection that was made with earlier credentials could connect again.
// It is quick, since it does not check the signature a second time.
func (c *Credentials) StillTrusts(cert *x509.Certificate) bool {
	g, known := c.grantFor(cert)
	return known && (!g.retired || c.pins[PinOf(claimedBy(cert), cert.RawSubjectPublicKeyInfo)])
}

// currentLabel asks for whichever authority is current.
const currentLabel = "current"

// label names an authority within a TLS server name.
func (f Fingerprint) label() string { return "ca-" + hex.EncodeToString(f[:8]) }

func (c *Credentials) serverName() string {
	var labels []string
	for _, g := range c.allGrants() {
		labels = append(labels, fingerprintOf(g.ca).label())
	}
	return strings.Join(labels, ".")
}

// grantAsked answers a server name. The first release sends none, and its credentials are likeliest to be the
// oldest that are in use.
func (c *Credentials) grantAsked(serverName string) grant {
	grants := c.allGrants()
	if serverName == currentLabel || len(grants) == 1 {
		return c.grant
	}
	for label := range strings.SplitSeq(serverName, ".") {
		if i := slices.IndexFunc(grants, func(g grant) bool { return fingerprintOf(g.ca).label() == label }); i >= 0 {
			return grants[i]
		}
	}
	return grants[len(grants)-1-c.unused]
}

func (c *Credentials) chain(g grant) *tls.Certificate {
	return &tls.Certificate{Certificate: [][]byte{g.cert.Raw, g.ca.Raw}, PrivateKey: c.key.private, Leaf: g.cert}
}
