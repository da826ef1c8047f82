package pki

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const (
	tokenPrefix  = "chubby"
	tokenVersion = 1
	secretBytes  = 16
)

var errDamagedToken = errors.New("the invitation is cut short or mistyped; copy the whole token again")

// Invitation lets a new member find its cell, trust it and be let in. The cell's
// own record decides role and expiry; the copies here are for messages.
type Invitation struct {
	Addresses   []string
	Fingerprint Fingerprint
	ID          string // names the invitation in lists; not secret
	Secret      []byte
	Role        Role
	Expires     time.Time // kept to the second
}

// NewInvitation makes an invitation with a fresh ID and secret.
func NewInvitation(ca Fingerprint, addresses []string, role Role, expires time.Time) Invitation {
	return Invitation{
		Addresses: addresses, Fingerprint: ca, ID: NewID(), Secret: randomBytes(secretBytes),
		Role: role, Expires: time.Unix(expires.Unix(), 0),
	}
}

// Token returns the invitation as one word that needs no quoting in a shell:
// "chubby1_", then in base64 the expiry, fields with a length each, and a CRC.
func (v Invitation) Token() string {
	body := binary.AppendVarint(nil, v.Expires.Unix())
	for _, field := range append([]string{string(v.Fingerprint[:]), v.ID, string(v.Secret), string(v.Role)}, v.Addresses...) {
		body = append(binary.AppendUvarint(body, uint64(len(field))), field...)
	}
	body = binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body))
	return fmt.Sprintf("%s%d_%s", tokenPrefix, tokenVersion, base64.RawURLEncoding.EncodeToString(body))
}

// ParseInvitation reads a token. It ignores white space, and quotes or other punctuation at the
// ends, so one that was copied from a message works too. Its errors never quote the token.
func ParseInvitation(token string) (Invitation, error) {
	token = strings.Join(strings.Fields(strings.TrimFunc(token, notInToken)), "")
	if token == "" {
		return Invitation{}, errors.New("the invitation is empty; get one with `chubby invite`")
	}
	heading, encoded, _ := strings.Cut(token, "_")
	number, found := strings.CutPrefix(heading, tokenPrefix)
	version, err := strconv.Atoi(number)
	if !found || err != nil || version < 1 {
		return Invitation{}, errors.New("this is not an invitation, which begins with \"chubby1_\"; get one with `chubby invite`")
	}
	if version > tokenVersion {
		return Invitation{}, fmt.Errorf("the invitation has format %d, and this Chubby reads up to %d; upgrade it", version, tokenVersion)
	}
	body, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	end := len(body) - crc32.Size
	if err != nil || end < 0 || crc32.ChecksumIEEE(body[:end]) != binary.BigEndian.Uint32(body[end:]) {
		return Invitation{}, errDamagedToken
	}
	return decodeInvitation(body[:end])
}

func notInToken(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_'
}

func decodeInvitation(body []byte) (Invitation, error) {
	expires, n := binary.Varint(body)
	if n <= 0 {
		return Invitation{}, errDamagedToken
	}
	var fields []string
	for body = body[n:]; len(body) > 0; {
		size, n := binary.Uvarint(body)
		if n <= 0 || size > uint64(len(body)-n) {
			return Invitation{}, errDamagedToken
		}
		fields, body = append(fields, string(body[n:][:size])), body[n:][size:]
	}
	if len(fields) < 5 || len(fields[0]) != len(Fingerprint{}) || !Role(fields[3]).IsMember() {
		return Invitation{}, errDamagedToken
	}
	return Invitation{
		Fingerprint: Fingerprint([]byte(fields[0])), ID: fields[1], Secret: []byte(fields[2]),
		Role: Role(fields[3]), Addresses: fields[4:], Expires: time.Unix(expires, 0),
	}, nil
}

// DialConfig returns the settings for enrolling. The handshake succeeds only
// with a replica of the inviting cell, so nobody else gets to see the secret.
func (v Invitation) DialConfig() *tls.Config {
	config := newConfig([]string{ServiceEnrol}, func(state tls.ConnectionState) error {
		chain := state.PeerCertificates
		if len(chain) != 2 || fingerprintOf(chain[1]) != v.Fingerprint {
			return fmt.Errorf("%w than the one that made this invitation", ErrWrongCell)
		}
		return checkEnroller(chain)
	})
	config.ServerName = v.Fingerprint.label()
	return config
}

// checkEnroller is for a certificate followed by its authority's, once that is trusted.
func checkEnroller(chain []*x509.Certificate) error {
	peer, err := verify(chain[1], chain[0])
	if err == nil && peer.Role != RoleReplica {
		return fmt.Errorf("%w: it is the %s %q, and only a replica can enrol", ErrWrongMember, peer.Role, peer.Name)
	}
	return err
}
