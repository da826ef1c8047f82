package wire

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Budget is one total for all that a daemon's links keep in memory: what they have yet to send, large messages
// that are coming in, and whatever else is charged to them. Data that many links share counts once.
//
// Each link has bounds of its own, but a thousand stopped clients would have a thousand times as much. So past the
// total, the worst links are closed. Their sessions live on, and connect again.
type Budget struct {
	limit    int64
	onClosed func(links int)
	used     atomic.Int64
	closing  atomic.Bool // closeWorst is running

	mu     sync.Mutex // guards the rest, and comes after any link's
	links  map[*Link]struct{}
	shared map[*byte]int // how many frames have the data that begins there
}

// NewBudget returns a budget that tells onClosed whenever it has closed links.
func NewBudget(limitBytes int, onClosed func(links int)) *Budget {
	return &Budget{limit: int64(limitBytes), onClosed: onClosed, links: map[*Link]struct{}{}, shared: map[*byte]int{}}
}

// NewLink returns a link under the budget, which may be nil. The link must be closed or finished in the end.
func (b *Budget) NewLink(conn net.Conn) *Link {
	l := NewLink(conn)
	if l.budget = b; b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.links[l] = struct{}{}
	}
	return l
}

// Used returns the bytes that are in use.
func (b *Budget) Used() int64 { return b.used.Load() }

func (b *Budget) leave(l *Link) {
	if b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.links, l)
	}
}

func (b *Budget) charge(bytes int) {
	if b.used.Add(int64(bytes)) > b.limit && !b.closing.Swap(true) {
		go b.closeWorst()
	}
}

// share counts one frame more (+1) or less (-1) that has the data.
func (b *Budget) share(data []byte, step int) {
	if b == nil || data == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.shared[&data[0]]
	if subtract(b.shared, &data[0], -step); before == 0 || before+step == 0 {
		b.charge(step * len(data))
	}
}

// closeWorst frees a quarter of the budget. A link is the worse, the more it has and the longer its peer has not
// been reading. So a client that is busy reading one large file outlasts a stopped one that has no more waiting.
func (b *Budget) closeWorst() {
	const leastStall = 50 * time.Millisecond
	type candidate struct {
		link  *Link
		bytes int
		harm  float64
	}
	b.mu.Lock()
	links := slices.Collect(maps.Keys(b.links))
	b.mu.Unlock()
	var candidates []candidate
	for _, l := range links {
		l.mu.Lock()
		bytes, stall := max(l.unsent, l.charged), leastStall
		if l.writing && !l.stalled.IsZero() {
			stall = max(stall, time.Since(l.stalled))
		}
		l.mu.Unlock()
		if bytes >= sharedBytes {
			candidates = append(candidates, candidate{l, bytes, float64(bytes) * stall.Seconds()})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.harm, a.harm) })
	closed := 0
	for excess := b.used.Load() - b.limit*3/4; excess > 0 && closed < len(candidates); closed++ {
		candidates[closed].link.Close()
		excess -= int64(candidates[closed].bytes)
	}
	if closed > 0 {
		b.onClosed(closed)
	}
	time.Sleep(leastStall / 10) // for their writers to let go
	b.closing.Store(false)
	b.charge(0)
}
