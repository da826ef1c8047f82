package web

import (
	"bytes"
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"os"
	"time"
)

const (
	maxHeaderBytes = 28 << 10 // a path and a sequencer of 4 KiB, with every byte escaped
	headerTimeout  = 10 * time.Second
	// requestTimeout is for a request's header and body together. It does not limit the answer.
	requestTimeout = 30 * time.Second
	idleTimeout    = 2 * time.Minute
	// deadPeerTimeout is how long a TCP peer may acknowledge nothing before its connection is closed.
	deadPeerTimeout = 15 * time.Second
	stopTimeout     = 2 * time.Second
)

// ListenTCP opens a port whose connections break when their peer's host has gone.
func ListenTCP(ctx context.Context, address string) (net.Listener, error) {
	const third = deadPeerTimeout / 3
	config := net.ListenConfig{
		Control:         limitRetransmission,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: third, Interval: third, Count: 2},
	}
	config.SetMultipathTCP(false) // whose sockets lack that limit
	return config.Listen(ctx, "tcp", address)
}

// Server serves HTTP/1.1. It leaves out HTTP/2, so that a bound on connections is one on requests too.
type Server struct {
	Handler     http.Handler
	Guard       Guard
	Connections int // at once; more than the handler ever pins
}

// Serve returns once ctx has ended and the requests have had a moment to answer. Their contexts end with ctx.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	table := &connTable{limit: s.Connections}
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if s.Guard.admit(w, r) {
				connOf(r).touch()
				s.Handler.ServeHTTP(w, r)
			}
		}),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			if secure, ok := c.(*tls.Conn); ok {
				c = secure.NetConn()
			}
			return context.WithValue(ctx, connKey{}, c)
		},
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, IdleTimeout: idleTimeout,
		WriteTimeout:                 writeTimeout, // for what net/http sends by itself; LimitWrite replaces it
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(handshakesDropped{}, "", 0),
	}
	l = &listener{l, table}
	if s.Guard.Certificate != nil {
		l = tls.NewListener(l, &tls.Config{Certificates: []tls.Certificate{*s.Guard.Certificate}, NextProtos: []string{"http/1.1"}})
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	defer server.Close()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	_ = server.Shutdown(grace) // Close ends what is left
	return nil
}

// handshakesDropped passes the server's log on, except for the line that any stranger can cause at will.
type handshakesDropped struct{}

func (handshakesDropped) Write(line []byte) (int, error) {
	if bytes.HasPrefix(line, []byte("http: TLS handshake error")) {
		return len(line), nil
	}
	return os.Stderr.Write(line)
}
