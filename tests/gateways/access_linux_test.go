package gateways

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"chubby/client"
	"chubby/internal/local"
	"chubby/tests/cell"
)

const token = "0123456789abcdef0123"

func TestSocketIsPrivateAndOtherSitesGetNothing(t *testing.T) {
	_, _, g := start(t)
	mode := got(os.Stat(strings.TrimPrefix(g.address, "unix:")))(t).Mode().Perm()
	cell.Expect(t, mode == 0o600, "the socket's mode is %o", mode)
	g.get("/v1/status", "Host", "chubby").is(200)
	g.get("/v1/status", "Host", "site.example").is(421)
	g.do("PUT", "/v1/files/f", "x", "Origin", "http://localhost").is(403)
	g.get("/v1/status", "Sec-Fetch-Site", "cross-site").is(403)
	g.get("/v1/files/f").is(404)
}

func TestPortNeedsItsToken(t *testing.T) {
	_, _, g := start(t, "--listen", "127.0.0.1:0", "--token-file", tempFile(t, "\uFEFF"+token+"\r\n"))
	for _, wrong := range []string{"", "Bearer", "Bearer " + token[1:], "Basic " + token, token} {
		g.get("/v1/status", "Authorization", wrong).is(401)
	}
	g.token = token
	g.get("/v1/status").is(200)
	g.get("/v1/status", "Host", "chubby").is(421)
	g.get("/v1/status", "Host", "127.0.0.1.site.example").is(421)
	g.get("/v1/status", "Origin", "null").is(403)
}

func TestTLSAnswersToTheNamesInItsCertificate(t *testing.T) {
	model := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts that
	model.Close()
	key := got(x509.MarshalPKCS8PrivateKey(model.TLS.Certificates[0].PrivateKey))(t)
	_, _, g := start(t, "--listen", "127.0.0.1:0", "--token-file", tempFile(t, token),
		"--tls-cert", tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: model.Certificate().Raw}))),
		"--tls-key", tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))))
	g.client.Transport.(*http.Transport).TLSClientConfig, g.token = model.Client().Transport.(*http.Transport).TLSClientConfig, token
	g.get("/v1/status", "Host", model.Certificate().DNSNames[0]).is(200)
	g.get("/v1/status", "Host", "site.example").is(421)
	g.open("POST", "/v1/locks/l", "").expect("granted")
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	t.Parallel()
	tool, good := cell.NewTool(t), tempFile(t, token)
	for line, message := range map[string]string{
		"http":                                        "--listen",
		"http --listen 127.0.0.1:0":                   "--token-file",
		"http --listen :0 --token-file " + good:       "--tls-cert",
		"http --listen unix:s --tls-key " + good:      "together",
		"http --listen unix:s --lease 2m":             "lease",
		"http --listen unix:s --token-file /dev/null": "one token",
	} {
		result := tool.Run(append(strings.Fields(line), "--cell", "unix:"+tool.TempDir()+"/none")...)
		cell.Expect(t, result.Code == 64 && strings.Contains(result.Stderr, message), "%s: %+v", line, result)
	}
	result := tool.Run("http", "--listen", "unix:"+tool.TempDir()+"/s", "--credentials", good)
	cell.Expect(t, result.Code != 0 && strings.Contains(result.Stderr, "credentials"), "with bad credentials: %+v", result)
}

// dial sends some bytes on a connection of their own, and reads nothing.
func (g *gateway) dial(text string) net.Conn {
	conn := got(local.Dial(cell.Context(g.t), g.address))(g.t)
	g.t.Cleanup(func() { conn.Close() })
	_, _ = conn.Write([]byte(text)) // it may have been closed to make room
	return conn
}

// The gateway gets 320 open files, and so 256 connections, 64 locks, and 32 calls or watches.
func TestFloodsCostNoHolderItsHold(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	s := c.Connect(client.Options{})
	cell.Write(t, s, "/large", strings.Repeat("x", 1<<20))
	cmd := c.Command("http", "--json", "--lease", "60s", "--listen", "unix:"+c.TempDir()+"/http")
	cmd.Path, cmd.Args = got(exec.LookPath("sh"))(t), append([]string{"sh", "-c", `ulimit -n 320 && exec "$@"`, "sh"}, cmd.Args...)
	g := adopt(t, cell.Launch(t, cmd))
	holder := g.open("POST", "/v1/locks/l", "")
	hold := holder.expect("granted")

	const head = " HTTP/1.1\r\nHost: localhost\r\n"
	for _, flood := range []string{
		"POST /v1/locks/l" + head + "\r\n",
		"GET /v1/watch/large?follow" + head + "\r\n",
		"GET /v1/files/large" + head + "\r\n",
		"PUT /v1/files/slow" + head + "Content-Length: 1000000\r\n\r\nbegun",
		"GET /v1/holds/none" + head + "\r\n",
		"GET /v1/sta",
		"",
	} {
		for range 300 {
			g.dial(flood)
		}
		awaitWaiters(t, s, "/l", 63)
	}
	g.do("POST", "/v1/locks/other", "").is(503, "limit of 64 locks")
	g.get("/v1/holds/"+hold.ID).is(200, fmt.Sprint(hold.Token))
	got(s.Check(cell.Context(t), hold.Sequencer, client.CheckOptions{}))(t)
	cell.Write(t, s, "/large", "nor do its unread followers hold up a writer")
	g.do("DELETE", "/v1/holds/"+hold.ID, "").is(204)
	holder.ends("closed")
}

func TestUnreadAnswersHaveOneTotal(t *testing.T) {
	_, s, g := start(t)
	got(s.Write(cell.Context(t), "/large", bytes.Repeat([]byte("x"), 1<<20), client.WriteOptions{}))(t)
	cell.Write(t, s, "/small", "s")
	var unread []net.Conn
	cell.Eventually(t, "large answers to be refused", func() bool {
		for i := 0; i < 100 && len(unread) < 400; i++ {
			unread = append(unread, g.dial("GET /v1/files/large HTTP/1.1\r\nHost: localhost\r\n\r\n"))
		}
		return strings.Contains(g.get("/v1/files/large").body, "still unread")
	})
	g.get("/v1/files/small").is(200)
	follow := g.open("GET", "/v1/watch/large?follow", "")
	follow.await("jeopardy")
	for _, conn := range unread {
		conn.Close()
	}
	cell.Eventually(t, "room", func() bool { return g.get("/v1/files/large").StatusCode == 200 })
	follow.expect("file")
	follow.expect("safe")
}
