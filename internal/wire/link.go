package wire

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	headerBytes     = 8
	readBufferBytes = 2 << 10
	keptBufferBytes = 64 << 10
	lingerTimeout   = time.Second
)

// Message is anything that a frame can carry.
type Message interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
}

// Link carries ordered streams of messages over one connection.
//
// A frame is the payload's length and the stream's number, each four bytes and big-endian, then
// the payload. A client uses stream 0 alone. A relay numbers its clients' streams from 1, and opens
// them in that order. An empty payload, in either direction, closes a stream; frames that
// come later for it are dropped. Closing stream 0 is closing the link.
//
// Sending never blocks: frames that queue up during one write go out together in the next. A peer
// that lets MaxUnsentBytes pile up loses the link. One goroutine receives; any may send.
type Link struct {
	conn    net.Conn
	in      *bufio.Reader
	discard int // bytes of the last payload that are still in the reader's buffer

	mu        sync.Mutex
	drained   sync.Cond
	queued    []byte
	spare     []byte
	inFlight  int // bytes that the writer has taken
	writing   bool
	finishing bool
	closed    bool
}

// NewLink takes over a connection.
func NewLink(conn net.Conn) *Link {
	l := &Link{conn: conn, in: bufio.NewReaderSize(conn, readBufferBytes)}
	l.drained.L = &l.mu
	return l
}

// Receive returns the next frame. The payload is valid until the next call.
func (l *Link) Receive() (stream uint32, payload []byte, err error) {
	_, _ = l.in.Discard(l.discard) // buffered, so it cannot fail
	l.discard = 0
	header, err := l.in.Peek(headerBytes)
	if err != nil {
		return 0, nil, err
	}
	size, stream := binary.BigEndian.Uint32(header), binary.BigEndian.Uint32(header[4:])
	if size > MaxFrameBytes {
		return 0, nil, fmt.Errorf("a frame of %d bytes is past the limit of %d", size, MaxFrameBytes)
	}
	_, _ = l.in.Discard(headerBytes)
	if size <= readBufferBytes {
		payload, err = l.in.Peek(int(size))
		l.discard = len(payload)
		return stream, payload, err
	}
	payload, err = l.readLarge(int(size))
	return stream, payload, err
}

// readLarge makes room as the bytes come, so that a header alone costs little.
func (l *Link) readLarge(size int) (payload []byte, err error) {
	for len(payload) < size && err == nil {
		had, have := len(payload), min(size, max(keptBufferBytes, 32*len(payload)))
		payload = slices.Grow(payload, have-had)[:have]
		_, err = io.ReadFull(l.in, payload[had:])
	}
	return payload, err
}

// Send queues a message.
func (l *Link) Send(stream uint32, m Message) {
	size := m.SizeVT()
	l.mu.Lock()
	defer l.mu.Unlock()
	if payload, ok := l.reserve(stream, size); ok {
		if _, err := m.MarshalToSizedBufferVT(payload); err != nil {
			panic(err) // only a message that changes while it is sent can fail
		}
	}
}

// Forward queues a copy of a payload. An empty one closes the stream.
func (l *Link) Forward(stream uint32, payload []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if space, ok := l.reserve(stream, len(payload)); ok {
		copy(space, payload)
	}
}

// reserve queues a frame and returns the space for its payload.
func (l *Link) reserve(stream uint32, size int) ([]byte, bool) {
	if l.closed || l.finishing {
		return nil, false
	}
	if len(l.queued)+l.inFlight+size > MaxUnsentBytes {
		l.closeLocked()
		return nil, false
	}
	b := slices.Grow(l.queued, headerBytes+size)
	b = binary.BigEndian.AppendUint32(b, uint32(size))
	b = binary.BigEndian.AppendUint32(b, stream)
	l.queued = b[:len(b)+size]
	if !l.writing {
		l.writing = true
		go l.write()
	}
	return l.queued[len(b):], true
}

// write runs only while there is something to send, so an idle link costs no goroutine.
func (l *Link) write() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.queued) > 0 {
		out := l.queued
		l.queued, l.spare, l.inFlight = l.spare, nil, len(out)
		l.mu.Unlock()
		_, err := l.conn.Write(out)
		l.mu.Lock()
		l.inFlight = 0
		l.drained.Broadcast()
		if err != nil {
			l.closeLocked()
		} else if cap(out) <= keptBufferBytes {
			l.spare = out[:0]
		}
	}
	l.writing = false
	if l.finishing {
		l.closeLocked()
	}
}

// Unsent returns the number of bytes that the connection has not yet taken.
func (l *Link) Unsent() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.queued) + l.inFlight
}

// WaitUnsent blocks until at most limit bytes are unsent, or the link is closed.
func (l *Link) WaitUnsent(limit int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.closed && len(l.queued)+l.inFlight > limit {
		l.drained.Wait()
	}
}

// Finish closes the link once what is queued has been sent, or after a second. It does not block.
func (l *Link) Finish() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.finishing = true
	if l.writing {
		_ = l.conn.SetWriteDeadline(time.Now().Add(lingerTimeout))
	} else {
		l.closeLocked()
	}
}

// Close drops what is unsent and closes the connection. It does not block.
func (l *Link) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closeLocked()
}

func (l *Link) closeLocked() {
	if l.closed {
		return
	}
	l.closed, l.queued = true, nil
	l.drained.Broadcast()
	go l.conn.Close() // closing TLS writes to the peer, which may be stuck
}
