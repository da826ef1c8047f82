package consensus

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"
)

const (
	// A frame is a version byte, a kind byte, the body's length in four bytes, and the body.
	frameHeaderBytes = 6
	maxFrameBytes    = MaxEntryBytes + 4096
	// chunkBytes is the most that is written under one deadline, and the largest buffer that is kept.
	chunkBytes = 256 << 10
	// timePerByte is the slowest pace, 1 MB/s, at which a member may receive and store what it was sent.
	timePerByte = time.Microsecond
)

// conn carries one request and its response at a time. Its deadlines are for each part that is read or written,
// and not for the whole exchange, so that a large snapshot can cross a slow link.
type conn struct {
	ctx             context.Context
	raw             net.Conn
	cancelAutoClose func() bool
	in              *bufio.Reader
	out             []byte
	writeTimeout    time.Duration
	readTimeout     time.Duration // zero waits for ever
	readErr         error

	greeted bool   // the run at the other end was accepted
	nonce   uint64 // of that run
}

// newConn takes over raw. Once ctx ends, nothing more is sent on it.
func newConn(ctx context.Context, raw net.Conn, timeout time.Duration) *conn {
	c := &conn{ctx: ctx, raw: raw, writeTimeout: timeout}
	c.in = bufio.NewReaderSize(readerFunc(c.readRaw), 16<<10)
	c.cancelAutoClose = context.AfterFunc(ctx, func() { raw.Close() })
	return c
}

// close does not wait. Closing TLS writes to the peer, which blocks if that is frozen.
func (c *conn) close() {
	if c.cancelAutoClose() {
		go c.raw.Close()
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (c *conn) readRaw(p []byte) (n int, err error) {
	if c.readErr != nil {
		return 0, c.readErr
	}
	var deadline time.Time
	if c.readTimeout > 0 {
		deadline = time.Now().Add(c.readTimeout)
	}
	_ = c.raw.SetReadDeadline(deadline) // fails only when the read does
	n, c.readErr = c.raw.Read(p)
	return n, c.readErr
}

func (c *conn) Write(p []byte) (written int, err error) {
	for chunk := range slices.Chunk(p, chunkBytes) {
		if err := c.ctx.Err(); err != nil {
			return written, err
		}
		_ = c.raw.SetWriteDeadline(time.Now().Add(c.writeTimeout)) // fails only when the write does
		n, err := c.raw.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (c *conn) send(k kind, message any) (int, error) {
	frame := encode(append(c.out[:0], wireVersion, byte(k), 0, 0, 0, 0), message)
	binary.BigEndian.PutUint32(frame[2:], uint32(len(frame)-frameHeaderBytes))
	if cap(frame) <= chunkBytes {
		c.out = frame
	}
	return c.Write(frame)
}

// receive returns the next frame. The body is the caller's to keep.
func (c *conn) receive() (kind, []byte, error) {
	header, err := c.in.Peek(frameHeaderBytes)
	if err != nil {
		return 0, nil, err
	}
	version, k, size := header[0], kind(header[1]), binary.BigEndian.Uint32(header[2:])
	if version != wireVersion {
		return 0, nil, fmt.Errorf("%w: it speaks version %d and this member version %d; upgrade the older one",
			errProtocol, version, wireVersion)
	}
	if size > maxFrameBytes {
		return 0, nil, fmt.Errorf("%w: %d bytes long", errProtocol, size)
	}
	frame := make([]byte, frameHeaderBytes+size)
	_, err = io.ReadFull(c.in, frame)
	return k, frame[frameHeaderBytes:], err
}

// exchange sends a request, then the stream if there is one, and reads the response.
func (c *conn) exchange(k kind, request, response any, stream io.Reader) error {
	sent, err := c.send(k, request)
	var streamed int64
	if err == nil && stream != nil {
		streamed, err = io.Copy(c, stream)
	}
	if err != nil {
		return err
	}
	c.readTimeout = c.writeTimeout + time.Duration(int64(sent)+streamed)*timePerByte
	_, body, err := c.receive()
	if err != nil {
		return err
	}
	return decode(body, response)
}
