//go:build linux

package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// With -tls, the rivals' servers and clients share one certificate. These variables name its files, for this process
// and its children, and are otherwise unset.
const (
	authorityVariable = "BENCH_AUTHORITY"
	identityVariable  = "BENCH_IDENTITY" // the certificate and its key
)

func tlsFiles() (authority, identity string) {
	return os.Getenv(authorityVariable), os.Getenv(identityVariable)
}

func makeCertificates() {
	newKey := func() *ecdsa.PrivateKey { return get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }
	encode := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	authorityKey, key := newKey(), newKey()
	authority := &x509.Certificate{Subject: pkix.Name{CommonName: "authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	identity := &x509.Certificate{
		Subject: pkix.Name{CommonName: "bench"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	issue := func(cert *x509.Certificate, key *ecdsa.PrivateKey) []byte {
		cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 1, 0)
		return encode("CERTIFICATE", get(x509.CreateCertificate(rand.Reader, cert, authority, key.Public(), authorityKey)))
	}
	for variable, text := range map[string][]byte{
		authorityVariable: issue(authority, authorityKey),
		identityVariable:  append(issue(identity, key), encode("PRIVATE KEY", get(x509.MarshalPKCS8PrivateKey(key)))...),
	} {
		path := filepath.Join(scratch, variable+".pem")
		must(os.WriteFile(path, text, 0o600))
		must(os.Setenv(variable, path))
	}
}

// rivalTLS is for the rivals' clients. It is nil without -tls.
var rivalTLS = sync.OnceValue(func() *tls.Config {
	authority, identity := tlsFiles()
	if authority == "" {
		return nil
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(get(os.ReadFile(authority)))
	return &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: roots, Certificates: []tls.Certificate{get(tls.LoadX509KeyPair(identity, identity))}}
})

// dialRival is net.DialTimeout, with TLS if the rivals have it.
func dialRival(network, address string, timeout time.Duration) (net.Conn, error) {
	if rivalTLS() == nil {
		return net.DialTimeout(network, address, timeout)
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: timeout}, Config: rivalTLS()}
	return dialer.Dial(network, address)
}

// checkMutualTLS proves that a rival's leader refuses a caller without a certificate, as a client and as a peer. In
// TLS 1.3 the refusal comes after the caller's handshake, as an alert.
func checkMutualTLS(c *cluster) {
	const wait = 10 * time.Second
	anonymous, leader := rivalTLS().Clone(), c.master()
	anonymous.Certificates = nil
	for _, address := range []string{leader.address, leader.peer} {
		link, err := tls.DialWithDialer(&net.Dialer{Timeout: wait}, "tcp", address, anonymous)
		if err == nil {
			must(link.SetDeadline(time.Now().Add(wait)))
			_, err = link.Read(make([]byte, 1))
			link.Close()
		}
		alert, ok := errors.AsType[*net.OpError](err)
		check(ok && alert.Op == "remote error", "%s at %s did not refuse a caller without a certificate: %v", c.name, address, err)
	}
}
