package memnet

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// packetBytes is the size of the pieces in which a write crosses a slow route.
const packetBytes = 4096

// conn is one end of a stream, with what is on its way to that end. The network's mutex guards it.
type conn struct {
	network *Network
	peer    *conn
	in      Route
	fault   Fault // on that route

	queue       []chunk
	queuedBytes int
	busyUntil   time.Time // when a slow route will have carried all that is queued

	closed, forgotten           bool
	readDeadline, writeDeadline time.Time
	ready                       sync.Cond // wakes both the reader and the writer of this end
	readTimer, writeTimer       *time.Timer
}

// chunk is bytes under way. An empty one ends the stream.
type chunk struct {
	data []byte
	due  time.Time
}

func (n *Network) newConnLocked(in Route) *conn {
	c := &conn{network: n, in: in, fault: n.faultLocked(in)}
	c.ready.L = &n.mu
	wake := func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		c.ready.Broadcast()
	}
	c.readTimer, c.writeTimer = time.AfterFunc(time.Hour, wake), time.AfterFunc(time.Hour, wake)
	c.readTimer.Stop()
	c.writeTimer.Stop()
	n.conns[c] = true
	return c
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

func (c *conn) Read(p []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for ; !c.closed; c.ready.Wait() {
		if passed(c.readDeadline) {
			return 0, os.ErrDeadlineExceeded
		}
		next := c.readDeadline
		if len(c.queue) > 0 && !c.fault.Blocked && !c.forgotten {
			if due := c.queue[0].due; passed(due) {
				return c.takeLocked(p)
			} else if next.IsZero() || due.Before(next) {
				next = due
			}
		}
		if !next.IsZero() {
			c.readTimer.Reset(time.Until(next))
		}
	}
	return 0, net.ErrClosed
}

func (c *conn) takeLocked(p []byte) (int, error) {
	first := &c.queue[0]
	if len(first.data) == 0 {
		return 0, io.EOF
	}
	n := copy(p, first.data)
	if first.data = first.data[n:]; len(first.data) == 0 {
		c.queue = c.queue[1:]
	}
	c.queuedBytes -= n
	c.network.carried[c.in] += n
	if c.network.options.WindowBytes > 0 {
		c.peer.ready.Broadcast()
	}
	return n, nil
}

func (c *conn) Write(p []byte) (written int, err error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for !c.closed {
		size := len(p) - written
		if size == 0 || c.peer.closed { // the reader of this end will hear of the close
			return len(p), nil
		}
		if passed(c.writeDeadline) {
			return written, os.ErrDeadlineExceeded
		}
		if window := c.network.options.WindowBytes; window > 0 {
			size = min(size, window-c.peer.queuedBytes)
		}
		if c.peer.fault.BytesPerSecond > 0 {
			size = min(size, packetBytes)
		}
		if size > 0 {
			c.peer.enqueueLocked(bytes.Clone(p[written : written+size]))
			written += size
			continue
		}
		if !c.writeDeadline.IsZero() {
			c.writeTimer.Reset(time.Until(c.writeDeadline))
		}
		c.ready.Wait()
	}
	return written, net.ErrClosed
}

func (c *conn) enqueueLocked(data []byte) {
	sent := time.Now()
	if rate := c.fault.BytesPerSecond; rate > 0 {
		if c.busyUntil.After(sent) {
			sent = c.busyUntil
		}
		sent = sent.Add(time.Duration(len(data)) * time.Second / time.Duration(rate))
		c.busyUntil = sent
	}
	due := sent.Add(c.network.options.Latency + c.fault.Delay)
	c.queue, c.queuedBytes = append(c.queue, chunk{data, due}), c.queuedBytes+len(data)
	if len(c.queue) == 1 && (c.readDeadline.IsZero() || due.Before(c.readDeadline)) {
		c.readTimer.Reset(time.Until(due))
	}
}

func (c *conn) Close() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.closeLocked()
	return nil
}

func (c *conn) closeLocked() {
	if !c.closed {
		c.closed = true
		delete(c.network.conns, c)
		c.peer.enqueueLocked(nil)
		c.ready.Broadcast()
		c.peer.ready.Broadcast()
	}
}

// breakLocked closes both ends at once.
func (c *conn) breakLocked() {
	c.closeLocked()
	c.peer.closeLocked()
}

// discardLocked loses what is on its way to this end.
func (c *conn) discardLocked() { c.queue, c.queuedBytes = nil, 0 }

func (c *conn) setDeadline(deadline *time.Time, t time.Time) error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	*deadline = t
	c.ready.Broadcast()
	return nil
}

func (c *conn) SetReadDeadline(t time.Time) error  { return c.setDeadline(&c.readDeadline, t) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.setDeadline(&c.writeDeadline, t) }

func (c *conn) SetDeadline(t time.Time) error {
	_ = c.SetReadDeadline(t)
	return c.SetWriteDeadline(t)
}

func (c *conn) LocalAddr() net.Addr  { return address{host: c.in.To} }
func (c *conn) RemoteAddr() net.Addr { return address{host: c.in.From} }
