package relay

import (
	"strings"
	"time"

	"chubby/internal/wire"
)

const (
	// keyOverheadBytes is more than the master counts for a key beside its length.
	keyOverheadBytes = 256
	// congestedBytes is how much a client may have yet to read, and still be sent a further large answer.
	congestedBytes = 4 << 20

	// The master remembers a relay's keys until it recalls them, and has room for only so many from all relays
	// together. So a relay with more than a few recalls them once nobody reads, and anyway after a while.
	fewKeyBytes = 64 << 10
	idleKeyLife = time.Minute
	keyLife     = 10 * time.Minute
)

// store answers the queries that clients make under their cache leases. It asks the master once for all of them,
// and keeps the answer until the master invalidates it.
type store struct {
	relay    *Relay
	answers  map[question]*answer
	bytes    int
	keyBytes int  // at least those of the keys that the master remembers for this relay
	ageing   bool // ageKeys is due
	fetches  map[question]*fetch
	waiting  []read // for the relay's first lease from this master

	reviewing bool // review is due
}

type question struct {
	kind wire.Query_Kind
	path string
}

func (q question) key() string {
	if q.kind == wire.Query_LIST {
		return wire.ListKey(q.path)
	}
	return wire.NodeKey(q.path)
}

// answer is the master's, encoded once for all clients.
type answer struct {
	readers *wire.Principals
	fields  []byte
}

// encodeAnswer takes over m.
func encodeAnswer(m *wire.Answer) *answer {
	readers := m.Readers
	m.Id, m.Cacheable, m.Readers = 0, false, nil
	return &answer{readers, m.Encode()}
}

func (a *answer) size(q question) int {
	return keyOverheadBytes + len(q.path) + len(a.fields) + 2*a.readers.SizeVT()
}

type read struct {
	client *client
	query  *wire.Query
}

func (s *store) read(c *client, query *wire.Query) {
	q := question{query.Kind, query.Path}
	switch kept, f := s.answers[q], s.fetches[q]; {
	case c.gone:
	case !s.relay.caches.leased:
		s.waiting = append(s.waiting, read{c, query})
		s.relay.caches.ask()
	case kept != nil:
		s.relay.stats.Hits++
		s.send(read{c, query}, kept, true)
	case c.link.Unsent() > congestedBytes:
		c.postpone(query)
	case f != nil:
		f.join(read{c, query})
	default:
		s.fetch(q, c.principal, []read{{c, query}})
	}
}

func (s *store) send(to read, a *answer, cacheable bool) {
	switch c, q := to.client, to.query; {
	case c.gone:
	case !c.mayRead(a.readers):
		c.reads--
		c.fail(q.Id, wire.Denied(c.principal, "read", q.Path))
	case len(a.fields) >= wire.SmallBytes && c.link.Unsent() > congestedBytes:
		c.postpone(q)
	default:
		c.reads--
		c.link.SendAnswer(q.Id, cacheable && s.relay.caches.remember(c, question{q.Kind, q.Path}.key()), a.fields)
	}
}

// postpone is for a client that may have asked for 64 files of a megabyte, and then been stopped.
func (c *client) postpone(q *wire.Query) {
	c.deferred = append(c.deferred, q)
	c.whenDrained()
}

func (s *store) retryDeferred(c *client) {
	queries := c.deferred
	c.deferred = nil
	for _, q := range queries {
		s.read(c, q)
	}
}

func (s *store) retry(reads []read) {
	for _, r := range reads {
		s.read(r.client, r.query)
	}
}

func (s *store) onLeased() {
	waiting := s.waiting
	s.waiting = nil
	s.retry(waiting)
}

// keep makes room by dropping any answers. The clients' copies of those stay good, since the master goes on
// invalidating their keys.
func (s *store) keep(q question, a *answer) {
	if s.answers == nil {
		s.answers = map[question]*answer{}
	}
	for other := range s.answers {
		if s.bytes+a.size(q) <= wire.MaxCacheBytes {
			break
		}
		s.forget(other)
	}
	s.answers[q], s.bytes, s.keyBytes = a, s.bytes+a.size(q), s.keyBytes+keyOverheadBytes+len(q.path)
	if s.keyBytes > fewKeyBytes && !s.ageing {
		s.ageKeys(0)
	}
}

func (s *store) ageKeys(age time.Duration) {
	r := s.relay
	switch s.ageing = false; {
	case s.keyBytes <= fewKeyBytes:
	case age >= keyLife || age > 0 && r.config.Clock()-r.caches.askedAt >= idleKeyLife:
		r.caches.recall()
	default:
		s.ageing = true
		r.after(idleKeyLife, func() { s.ageKeys(age + idleKeyLife) })
	}
}

func (s *store) forget(q question) {
	if a := s.answers[q]; a != nil {
		delete(s.answers, q)
		s.bytes -= a.size(q)
	}
}

func (s *store) invalidate(key string) {
	questions := []question{{wire.Query_READ, key}, {wire.Query_STAT, key}}
	if dir, isListing := strings.CutSuffix(key, "/"); isListing && dir != "" {
		questions = []question{{wire.Query_LIST, dir}}
	}
	for _, q := range questions {
		if s.forget(q); s.fetches[q] != nil {
			s.fetches[q].outdated = true
		}
	}
	s.keyBytes = max(0, s.keyBytes-keyOverheadBytes-len(questions[0].path))
}

func (s *store) empty() {
	s.answers, s.bytes, s.keyBytes = nil, 0, 0
	for _, f := range s.fetches {
		f.outdated = true
	}
}
