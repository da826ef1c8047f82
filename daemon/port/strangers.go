package port

import (
	"container/list"
	"net/netip"
	"sync"
	"sync/atomic"
)

// maxEvicted is how many connections may be open still, although they have been evicted.
const maxEvicted = 16

// strangers bounds the connections that have not yet shown a certificate.
//
// If new ones were turned away at the limit, anybody could lock the members out with idle connections. So room
// is made instead, by evicting the oldest connection of the host that has the most. But if that one has begun its
// handshake, there is a crowd, and it is about to be served. The last in that queue goes instead.
type strangers struct {
	mu     sync.Mutex // guards the rest
	limit  int
	count  int
	byHost map[netip.Addr]*list.List // of *stranger, oldest first
}

type stranger struct {
	host    netip.Addr
	evict   func()
	queued  *atomic.Bool
	element *list.Element // nil once removed
}

// add counts a connection until leave is called, or until it calls evict.
func (s *strangers) add(host netip.Addr, queued *atomic.Bool, evict func()) (leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.count >= s.limit {
		victim := s.victimLocked()
		s.removeLocked(victim)
		victim.evict()
	}
	if s.byHost == nil {
		s.byHost = map[netip.Addr]*list.List{}
	}
	if s.byHost[host] == nil {
		s.byHost[host] = list.New()
	}
	added := &stranger{host: host, evict: evict, queued: queued}
	added.element = s.byHost[host].PushBack(added)
	s.count++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.removeLocked(added)
	}
}

func (s *strangers) victimLocked() *stranger {
	var busiest *list.List
	for _, queue := range s.byHost {
		if busiest == nil || queue.Len() > busiest.Len() {
			busiest = queue
		}
	}
	oldest := busiest.Front().Value.(*stranger)
	for e := busiest.Back(); e != nil && oldest.queued.Load(); e = e.Prev() {
		if x := e.Value.(*stranger); x.queued.Load() {
			return x
		}
	}
	return oldest
}

func (s *strangers) removeLocked(x *stranger) {
	if x.element == nil {
		return
	}
	queue := s.byHost[x.host]
	queue.Remove(x.element)
	x.element = nil
	s.count--
	if queue.Len() == 0 {
		delete(s.byHost, x.host)
	}
}
