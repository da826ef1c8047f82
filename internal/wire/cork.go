package wire

import "time"

// corkedBytes is the most that Pull writes by itself.
const corkedBytes = 2 << 10

// Cork holds back what is sent on a link, so that the sender can write it once it has let go of its own mutex. That saves
// starting the writer's goroutine and waking a thread for it, which is a quarter of a small call's round trip.
//
// The zero value holds nothing back.
type Cork struct{ link *Link }

// Cork returns the zero value if the link is busy. Pull must follow promptly.
func (l *Link) Cork() Cork {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writing {
		return Cork{}
	}
	l.writing, l.stalled = true, time.Time{}
	return Cork{l}
}

// Pull writes what was held back if that is small, and leaves anything else to the writer's goroutine. It blocks if the
// connection's buffer is full, until the peer reads or the link is closed.
func (c Cork) Pull() {
	l := c.link
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.queued.empty() && l.unsent <= corkedBytes {
		l.writeQueuedLocked()
	}
	if l.unsent > 0 || l.finishing {
		go l.write()
	} else {
		l.writing = false
	}
}
