package membership

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
)

// A datagram is a version byte, a random salt, and the packet under AES-GCM.
const (
	keyBytes          = 32
	datagramVersion   = 1
	headerBytes       = 1 + 16
	sealOverheadBytes = headerBytes + 16
)

// NewKey makes the gossip key of a new cell.
func NewKey() []byte {
	key := make([]byte, keyBytes)
	_, _ = rand.Read(key) // never fails
	return key
}

// cipherFor derives a key for one datagram from its salt. AES-GCM with random nonces is safe for only about 2^32
// messages under one key. The cell's key may last for years, and a large cell would send more than that.
func cipherFor(key, header []byte) (aead cipher.AEAD, nonce []byte) {
	mac := hmac.New(sha256.New, key)
	mac.Write(header)
	block, _ := aes.NewCipher(mac.Sum(nil)) // these fail only on wrong sizes
	aead, _ = cipher.NewGCM(block)
	return aead, make([]byte, aead.NonceSize())
}

func seal(key, packet []byte) []byte {
	header := make([]byte, headerBytes, len(packet)+sealOverheadBytes)
	header[0] = datagramVersion
	_, _ = rand.Read(header[1:])
	aead, nonce := cipherFor(key, header)
	return aead.Seal(header, nonce, packet, nil)
}

// unseal returns a copy of the packet, if a holder of the key sealed it.
func unseal(key, datagram []byte) (packet []byte, ok bool) {
	if len(datagram) <= sealOverheadBytes || datagram[0] != datagramVersion {
		return nil, false
	}
	aead, nonce := cipherFor(key, datagram[:headerBytes])
	packet, err := aead.Open(nil, nonce, datagram[headerBytes:], nil)
	return packet, err == nil
}
