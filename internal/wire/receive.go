package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// Receive returns the next frame. A payload of up to 2 KiB is valid until the next call. A larger one is the
// caller's to keep.
func (l *Link) Receive() (stream uint32, payload []byte, err error) {
	for {
		size, stream, err := l.peekHeader()
		if err != nil {
			return 0, nil, err
		}
		_, _ = l.in.Discard(headerBytes) // buffered, so it cannot fail
		switch {
		case size&pieceFlag != 0:
			if stream, payload, err := l.receivePiece(int(size &^ pieceFlag)); payload != nil || err != nil {
				return stream, payload, err
			}
		case size <= readBufferBytes:
			payload, err = l.in.Peek(int(size))
			l.discard = len(payload)
			return stream, payload, err
		default:
			payload, err = l.readMore(nil, int(size), int(size))
			l.large += len(payload)
			return stream, payload, err
		}
	}
}

// NextSize waits for the next frame to begin, and returns the size of its payload. A caller that has no room
// for it can then leave it in the connection, which makes the peer wait.
func (l *Link) NextSize() (int, error) {
	size, _, err := l.peekHeader()
	return int(size &^ pieceFlag), err
}

// HasMore reports whether some of a further frame has been read already.
func (l *Link) HasMore() bool { return l.in.Buffered() > l.discard }

// Arrivals returns a count that rises while bytes come in, also in the middle of a large frame. Any goroutine may call it.
func (l *Link) Arrivals() uint64 { return l.arrivals.Load() }

func (l *Link) peekHeader() (size, stream uint32, err error) {
	_, _ = l.in.Discard(l.discard) // buffered, so it cannot fail
	if l.discard = 0; l.large > 0 {
		l.Charge(-l.large)
		l.large = 0
	}
	header, err := l.in.Peek(headerBytes)
	if err != nil {
		return 0, 0, err
	}
	l.arrivals.Add(1)
	size, stream = binary.BigEndian.Uint32(header), binary.BigEndian.Uint32(header[4:])
	if size&^pieceFlag > MaxFrameBytes || size&pieceFlag != 0 && !l.takesTurns() {
		return 0, 0, errTooLarge(size)
	}
	return size, stream, nil
}

func errTooLarge(size uint32) error {
	return fmt.Errorf("a frame of %d bytes is past the limit of %d", size, MaxFrameBytes)
}

// readMore appends count bytes to a buffer that will in the end have the whole size. It makes room as the bytes
// come, so that a header alone costs little.
func (l *Link) readMore(buffer []byte, count, whole int) ([]byte, error) {
	const firstBytes = keptBufferBytes + readBufferBytes
	for end := len(buffer) + count; len(buffer) < end; {
		if len(buffer) == cap(buffer) {
			buffer = slices.Grow(buffer, min(whole, max(firstBytes, 32*len(buffer)))-len(buffer))
		}
		n, err := l.in.Read(buffer[len(buffer):min(end, cap(buffer))])
		buffer = buffer[:len(buffer)+n]
		l.arrivals.Add(1)
		if l.Charge(n); err != nil {
			return buffer, err
		}
	}
	return buffer, nil
}

// receivePiece returns a nil payload until a frame is whole.
func (l *Link) receivePiece(count int) (stream uint32, payload []byte, err error) {
	if l.assembled == nil {
		if count < headerBytes {
			return 0, nil, errors.New("a first piece has no header")
		}
		if l.assembled, err = l.readMore(nil, headerBytes, headerBytes); err != nil {
			return 0, nil, err
		}
		count -= headerBytes
	}
	size, stream := binary.BigEndian.Uint32(l.assembled), binary.BigEndian.Uint32(l.assembled[4:])
	whole := headerBytes + int(size)
	if size > MaxFrameBytes || len(l.assembled)+count > whole {
		return 0, nil, errTooLarge(max(size, uint32(len(l.assembled)+count)))
	}
	if l.assembled, err = l.readMore(l.assembled, count, whole); err != nil || len(l.assembled) < whole {
		return 0, nil, err
	}
	payload, l.assembled, l.large = l.assembled[headerBytes:], nil, whole
	return stream, payload, nil
}
