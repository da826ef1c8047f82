package driver

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// The reasons for a request to get no reply.
var (
	ErrEnded  = errors.New("the driver has ended")
	ErrSilent = errors.New("the driver gave no reply in time")
)

// Conn is a test's end of the protocol. Any goroutine may use it.
type Conn struct {
	requests io.Writer
	lastID   atomic.Int64
	waiting  sync.Map // a chan Reply by ID
	ended    chan struct{}
}

// Pending is a request that has been sent.
type Pending struct {
	ID int

	reply chan Reply
	ended <-chan struct{}
}

// NewConn reads replies until they end. Writes to requests must not interleave, as those to a file do not.
func NewConn(requests io.Writer, replies io.Reader) *Conn {
	c := &Conn{requests: requests, ended: make(chan struct{})}
	go func() {
		defer close(c.ended)
		for line := range wholeLines(replies) {
			reply, err := parseReply(line)
			waiting, expected := c.waiting.LoadAndDelete(reply.ID)
			if err != nil || !expected {
				panic(fmt.Sprintf("a driver wrote %.200q, which is no reply to a running call", line))
			}
			waiting.(chan Reply) <- reply
		}
	}()
	return c
}

// wholeLines drops a last line that has no end. A driver that is killed while it writes leaves one,
// and half of "generation=12" would be a wrong result.
func wholeLines(r io.Reader) func(yield func(string) bool) {
	return func(yield func(string) bool) {
		for lines := bufio.NewReader(r); ; {
			if line, err := lines.ReadString('\n'); err != nil || !yield(line) {
				return
			}
		}
	}
}

// Send starts a call.
func (c *Conn) Send(q Request) Pending {
	p := Pending{ID: int(c.lastID.Add(1)), reply: make(chan Reply, 1), ended: c.ended}
	c.waiting.Store(p.ID, p.reply)
	_, _ = io.WriteString(c.requests, q.line(p.ID)) // fails only once the driver has ended, which Wait reports
	return p
}

// Wait returns the reply, or ErrEnded or ErrSilent. It may be called once.
func (p Pending) Wait(limit time.Duration) (Reply, error) {
	select {
	case reply := <-p.reply:
		return reply, nil
	case <-p.ended:
		if len(p.reply) > 0 {
			return <-p.reply, nil
		}
		return Reply{}, ErrEnded
	case <-time.After(limit):
		return Reply{}, ErrSilent
	}
}
