package http

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"chubby/client"
	"chubby/gateway/web"
)

// pipes is a listener whose connections buffer nothing, so a caller that does not read blocks the first write.
type pipes struct {
	net.Listener
	t        *testing.T
	accepted chan net.Conn
	ctx      context.Context
	stop     context.CancelFunc
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.accepted:
		return conn, nil
	case <-p.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	p.stop()
	return nil
}

// inBubble runs a gateway on a fake clock. It has no cell, so the requests must need none.
func inBubble(t *testing.T, test func(*testing.T, *pipes)) {
	synctest.Test(t, func(t *testing.T) {
		p, served := &pipes{t: t, accepted: make(chan net.Conn)}, make(chan error)
		p.ctx, p.stop = context.WithCancel(t.Context())
		go func() { served <- New(client.Options{}).Serve(t.Context(), p, web.Guard{LocalSocket: true}) }()
		t.Cleanup(func() {
			<-served
			time.Sleep(time.Second) // for which net/http keeps a connection whose body it has refused
		})
		test(t, p)
	})
}

// send returns once the gateway has done all that it can with some text.
func (p *pipes) send(text string) net.Conn {
	ours, theirs := net.Pipe()
	p.t.Cleanup(func() { ours.Close() })
	p.accepted <- theirs
	go func() { _, _ = io.WriteString(ours, text) }()
	synctest.Wait()
	return ours
}

func expectAnswer(t *testing.T, conn net.Conn, status int, text string) {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || response.StatusCode != status || !strings.Contains(string(body), text) {
		t.Fatalf("got %d %.200s, %v; want %d with %q", response.StatusCode, body, err, status, text)
	}
}

const (
	head     = " HTTP/1.1\r\nHost: localhost\r\n"
	postTxn  = "POST /v1/txn" + head
	chunked  = postTxn + "Transfer-Encoding: chunked\r\n\r\n"
	notAList = "a transaction is a JSON list"
)

func withLength(size int) string { return fmt.Sprintf("%sContent-Length: %d\r\n\r\n", postTxn, size) }

func inOneChunk(size int) string {
	return fmt.Sprintf("%s%x\r\n%s\r\n0\r\n\r\n", chunked, size, strings.Repeat("x", size))
}

func TestSlowCallersLoseTheirConnections(t *testing.T) {
	for name, c := range map[string]struct {
		sent  string
		reads bool
		limit time.Duration
	}{
		"nothing":                {"", true, 10 * time.Second},
		"half a header":          {"GET /v1/sta", true, 10 * time.Second},
		"half a body":            {withLength(100) + "[", true, 30 * time.Second},
		"idle":                   {"GET /v1/holds/none" + head + "\r\n", true, 2 * time.Minute},
		"an unread answer":       {"GET /v1/openapi.json" + head + "\r\n", false, 30 * time.Second},
		"an unread error":        {"GET /v1/holds/none" + head + "\r\n", false, 30 * time.Second},
		"an unread 100 Continue": {postTxn + "Expect: 100-continue\r\nContent-Length: 100\r\n\r\n", false, 30 * time.Second},
		"an unread 400":          {"nonsense\r\n\r\n", false, 30 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, p *pipes) {
				conn := p.send(c.sent)
				if c.reads {
					go func() { _, _ = io.Copy(io.Discard, conn) }()
				}
				closed := func() bool { return errors.Is(conn.SetWriteDeadline(time.Time{}), io.ErrClosedPipe) }
				if time.Sleep(c.limit - time.Second); closed() {
					t.Fatal("the connection was closed early")
				}
				if time.Sleep(2 * time.Second); !closed() {
					t.Fatal("the connection is still open")
				}
			})
		})
	}
}

func TestUploadsHaveOneTotal(t *testing.T) {
	inBubble(t, func(t *testing.T, p *pipes) {
		began := time.Now()
		for range maxUploadBytes / maxTxnBytes {
			p.send(withLength(maxTxnBytes) + "[")
		}
		large := withLength(smallBytes+1) + strings.Repeat("x", smallBytes+1)
		expectAnswer(t, p.send(withLength(smallBytes)+strings.Repeat("x", smallBytes)), 400, notAList)
		expectAnswer(t, p.send(inOneChunk(smallBytes)), 400, notAList)
		expectAnswer(t, p.send(large), 503, "64 MiB of bodies")
		expectAnswer(t, p.send(inOneChunk(smallBytes+1)), 503, "64 MiB of bodies")
		time.Sleep(time.Until(began.Add(25 * time.Second))) // so that this one is waiting when the first lose their room
		expectAnswer(t, p.send(large), 400, notAList)
		for range 2 * maxUploadBytes / maxTxnBytes {
			expectAnswer(t, p.send(inOneChunk(smallBytes+1)), 400, notAList)
		}
	})
}

// Node and Java send a body in chunks unless they are told its length.
func TestSmallBodiesOfUnknownLengthTakeNoRoom(t *testing.T) {
	inBubble(t, func(t *testing.T, p *pipes) {
		for range 100 {
			p.send(chunked + "1\r\n[\r\n")
		}
		expectAnswer(t, p.send(withLength(1<<20)+strings.Repeat("x", 1<<20)), 400, notAList)
	})
}

func TestAnswerThatCanNeverFitIsNotToBeRetried(t *testing.T) {
	if _, err := newLimits().charge(maxAnswerBytes + 1); !errors.Is(err, client.ErrLimitExceeded) {
		t.Fatalf("got %v", err)
	}
}
