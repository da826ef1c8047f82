package relay

import (
	"encoding/binary"
	"iter"
	"net"
	"sync"

	"chubby/internal/descriptors"
	"chubby/internal/local"
	"chubby/internal/wire"
)

// tap lies under a local client's link and sees its session begin and end. It
// does so whether the relay writes to that link or this member's own master does.
type tap struct {
	net.Conn
	relay     *Relay
	place     *descriptors.Place
	witnessed bool // set before the first write

	mu      sync.Mutex
	process *local.Process // until it is watched, or will not be
	key     watchKey
	watch   *watch
	closed  bool
	onClose func()
}

// expect prepares for the answer to a Hello.
func (t *tap) expect(hello *wire.Hello) {
	t.witnessed, t.key = hello.Peer.Witnessed, watchKey{session: hello.Session, key: hello.Key, pid: hello.Pid}
	if !t.witnessed {
		t.process.Close()
		t.place.Keep(1)
	}
}

// Write looks first, so a process is watched before it can learn of its session.
func (t *tap) Write(frames []byte) (int, error) {
	if t.witnessed {
		for payload := range payloads(frames) {
			if m := decodeVerdict(payload); m != nil {
				t.observe(m)
			}
		}
	}
	return t.Conn.Write(frames)
}

// payloads splits one write of a wire.Link, which consists of whole frames.
func payloads(frames []byte) iter.Seq[[]byte] {
	const headerBytes = 8
	return func(yield func([]byte) bool) {
		for len(frames) >= headerBytes {
			end := min(headerBytes+int(binary.BigEndian.Uint32(frames)), len(frames))
			if !yield(frames[headerBytes:end]) {
				return
			}
			frames = frames[end:]
		}
	}
}

// decodeVerdict decodes a Welcome or a refusal, and returns nil for all else.
// A ServerMessage has one field, so its first byte is that field's tag.
func decodeVerdict(payload []byte) *wire.ServerMessage {
	const welcomeTag, refusalTag = 1<<3 | 2, 3<<3 | 2
	if len(payload) == 0 || payload[0] != welcomeTag && payload[0] != refusalTag {
		return nil
	}
	m := &wire.ServerMessage{}
	if m.UnmarshalVT(payload) != nil {
		return nil
	}
	return m
}

func (t *tap) observe(m *wire.ServerMessage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch welcome := m.GetWelcome(); {
	case welcome.GetWitnessed() && t.process != nil:
		t.key.session = welcome.Session
		t.watch, t.process = t.relay.witness(t.key, t.process), nil
		t.place.Keep(1)
	case m.GetRefusal().GetCode() == wire.Code_SESSION_EXPIRED:
		t.relay.sessionEnded(t.key)
	}
}

// afterClose has f called once the connection is closed, at once if it already is.
func (t *tap) afterClose(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.onClose = f; t.closed {
		f()
	}
}

// Close is called once, by the link.
func (t *tap) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.process.Close()
	t.process, t.closed = nil, true
	if t.watch != nil {
		t.relay.disconnected(t.watch)
	}
	if t.onClose != nil {
		t.onClose()
	}
	defer t.place.Leave()
	return t.Conn.Close()
}
