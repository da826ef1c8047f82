// Package logqueue keeps a log from blocking those who write to it.
//
// Standard error may be a pipe that nobody reads, a terminal after Ctrl-S, or the socket of a
// journal that has hung. A member logs while it holds locks, so one write that waited would stop
// the member, and with a master the cell.
package logqueue

import (
	"bytes"
	"io"
	"sync"
	"time"
)

const (
	maxQueuedBytes = 1 << 20
	// patience is how long a process that is ending waits for its last lines to be taken.
	patience = time.Second
)

// Queue passes lines on in the background, in order and with one Write each. It drops the lines that
// it has no room for and those that its destination refuses, and tells of them once the log flows again.
type Queue struct {
	out    io.Writer
	notice func(dropped uint64) []byte

	unreported uint64 // dropped lines that no notice has told of yet; only drain uses it

	mu          sync.Mutex // guards the rest, and is never held while writing
	entries     []entry
	queuedBytes int
	dropped     uint64
	drained     chan struct{} // nil unless drain is running
}

// entry is a line, or else the gap that dropped lines have left.
type entry struct {
	line []byte
	gap  uint64
}

// New returns a queue in front of out. The notice is the line that stands for dropped ones.
func New(out io.Writer, notice func(dropped uint64) []byte) *Queue {
	return &Queue{out: out, notice: notice}
}

// Write takes one line. It never waits and never fails.
func (q *Queue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.queuedBytes+len(line) <= maxQueuedBytes {
		q.entries = append(q.entries, entry{line: bytes.Clone(line)})
		q.queuedBytes += len(line)
	} else {
		if len(q.entries) == 0 || q.entries[len(q.entries)-1].gap == 0 {
			q.entries = append(q.entries, entry{})
		}
		q.entries[len(q.entries)-1].gap++
		q.dropped++
	}
	if q.drained == nil {
		q.drained = make(chan struct{})
		go q.drain()
	}
	return len(line), nil
}

func (q *Queue) drain() {
	for e, ok := q.next(); ok; e, ok = q.next() {
		if q.unreported += e.gap; q.unreported > 0 && q.pass(q.notice(q.unreported)) {
			q.unreported = 0
		}
		if e.gap == 0 && !q.pass(e.line) {
			q.unreported++
			q.mu.Lock()
			q.dropped++
			q.mu.Unlock()
		}
	}
}

func (q *Queue) pass(line []byte) bool {
	_, err := q.out.Write(line)
	return err == nil
}

// next takes the oldest entry. When there is none, drain must return.
func (q *Queue) next() (e entry, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.entries) == 0 {
		close(q.drained)
		q.entries, q.drained = nil, nil
		return entry{}, false
	}
	e, q.entries[0] = q.entries[0], entry{}
	q.entries = q.entries[1:]
	q.queuedBytes -= len(e.line)
	return e, true
}

// Dropped returns how many lines have been dropped in all.
func (q *Queue) Dropped() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped
}

// Flush waits until the queue is empty, but for no more than a second.
func (q *Queue) Flush() {
	q.mu.Lock()
	drained := q.drained
	q.mu.Unlock()
	if drained != nil {
		await(drained)
	}
}

// Briefly runs a write that does not go through a queue, and leaves it behind after a second.
func Briefly(write func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		write()
	}()
	await(done)
}

func await(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(patience):
	}
}
