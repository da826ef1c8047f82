package pki

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"
)

const (
	secretPrefix       = "chubby-secret1_"
	agentsSecretPrefix = "chubby-agents1_"
	maxSecretFileBytes = 4 << 10

	// Each use of a key has a label of its own, so that nothing signed for one passes for another.
	proofLabel       = "EXPORTER-chubby-enrol"
	endorsementLabel = "chubby authority"
)

// ErrWrongSecret is why a host with one secret does not trust a host or a cell that has another.
var ErrWrongSecret = errors.New("it has another secret")

// Secret lets hosts found a cell and join it with nobody to invite them.
//
// It is 32 random bytes, from which HKDF derives Ed25519 keys. Only signatures and public keys leave the host:
//
//   - The replicas' key and the agents' key each sign a joiner's TLS exporter value (RFC 8446, 7.5), which
//     proves the secret on that one connection.
//   - The replicas' key signs the cell's authority, which shows a joiner that it has reached the right cell.
//   - The founders' key is that of the TLS certificate of a host that has no cell yet.
//
// The agents' secret has the agents' key, and only the public half of the replicas'. So whoever has it
// can neither enrol a replica nor pose as the cell.
type Secret struct {
	seed       []byte // nil in the agents' secret
	agentKey   Key
	replicaKey ed25519.PublicKey
}

// NewSecret makes the secret for a cell's replicas.
func NewSecret() *Secret { return secretFrom(randomBytes(ed25519.SeedSize)) }

func secretFrom(seed []byte) *Secret {
	return &Secret{seed: seed, agentKey: deriveKey(seed, "agents"), replicaKey: deriveKey(seed, "replicas").raw()}
}

func derive(seed []byte, purpose string) []byte {
	derived, _ := hkdf.Key(sha256.New, seed, nil, "chubby "+purpose, ed25519.SeedSize) // fails only for a length out of range
	return derived
}

func deriveKey(seed []byte, purpose string) Key {
	return Key{ed25519.NewKeyFromSeed(derive(seed, purpose))}
}

func (k Key) raw() ed25519.PublicKey { return k.private.Public().(ed25519.PublicKey) }

// ForAgents returns the secret that admits only agents.
func (s *Secret) ForAgents() *Secret { return &Secret{agentKey: s.agentKey, replicaKey: s.replicaKey} }

// AdmitsReplicas is false of the agents' secret.
func (s *Secret) AdmitsReplicas() bool { return s.seed != nil }

// PublicKeys returns what the cell checks proofs by.
func (s *Secret) PublicKeys() (replica, agent []byte) { return s.replicaKey, s.agentKey.raw() }

// Marshal returns the secret as one line: a prefix, then in base64 the keys and a CRC.
func (s *Secret) Marshal() []byte {
	prefix, body := secretPrefix, slices.Clone(s.seed)
	if !s.AdmitsReplicas() {
		prefix, body = agentsSecretPrefix, slices.Concat(s.agentKey.private.Seed(), s.replicaKey)
	}
	body = binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body))
	return []byte(prefix + base64.RawURLEncoding.EncodeToString(body) + "\n")
}

// ParseSecret reads what Marshal wrote, whatever an editor or a shell has put around it. That includes the
// UTF-16 which `>` writes in Windows PowerShell. Its errors never quote the secret.
func ParseSecret(text []byte) (*Secret, error) {
	word := strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII || notInToken(r) {
			return -1
		}
		return r
	}, string(text))
	encoded, forAgents := strings.CutPrefix(word, agentsSecretPrefix)
	size := ed25519.SeedSize + ed25519.PublicKeySize
	if !forAgents {
		if encoded, size = strings.TrimPrefix(word, secretPrefix), ed25519.SeedSize; encoded == word {
			return nil, fmt.Errorf("this is not a secret, which begins with %q or %q; make one with `chubby secret`", secretPrefix, agentsSecretPrefix)
		}
	}
	body, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	switch {
	case err != nil || len(body) != size+crc32.Size || crc32.ChecksumIEEE(body[:size]) != binary.BigEndian.Uint32(body[size:]):
		return nil, errors.New("the secret is cut short or mistyped; copy the file again")
	case forAgents:
		return &Secret{agentKey: Key{ed25519.NewKeyFromSeed(body[:ed25519.SeedSize])}, replicaKey: body[ed25519.SeedSize:size]}, nil
	}
	return secretFrom(body[:size]), nil
}

// LoadSecret reads a secret's file, which may be a pipe.
func LoadSecret(path string) (*Secret, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("secret: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSecretFileBytes))
	if err != nil {
		return nil, fmt.Errorf("secret: %w", err)
	}
	secret, err := ParseSecret(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return secret, nil
}

func (k Key) sign(label string, message []byte) []byte {
	signature, _ := k.private.Sign(nil, message, &ed25519.Options{Context: label}) // fails only for a long label
	return signature
}

func isSigned(key []byte, label string, message, signature []byte) bool {
	return len(key) == ed25519.PublicKeySize && ed25519.VerifyWithOptions(key, message, signature, &ed25519.Options{Context: label}) == nil
}

// Prove returns a joiner's proof for one connection. A replica's takes a secret that AdmitsReplicas.
func (s *Secret) Prove(conn tls.ConnectionState, agent bool) ([]byte, error) {
	key := s.agentKey
	if !agent {
		key = deriveKey(s.seed, "replicas")
	}
	binding, err := conn.ExportKeyingMaterial(proofLabel, nil, sha256.Size)
	return key.sign(proofLabel, binding), err
}

// IsProof reports whether the owner of a public key made a proof for this connection.
func IsProof(proof, key []byte, conn tls.ConnectionState) bool {
	binding, err := conn.ExportKeyingMaterial(proofLabel, nil, sha256.Size)
	return err == nil && isSigned(key, proofLabel, binding, proof)
}

// Endorse signs an authority's certificate. It takes a secret that AdmitsReplicas.
func (s *Secret) Endorse(authority []byte) []byte {
	return deriveKey(s.seed, "replicas").sign(endorsementLabel, authority)
}

// CheckCell returns nil if the peer is a replica, of an authority that this secret has endorsed.
func (s *Secret) CheckCell(conn tls.ConnectionState, endorsement []byte) error {
	chain := conn.PeerCertificates
	if len(chain) != 2 || !isSigned(s.replicaKey, endorsementLabel, chain[1].Raw, endorsement) {
		return ErrWrongSecret
	}
	return checkEnroller(chain)
}

// FounderConfig returns the settings with which a host that has no cell yet answers others. Its certificate names
// nobody. It takes a secret that AdmitsReplicas.
func (s *Secret) FounderConfig() (*tls.Config, error) {
	key := deriveKey(s.seed, "founders")
	template := &x509.Certificate{NotBefore: validFrom, NotAfter: validUntil}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.raw(), key.private)
	config := newConfig([]string{ServiceEnrol}, nil)
	config.Certificates = []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key.private}}
	return config, err
}

// IsFounder reports whether the peer has answered with this secret's FounderConfig.
func (s *Secret) IsFounder(conn tls.ConnectionState) bool {
	return s.AdmitsReplicas() && bytes.Equal(conn.PeerCertificates[0].RawSubjectPublicKeyInfo, deriveKey(s.seed, "founders").Public())
}
