package wire

import "chubby/internal/fair"

// A link between members carries many principals' messages. Over a slow network, one megabyte of one principal
// would hold up another's lock call, and everybody's KeepAlives, for seconds. So on such a link:
//
//   - A small message goes at once, unless its stream has an earlier one waiting, or its owner is sending a flood.
//   - All other messages wait, and their owners take turns.
//   - A large message crosses in pieces, between which those that go at once can pass. A piece is a frame whose
//     length has pieceFlag set. The pieces together are one whole frame, and only one is under way at a time.
//
// Each stream keeps its order, provided that all its messages have the same owner.
const (
	pieceFlag = 1 << 31
	// pieceBytes, with a header, fills two records of TLS.
	pieceBytes = 32<<10 - headerBytes
	// passingBytes is how much of one owner's may go at once, in each write.
	passingBytes = 32 << 10
)

// turns is the messages of a link that wait. The link's mutex guards it.
type turns struct {
	queue    fair.Queue[*waiting]
	current  *waiting              // of which some pieces have gone
	byStream map[uint32]int        // bytes that wait
	byOwner  map[string]int        // likewise
	large    map[uint32][]*waiting // those of a stream that are large and have not begun, in order
	passed   map[string]int        // bytes that go at once in the next write, by owner
}

// waiting is a frame in its two parts, as in type frame. What has been sent is cut from their fronts.
type waiting struct {
	owner      string
	stream     uint32
	head, tail []byte
	shared     []byte // the whole tail
}

// TakeTurns lets both ends send pieces. Each end calls it once it knows that the other understands them, and
// before the other may send one.
func (l *Link) TakeTurns() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.turns = &turns{byStream: map[uint32]int{}, byOwner: map[string]int{}, passed: map[string]int{}, large: map[uint32][]*waiting{}}
}

func (l *Link) takesTurns() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.turns != nil
}

// SendAs is Send for an owner, whose message may have to wait its turn.
func (l *Link) SendAs(owner string, stream uint32, m Message) { l.send(owner, stream, encode(m)) }

// ForwardAs is Forward for an owner, whose message may have to wait its turn.
func (l *Link) ForwardAs(owner string, stream uint32, payload []byte) {
	l.send(owner, stream, encoded(payload))
}

// Backlog returns how many bytes a further message of an owner may have to wait for: its own where the
// owners take turns, and otherwise everybody's.
func (l *Link) Backlog(owner string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.backlogLocked(owner)
}

// InOrder reports whether a message that is sent now would arrive after all the earlier ones.
func (l *Link) InOrder() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.turns == nil || len(l.turns.byOwner) == 0
}

// WaitBacklog blocks until an owner's backlog is at most limit bytes, or the link is closed.
func (l *Link) WaitBacklog(owner string, limit int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.closed && l.backlogLocked(owner) > limit {
		l.drained.Wait()
	}
}

func (l *Link) backlogLocked(owner string) int {
	if l.turns == nil {
		return l.unsent
	}
	return l.turns.byOwner[owner]
}

func (t *turns) mayPass(owner string, stream uint32, f frame) bool {
	if f.size() > sharedBytes || t.byStream[stream] > 0 || t.passed[owner]+f.size() > passingBytes {
		return false
	}
	t.passed[owner] += f.size()
	return true
}

func (t *turns) add(owner string, stream uint32, f frame) {
	w := &waiting{owner: owner, stream: stream, head: f.appendHead(nil, stream), tail: f.shared, shared: f.shared}
	if t.queue.Push(owner, w); w.shared != nil {
		t.large[stream] = append(t.large[stream], w)
	}
	t.byStream[stream] += f.size()
	t.byOwner[owner] += f.size()
}

func (t *turns) next() *waiting {
	w := t.queue.Peek()
	if t.queue.Pop(len(w.head) + len(w.tail)); w.shared != nil {
		if t.large[w.stream] = t.large[w.stream][1:]; len(t.large[w.stream]) == 0 {
			delete(t.large, w.stream)
		}
	}
	return w
}

// Withdraw drops those of a stream's large messages that have not begun to cross. It is for a stream whose client has
// gone. That client may be back on another, and send them again.
func (l *Link) Withdraw(stream uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.turns == nil || l.closed {
		return
	}
	for _, w := range l.turns.large[stream] {
		size := len(w.head) + len(w.tail)
		l.unsent -= size
		l.chargeLocked(-len(w.head))
		l.budget.share(w.shared, -1)
		subtract(l.turns.byStream, stream, size)
		subtract(l.turns.byOwner, w.owner, size)
		w.head, w.tail, w.shared = nil, nil, nil // its turn will send nothing
	}
	delete(l.turns.large, stream)
	l.drained.Broadcast()
}

func subtract[K comparable](counts map[K]int, key K, bytes int) {
	if counts[key] -= bytes; counts[key] == 0 {
		delete(counts, key)
	}
}

// takeTurnLocked adds one piece's worth of the waiting messages to the next write.
func (l *Link) takeTurnLocked() {
	t := l.turns
	if t == nil || l.closed {
		return
	}
	clear(t.passed)
	for room := pieceBytes; room > headerBytes && (t.current != nil || t.queue.Len() > 0); {
		w, started := t.current, t.current != nil
		if !started {
			w = t.next()
		}
		left := len(w.head) + len(w.tail)
		size, fromHead := min(room, left), min(room, len(w.head))
		if started || size < left {
			l.queued.copied = appendHeader(l.queued.copied, uint32(size)|pieceFlag, 0)
			l.unsent += headerBytes
			l.chargeLocked(headerBytes)
		}
		l.queued.copied = append(append(l.queued.copied, w.head[:fromHead]...), w.tail[:size-fromHead]...)
		w.head, w.tail, room = w.head[fromHead:], w.tail[size-fromHead:], room-size
		l.chargeLocked(size - fromHead)
		subtract(t.byStream, w.stream, size)
		subtract(t.byOwner, w.owner, size)
		if t.current = w; size == left {
			t.current = nil
			l.budget.share(w.shared, -1)
		}
	}
}

func (l *Link) dropTurnsLocked() {
	t := l.turns
	for t != nil && (t.current != nil || t.queue.Len() > 0) {
		w := t.current
		if t.current = nil; w == nil {
			w = t.next()
		}
		l.unsent -= len(w.head) + len(w.tail)
		l.budget.share(w.shared, -1)
	}
}
