package dns

import (
	"context"
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"github.com/miekg/dns"
)

const testPatience = time.Minute

func listenForTest(t *testing.T, members int, patience time.Duration) *Listener {
	t.Parallel()
	l, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l.patience = patience
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		l.serve(ctx, testZone(crowd(members)))
	}()
	t.Cleanup(func() {
		stop()
		<-done
	})
	return l
}

func dial(t *testing.T, l *Listener, network string) *dns.Conn {
	t.Helper()
	conn, err := net.Dial(network, l.Address().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testPatience))
	return &dns.Conn{Conn: conn, UDPSize: dns.MaxMsgSize}
}

// askAll sends some queries before it reads any answer.
func askAll(t *testing.T, conn *dns.Conn, queries, wantRecords int) {
	t.Helper()
	for range queries {
		if err := conn.WriteMsg(question("web.chubby.", dns.TypeA).SetEdns0(8192, false)); err != nil {
			t.Fatal(err)
		}
	}
	for range queries {
		if reply, err := conn.ReadMsg(); err != nil || len(reply.Answer) != wantRecords {
			t.Fatalf("got %v, %v", reply, err)
		}
	}
}

func expectHangUp(t *testing.T, conn *dns.Conn) {
	t.Helper()
	if _, err := conn.ReadMsg(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the connection is still open: %v", err)
	}
}

func TestBothSocketsGoOnAfterRubbish(t *testing.T) {
	l := listenForTest(t, 300, time.Hour)
	udp, tcp := dial(t, l, "udp"), dial(t, l, "tcp")
	for _, rubbish := range [][]byte{{}, {1, 2, 3}} {
		_, _ = udp.Conn.Write(rubbish)
	}
	askAll(t, udp, 3, 300)
	_, _ = tcp.Conn.Write([]byte("GET / HTTP/1.0\r\n\r\n"))
	expectHangUp(t, tcp)
	askAll(t, dial(t, l, "tcp"), 200, 300)
}

func TestLeakedConnectionsShutNobodyOut(t *testing.T) {
	l := listenForTest(t, 1, time.Hour)
	busy, first := dial(t, l, "tcp"), dial(t, l, "tcp")
	askAll(t, first, 1, 1)
	for range maxConnections + 10 {
		askAll(t, busy, 1, 1)
		askAll(t, dial(t, l, "tcp"), 1, 1)
	}
	expectHangUp(t, first)
}

func TestIdleAndSlowConnectionsAreClosed(t *testing.T) {
	l := listenForTest(t, 4000, 100*time.Millisecond)
	idle, halting, deaf := dial(t, l, "tcp"), dial(t, l, "tcp"), dial(t, l, "tcp")
	_, _ = halting.Conn.Write([]byte{0, 30, 1})
	expectHangUp(t, idle)
	expectHangUp(t, halting)
	for query := question("web.chubby.", dns.TypeA); ; {
		if err := deaf.WriteMsg(query); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("a client that reads nothing keeps its connection")
		} else if err != nil {
			return
		}
	}
}
