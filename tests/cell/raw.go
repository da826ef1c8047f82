package cell

import (
	"crypto/tls"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"chubby/internal/local"
	"chubby/internal/pki"
	"chubby/internal/wire"
)

// Raw is a connection on which a test speaks the protocol itself, as a faulty client might.
type Raw struct {
	*wire.Link
	Conn net.Conn

	t testing.TB
}

// DialRaw connects to a local socket, or with credentials to a member's port.
func DialRaw(t testing.TB, address, credentialsPath string) *Raw {
	t.Helper()
	var conn net.Conn
	var err error
	if local.IsAddress(address) {
		conn, err = local.Dial(Context(t), address)
	} else {
		credentials, loadErr := pki.LoadCredentials(credentialsPath)
		must(t, loadErr)
		conn, err = (&tls.Dialer{Config: credentials.DialConfig(pki.ServiceClient, "")}).DialContext(Context(t), "tcp", address)
	}
	must(t, err)
	must(t, conn.SetDeadline(time.Now().Add(Patience)))
	r := &Raw{Link: wire.NewLink(conn), Conn: conn, t: t}
	t.Cleanup(r.Close)
	return r
}

// NewHello asks for a session with the longest lease.
func NewHello() *wire.Hello {
	return &wire.Hello{Version: wire.Version, Key: rand.Uint64(), LeaseMs: uint32(wire.MaxLease.Milliseconds())}
}

// Hello sends one, and returns the first answer that is no redirect, or nil if the connection ends.
func (r *Raw) Hello(hello *wire.Hello) *wire.ServerMessage {
	r.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_Hello{Hello: hello}})
	return r.Await(func(m *wire.ServerMessage) bool { return m.GetRedirect() == nil })
}

// Attach says Hello, and makes this the session's connection.
func (r *Raw) Attach(hello *wire.Hello) *wire.Welcome {
	r.t.Helper()
	answer := r.Hello(hello)
	Expect(r.t, answer.GetWelcome() != nil, "the answer to a Hello is %v", answer)
	r.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_Attach{Attach: &wire.Attach{Number: uint64(time.Now().UnixNano())}}})
	return answer.GetWelcome()
}

// Post sends a command.
func (r *Raw) Post(c *wire.Command) {
	r.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_Command{Command: c}})
}

// Call sends a command and returns its result.
func (r *Raw) Call(c *wire.Command) *wire.Result {
	r.t.Helper()
	r.Post(c)
	reply := r.Await(func(m *wire.ServerMessage) bool { return m.GetReply().GetSeq() == c.Seq })
	Expect(r.t, reply != nil, "the connection ended before the reply to %v", c)
	return reply.GetReply().Result
}

// Await skips to a wanted message. It returns nil if the connection ends first.
func (r *Raw) Await(wanted func(*wire.ServerMessage) bool) *wire.ServerMessage {
	r.t.Helper()
	for {
		_, payload, err := r.Receive()
		if timeout, ok := err.(net.Error); ok && timeout.Timeout() { //nolint:errorlint // it comes straight from the connection
			r.t.Fatal("gave up waiting for a message or the connection's end")
		}
		if err != nil || len(payload) == 0 {
			return nil
		}
		m := &wire.ServerMessage{}
		if must(r.t, m.UnmarshalVT(payload)); wanted(m) {
			return m
		}
	}
}
