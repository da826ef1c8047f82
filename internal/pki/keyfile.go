package pki

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	keyFileVersion  = 1
	kindCredentials = "credentials"
	kindAuthority   = "authority"
	byteOrderMark   = "\uFEFF"
)

// keyFile is the text form of credentials and of an authority:
//
//	chubby-KIND VERSION
//	# comment
//	address HOST:PORT
//	certificates and one key, in PEM
type keyFile struct {
	addresses []string
	certs     [][]byte
	key       Key
}

func (f keyFile) marshal(kind, comment string) []byte {
	text := fmt.Appendf(nil, "chubby-%s %d\n# %s\n", kind, keyFileVersion, comment)
	for _, address := range f.addresses {
		text = fmt.Appendf(text, "address %s\n", address)
	}
	for _, cert := range f.certs {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})...)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(f.key.private) // fails only for unknown key types
	return append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
}

func parseKeyFile(text []byte, kind string, certs int) (keyFile, error) {
	var f keyFile
	text = unindent(bytes.TrimSpace(bytes.TrimPrefix(text, []byte(byteOrderMark))))
	head, _, _ := strings.Cut(string(text), "\n-----BEGIN ")
	first, settings, _ := strings.Cut(head, "\n")
	if err := checkHeading(first, kind); err != nil {
		return f, err
	}
	if err := f.parseSettings(settings); err != nil {
		return f, err
	}
	f.parseBlocks(text[len(head):])
	if len(f.certs) != certs || f.key.private == nil {
		return f, errors.New("the file is cut short or damaged; copy it again")
	}
	return f, nil
}

// unindent removes the indentation that a file gets when it is pasted from YAML or from a message.
func unindent(text []byte) (plain []byte) {
	for line := range bytes.Lines(text) {
		plain = append(plain, bytes.TrimLeft(line, " \t")...)
	}
	return plain
}

func checkHeading(line, kind string) error {
	number, found := strings.CutPrefix(strings.TrimSpace(line), "chubby-"+kind+" ")
	version, err := strconv.Atoi(number)
	if !found || err != nil || version < 1 {
		return fmt.Errorf("not a Chubby %s file, which is UTF-8 text that begins with \"chubby-%s\"", kind, kind)
	}
	if version > keyFileVersion {
		return fmt.Errorf("the file has format %d, and this Chubby reads up to %d; upgrade it", version, keyFileVersion)
	}
	return nil
}

func (f *keyFile) parseSettings(text string) error {
	for line := range strings.Lines(text) {
		switch words := strings.Fields(line); {
		case len(words) == 0 || strings.HasPrefix(words[0], "#"):
		case len(words) == 2 && words[0] == "address":
			f.addresses = append(f.addresses, words[1])
		default: // The line is not quoted, since it could be part of the key.
			return errors.New(`the file is cut short or damaged: each line above the certificates must be "address HOST:PORT" or a # comment`)
		}
	}
	return nil
}

func (f *keyFile) parseBlocks(text []byte) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			f.certs = append(f.certs, block.Bytes)
		} else if key, err := x509.ParsePKCS8PrivateKey(block.Bytes); err == nil {
			f.key.private, _ = key.(ed25519.PrivateKey)
		}
	}
}
