package relay

import (
	"math"
	"sync"
	"time"

	"chubby/internal/wire"
)

// smallPayloadBytes is more than a KeepAlive or an acknowledgement takes.
const smallPayloadBytes = 1 << 10

// stream is this side of one stream of an uplink. Its methods must not block.
type stream interface {
	// deliver takes one message from the master. The payload is valid only during the call.
	deliver(payload []byte)
	// end says that the master closed the stream or, if broken, that the uplink has gone.
	end(broken bool)
}

// uplink is the one link to the master.
type uplink struct {
	route         Route
	link          *wire.Link
	since         time.Time
	answerTimeout time.Duration
	bulk          sync.Mutex // held while a large payload waits for room

	mu      sync.Mutex        // guards the rest
	streams map[uint32]stream // nil once closed
	last    uint32
	awaited bool // a Hello went out, and nothing has come since
}

func newUplink(route Route, answerTimeout time.Duration) *uplink {
	return &uplink{
		route: route, link: wire.NewLink(route.Conn), since: time.Now(),
		answerTimeout: answerTimeout, streams: map[uint32]stream{},
	}
}

// open gives a stream its number and, unless hello is nil, starts it. It returns 0 if the uplink is closed.
// The Hello is sent under the mutex, since the master ignores one whose number is below an earlier one's.
func (u *uplink) open(s stream, hello *wire.Hello) uint32 {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.streams == nil || u.last == math.MaxUint32 {
		u.link.Close()
		return 0
	}
	u.last++
	u.streams[u.last] = s
	if hello != nil {
		u.link.Send(u.last, &wire.ClientMessage{Body: &wire.ClientMessage_Hello{Hello: hello}})
		u.awaitLocked(true)
	}
	return u.last
}

// awaitLocked sets or clears a deadline for the master to send anything at all.
//
// The path to the master may die without closing the connection. The clients then hear nothing, reconnect and
// say Hello again. When that too goes unanswered, the deadline breaks the uplink, and a new one is dialled.
func (u *uplink) awaitLocked(awaited bool) {
	if u.awaited == awaited {
		return
	}
	var deadline time.Time
	if u.awaited = awaited; awaited {
		deadline = time.Now().Add(u.answerTimeout)
	}
	_ = u.route.Conn.SetReadDeadline(deadline) // fails only when closed
}

// forward passes on a client's message.
//
// A link closes when too much is unsent, so one client that floods could cut off all the others. It is made to
// wait instead. Large payloads wait much sooner than small ones, which lets KeepAlives pass them.
func (u *uplink) forward(number uint32, payload []byte) {
	if len(payload) <= smallPayloadBytes {
		u.link.WaitUnsent(wire.MaxUnsentBytes / 2)
	} else {
		u.bulk.Lock()
		defer u.bulk.Unlock()
		u.link.WaitUnsent(wire.PauseUnsentBytes)
	}
	u.link.Forward(number, payload)
}

// remove forgets a stream and reports whether it was still open.
func (u *uplink) remove(number uint32) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	_, open := u.streams[number]
	delete(u.streams, number)
	return open
}

// hangUp closes a stream from this side.
func (u *uplink) hangUp(number uint32) {
	if u.remove(number) {
		u.link.Forward(number, nil)
	}
}

// receive hands out the master's frames until the link ends.
func (u *uplink) receive() error {
	for {
		number, payload, err := u.link.Receive()
		if err != nil || number == 0 && len(payload) == 0 {
			return err
		}
		u.mu.Lock()
		s := u.streams[number]
		u.awaitLocked(false)
		u.mu.Unlock()
		switch {
		case s == nil:
		case len(payload) > 0:
			s.deliver(payload)
		case u.remove(number):
			s.end(false)
		}
	}
}

func (u *uplink) close() {
	u.link.Close()
	u.mu.Lock()
	streams := u.streams
	u.streams = nil
	u.mu.Unlock()
	for _, s := range streams {
		s.end(true)
	}
}
