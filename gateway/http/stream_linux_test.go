package http

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"chubby/gateway/web"
	"chubby/internal/local"
)

// A holder may take its first event, and from then on only ask for promises. A Unix socket has room for a few hundred
// writes, however small, so 25 minutes of heartbeats would fill it, and the next would end the hold.
func TestHeartbeatsDoNotFillTheSocketOfACallerThatDoesNotRead(t *testing.T) {
	address := "unix:" + t.TempDir() + "/s"
	l, err := local.Listen(address, "")
	if err != nil {
		t.Fatal(err)
	}
	const day = 24 * 60 * 60 / 5
	beaten := make(chan error, 1)
	server := web.Server{Guard: web.Guard{LocalSocket: true}, Connections: 8, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		out := startStream(&call{w: w, r: r})
		for range day {
			out.beat()
		}
		beaten <- r.Context().Err()
		for r.Context().Err() == nil {
			out.beat()
		}
	})}
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- server.Serve(ctx, l) }()
	defer func() {
		stop()
		<-served
	}()
	conn, err := local.Dial(ctx, address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, "GET /"+head+"\r\n")
	if err := <-beaten; err != nil {
		t.Fatalf("the request has ended: %v", err)
	}
	for lines, beats := bufio.NewScanner(conn), 0; beats < 3; {
		if !lines.Scan() {
			t.Fatalf("a caller that reads again gets no heartbeats: %v", lines.Err())
		}
		if strings.HasPrefix(lines.Text(), ":") {
			beats++
		}
	}
}
