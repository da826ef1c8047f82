package client

import (
	"context"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wait"
)

const (
	spareJitter = 400 * time.Millisecond // over which the clients that were asked together spread their handshakes
	// A client that cannot reach the other replica, or is turned away there, tries again after a pause that doubles.
	firstSparePause   = 4 * time.Second
	longestSparePause = 5 * time.Minute
)

// spare is a connection to a second replica, on which nothing has been said.
//
// When a replica with 5,000 clients dies, their handshakes with the others take seconds that their leases can ill
// afford. So a crowded replica asks its clients, a few at a time, to do those handshakes beforehand.
type spare struct {
	mu      sync.Mutex         // guards the rest
	stop    context.CancelFunc // nil unless there is one, or one is being opened
	target  string             // the address of that one
	ready   *spareConn
	pause   time.Duration
	retryAt time.Time
}

type spareConn struct {
	net.Conn
	address     string
	credentials *pki.Credentials
	heard       chan error // gets the result of the read that watches it
}

// lacking reports whether open would do anything.
func (s *spare) lacking() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lackingLocked()
}

func (s *spare) lackingLocked() bool { return s.stop == nil && !time.Now().Before(s.retryAt) }

// open connects in the background.
func (s *spare) open(e *endpoints, address string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.lackingLocked() {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop, s.target = stop, address
	go func() {
		wait.Sleep(ctx, rand.N(spareJitter))
		attempt, cancel := context.WithTimeout(ctx, longestAttempt)
		c := &spareConn{address: address, credentials: e.credentials.Load(), heard: make(chan error, 1)}
		var err error
		c.Conn, err = e.dial(attempt, address, pki.ServiceSpare, func() {})
		if cancel(); err != nil {
			s.lose(ctx, 0)
		} else {
			go s.watch(ctx, c) // the handshake has grown this goroutine's stack
		}
	}()
}

// watch makes c the spare, until it breaks, is taken, or ctx ends.
func (s *spare) watch(ctx context.Context, c *spareConn) {
	s.mu.Lock()
	if ctx.Err() != nil {
		s.mu.Unlock()
		c.Close()
		return
	}
	s.ready = c
	s.mu.Unlock()
	since := time.Now()
	_, err := c.Read(make([]byte, 1))
	if c.heard <- err; !os.IsTimeout(err) || ctx.Err() == nil {
		c.Close()
		s.lose(ctx, time.Since(since))
	}
}

// lose forgets a spare that has failed, unless that has been done.
func (s *spare) lose(ctx context.Context, lasted time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	s.forgetLocked()
	if s.pause = min(max(2*s.pause, firstSparePause), longestSparePause); lasted > firstSparePause {
		s.pause = 0
	}
	s.retryAt = time.Now().Add(s.pause)
}

func (s *spare) forgetLocked() (c *spareConn) {
	if s.stop != nil {
		s.stop()
	}
	c, s.stop, s.target, s.ready = s.ready, nil, "", nil
	return c
}

// address is empty if there is no spare.
func (s *spare) address() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ready == nil {
		return ""
	}
	return s.ready.address
}

// take returns the spare if it leads to address and was made with these credentials, or else nil.
func (s *spare) take(address string, credentials *pki.Credentials) net.Conn {
	s.mu.Lock()
	if s.ready == nil || s.ready.address != address {
		s.mu.Unlock()
		return nil
	}
	c := s.forgetLocked()
	s.mu.Unlock()
	_ = c.SetReadDeadline(time.Unix(1, 0)) // ends the watch; fails only when closed
	if !os.IsTimeout(<-c.heard) || c.credentials != credentials || c.SetReadDeadline(time.Time{}) != nil {
		c.Close()
		return nil
	}
	return c.Conn
}

// drop does not wait.
func (s *spare) drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropLocked()
}

// dropIfAt is for a session that has gone to the spare's replica by another connection.
func (s *spare) dropIfAt(address string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.target == address {
		s.dropLocked()
	}
}

func (s *spare) dropLocked() {
	if c := s.forgetLocked(); c != nil {
		go c.Close() // TLS writes as it closes
	}
}
