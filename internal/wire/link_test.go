package wire

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"
)

func header(size int, stream uint32) []byte {
	return binary.BigEndian.AppendUint64(nil, uint64(size)<<32|uint64(stream))
}

// receiving returns a link whose peer sends data and hangs up.
func receiving(data []byte) *Link {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		_, _ = far.Write(data)
	}()
	return NewLink(near)
}

func TestFramesOfAnySizeArriveWholeAndInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		sender, receiver := NewLink(near), NewLink(far)
		sizes := []int{1, 0, readBufferBytes - 1, readBufferBytes, readBufferBytes + 1, keptBufferBytes + 1, MaxFrameBytes, 2}
		for i, size := range sizes {
			sender.Forward(uint32(i), bytes.Repeat([]byte{byte(i)}, size))
		}
		sender.Finish()
		for i, size := range sizes {
			stream, payload, err := receiver.Receive()
			if err != nil || stream != uint32(i) || !bytes.Equal(payload, bytes.Repeat([]byte{byte(i)}, size)) {
				t.Fatalf("frame %d: stream %d, %d bytes, %v", i, stream, len(payload), err)
			}
		}
		if _, _, err := receiver.Receive(); err != io.EOF { //nolint:errorlint // a clean end is not wrapped
			t.Fatalf("after the last frame: %v", err)
		}
	})
}

func TestOversizedFrameIsRefused(t *testing.T) {
	if _, _, err := receiving(header(MaxFrameBytes+1, 0)).Receive(); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Fatalf("got the error %v", err)
	}
}

func TestPeerThatNeverReadsLosesTheLink(t *testing.T) {
	for name, last := range map[string]func(*Link){
		"past the limit": func(l *Link) { l.Forward(0, make([]byte, MaxUnsentBytes)) },
		"at its end":     (*Link).Finish,
	} {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			link := NewLink(near)
			link.Forward(0, []byte("unread"))
			last(link)
			time.Sleep(2 * lingerTimeout)
			if n, err := far.Read(make([]byte, 1)); n > 0 || err == nil || link.Unsent() > 0 {
				t.Errorf("%s: the link is open, with %d bytes unsent", name, link.Unsent())
			}
		})
	}
}

// The frames that a link hands out are exactly the whole ones at the start of what was sent.
func FuzzFrames(f *testing.F) {
	f.Add(append(header(2, 7), "hi\x00\x00"...))
	f.Add(append(header(0, 1), header(1<<31, 0)...))
	f.Add(append(header(readBufferBytes+1, 0), make([]byte, readBufferBytes+9)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		link := receiving(data)
		defer link.Close()
		for whole := true; whole; {
			stream, payload, err := link.Receive()
			whole = len(data) >= headerBytes && uint64(len(data)) >= headerBytes+uint64(binary.BigEndian.Uint32(data))
			frame := append(header(len(payload), stream), payload...)
			if whole != (err == nil) || whole && !bytes.HasPrefix(data, frame) {
				t.Fatalf("received %x, %v from %x", frame, err, data)
			}
			data = bytes.TrimPrefix(data, frame)
		}
	})
}

func TestALargeAnswerIsDecodedWithoutCopyingItsData(t *testing.T) {
	for _, size := range []int{0, 1, sharedBytes, MaxFileBytes} {
		want := &ServerMessage{Body: &ServerMessage_Answer{Answer: &Answer{Id: 7, Stat: &Stat{Generation: 3}, Data: bytes.Repeat([]byte{1}, size), Index: 9}}}
		payload, _ := want.MarshalVT()
		got, err := DecodeServerMessage(payload)
		if err != nil || !proto.Equal(got, want) {
			t.Fatalf("%d bytes: got %.100v, %v", size, got, err)
		}
		if _, err := DecodeServerMessage(payload[:len(payload)-1]); err == nil {
			t.Errorf("%d bytes: a payload that was cut short was taken", size)
		}
		if clear(payload); size > 0 && (got.GetAnswer().Data[0] == 0) != (size >= sharedBytes) {
			t.Errorf("%d bytes: only a large answer's data should be part of its payload", size)
		}
	}
}
