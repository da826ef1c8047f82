package relay

import (
	"math"
	"sync"
	"time"

	"chubby/internal/wire"
)

const smallPayloadBytes = 1 << 10

// stream is this side of one stream of a trunk. Its methods must not block.
type stream interface {
	deliver(payload []byte)
	// end says that the master closed the stream or, if broken, that the trunk has gone.
	end(broken bool)
}

// trunk is the one link to the master.
type trunk struct {
	route         Route
	link          *wire.Link
	since         time.Time
	answerTimeout time.Duration
	bulk          sync.Mutex // held while a large payload waits for room

	mu      sync.Mutex
	streams map[uint32]stream // nil once closed
	last    uint32
	awaited bool // a Hello went out, and nothing has come since
}

func newTrunk(route Route, answerTimeout time.Duration) *trunk {
	return &trunk{
		route: route, link: wire.NewLink(route.Conn), since: time.Now(),
		answerTimeout: answerTimeout, streams: map[uint32]stream{},
	}
}

// open numbers a stream and, unless hello is nil, starts it; Hellos go out in the
// order of their numbers. It returns 0 if the trunk is closed.
func (t *trunk) open(s stream, hello *wire.Hello) uint32 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.streams == nil || t.last == math.MaxUint32 {
		t.link.Close()
		return 0
	}
	t.last++
	t.streams[t.last] = s
	if hello != nil {
		t.link.Send(t.last, &wire.ClientMessage{Body: &wire.ClientMessage_Hello{Hello: hello}})
		t.awaitLocked(true)
	}
	return t.last
}

// awaitLocked bounds the master's silence after a Hello. A client that hears
// nothing says Hello again, so a connection that died unnoticed gets replaced.
func (t *trunk) awaitLocked(awaited bool) {
	if t.awaited == awaited {
		return
	}
	var deadline time.Time
	if t.awaited = awaited; awaited {
		deadline = time.Now().Add(t.answerTimeout)
	}
	_ = t.route.Conn.SetReadDeadline(deadline) // fails only when closed
}

// forward makes a client wait while the master is behind, so that no client can
// overflow the link for all. Small payloads, KeepAlives among them, pass large ones.
func (t *trunk) forward(number uint32, payload []byte) {
	if len(payload) <= smallPayloadBytes {
		t.link.WaitUnsent(wire.MaxUnsentBytes / 2)
	} else {
		t.bulk.Lock()
		defer t.bulk.Unlock()
		t.link.WaitUnsent(wire.PauseUnsentBytes)
	}
	t.link.Forward(number, payload)
}

// remove forgets a stream and reports whether it was still open.
func (t *trunk) remove(number uint32) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, open := t.streams[number]
	delete(t.streams, number)
	return open
}

// hangUp closes a stream from this side.
func (t *trunk) hangUp(number uint32) {
	if t.remove(number) {
		t.link.Forward(number, nil)
	}
}

// receive hands out the master's frames until the link ends.
func (t *trunk) receive() error {
	for {
		number, payload, err := t.link.Receive()
		if err != nil || number == 0 && len(payload) == 0 {
			return err
		}
		t.mu.Lock()
		s := t.streams[number]
		t.awaitLocked(false)
		t.mu.Unlock()
		switch {
		case s == nil:
		case len(payload) > 0:
			s.deliver(payload)
		case t.remove(number):
			s.end(false)
		}
	}
}

func (t *trunk) close() {
	t.link.Close()
	t.mu.Lock()
	streams := t.streams
	t.streams = nil
	t.mu.Unlock()
	for _, s := range streams {
		s.end(true)
	}
}
