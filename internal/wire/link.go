package wire

import (
	"bufio"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	headerBytes     = 8
	readBufferBytes = 2 << 10
	keptBufferBytes = 64 << 10
	lingerTimeout   = time.Second
)

// Link carries ordered streams of messages over one connection.
//
// A frame is the payload's length and the stream's number, each four bytes and big-endian, then
// the payload. A client uses stream 0 alone. A relay numbers its streams from 1, and says their Hellos
// in that order. An empty payload, in either direction, closes a stream; frames that
// come later for it are dropped. Closing stream 0 is closing the link. turns.go has the one further kind
// of frame, the piece.
//
// Sending never blocks: frames that queue up during one write go out together in the next. A peer
// that lets MaxUnsentBytes pile up loses the link. One goroutine receives; any may send.
type Link struct {
	conn   net.Conn
	budget *Budget // nil for a client's own link

	// For the goroutine that receives.
	in        *bufio.Reader
	discard   int    // bytes of the last payload that are still in the reader's buffer
	large     int    // bytes of the last payload that are charged
	assembled []byte // the pieces of a frame so far
	arrivals  atomic.Uint64

	mu        sync.Mutex
	drained   sync.Cond
	queued    batch
	spare     []byte
	turns     *turns    // nil until TakeTurns
	unsent    int       // bytes, wherever they wait
	writes    uint64    // that have ended
	charged   int       // against the budget, apart from shared data
	writing   bool      // the writer's goroutine is running, or a Cork is in
	stalled   time.Time // when its present write began, or zero before the first; kept only under a budget
	finishing bool
	closed    bool
}

// NewLink takes over a connection.
func NewLink(conn net.Conn) *Link {
	l := &Link{conn: conn, in: bufio.NewReaderSize(conn, readBufferBytes)}
	l.drained.L = &l.mu
	return l
}

// Send queues a message. It goes before any that wait their turn. The data of an Answer is not copied if it
// is large, and must never change.
func (l *Link) Send(stream uint32, m Message) { l.send("", stream, encode(m)) }

// Forward is Send for a payload. An empty one closes the stream. A large one is not copied, and must never change.
func (l *Link) Forward(stream uint32, payload []byte) { l.send("", stream, encoded(payload)) }

func (l *Link) send(owner string, stream uint32, f frame) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.finishing {
		return
	}
	if l.unsent+f.size() > MaxUnsentBytes {
		l.closeLocked()
		return
	}
	l.unsent += f.size()
	l.chargeLocked(f.size() - len(f.shared))
	l.budget.share(f.shared, +1)
	if owner == "" || l.turns == nil || l.turns.mayPass(owner, stream, f) {
		l.queued.add(stream, f)
	} else {
		l.turns.add(owner, stream, f)
	}
	if !l.writing {
		l.writing, l.stalled = true, time.Time{}
		go l.write()
	}
}

// write runs only while there is something to send, so an idle link costs no goroutine.
func (l *Link) write() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.takeTurnLocked(); !l.queued.empty(); l.takeTurnLocked() {
		l.writeQueuedLocked()
	}
	l.writing = false
	if l.finishing {
		l.closeLocked()
	}
}

// writeQueuedLocked makes one write, during which it lets go of the mutex.
func (l *Link) writeQueuedLocked() {
	out := l.queued
	l.queued, l.spare = batch{copied: l.spare}, nil
	if l.budget != nil {
		l.stalled = time.Now()
	}
	l.mu.Unlock()
	err := out.writeTo(l.conn)
	l.mu.Lock()
	l.writes++
	l.settleLocked(out)
	l.drained.Broadcast()
	if err != nil {
		l.closeLocked()
	} else if cap(out.copied) <= keptBufferBytes {
		l.spare = out.copied[:0]
	}
}

// settleLocked counts out a batch that has been written or dropped.
func (l *Link) settleLocked(b batch) {
	l.unsent -= len(b.copied)
	l.chargeLocked(-len(b.copied))
	for _, s := range b.shared {
		l.unsent -= len(s.data)
		l.budget.share(s.data, -1)
	}
}

// Charge counts memory that is kept for the link's peer against the budget, or gives it back.
// All of it is given back when the link closes.
func (l *Link) Charge(bytes int) {
	if l.budget != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.chargeLocked(bytes)
	}
}

func (l *Link) chargeLocked(bytes int) {
	if l.budget != nil && !l.closed {
		l.charged += bytes
		l.budget.charge(bytes)
	}
}

// Unsent returns the number of bytes that the connection has not yet taken.
func (l *Link) Unsent() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unsent
}

// Departures returns a count that rises while the connection is taking bytes, and whether it has yet to take more.
func (l *Link) Departures() (count uint64, more bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writes, l.unsent > 0
}

// WaitUnsent blocks until at most limit bytes are unsent, or the link is closed.
func (l *Link) WaitUnsent(limit int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.closed && l.unsent > limit {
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
	l.settleLocked(l.queued)
	l.dropTurnsLocked()
	l.chargeLocked(-l.charged)
	l.budget.leave(l)
	l.closed, l.queued = true, batch{}
	l.drained.Broadcast()
	go l.conn.Close() // closing TLS writes to the peer, which may be stuck
}
