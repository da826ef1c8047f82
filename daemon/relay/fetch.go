package relay

import (
	"slices"
	"time"

	"chubby/internal/wire"
)

const (
	// reviewDelay lets most fetches end by themselves, and a client that has only changed its connection ask again.
	reviewDelay = 100 * time.Millisecond
	// fewFetches of one principal hold up nobody for long enough to be worth asking twice.
	fewFetches = 4
)

// fetch is the stream that asks the master one question.
type fetch struct {
	store    *store
	question question
	owner    string // the principal in whose turn it goes
	room     askRoom
	uplink   *uplink
	stream   uint32 // 0 while it waits for room
	// An answer that may not be kept is good only for the reads that had begun before the master made it. The
	// later ones may have begun after the next change.
	first, later []read
	outdated     bool // a large answer takes its turn, so its invalidation may overtake it
}

func (s *store) fetch(q question, owner string, reads []read) {
	if s.fetches == nil {
		s.fetches = map[question]*fetch{}
	}
	f := &fetch{store: s, question: q, owner: owner, uplink: s.relay.uplink, first: reads}
	s.fetches[q] = f
	f.room.await(f.uplink, f, askLane{principal: owner}, q.path)
	if len(reads) == 1 {
		s.relay.placement.countMiss(reads[0].client)
	} else {
		s.reviewSoon()
	}
}

func (f *fetch) sendQuestion(u *uplink) {
	asked := &wire.SharedQuery{Query: &wire.Query{Kind: f.question.kind, Path: f.question.path}, Principal: f.owner}
	f.stream = u.open(f, &wire.ClientMessage{Body: &wire.ClientMessage_Fetch{Fetch: asked}})
	f.store.relay.stats.Fetches++
}

func (f *fetch) join(r read) {
	if f.later = append(f.later, r); r.client.principal != f.owner {
		f.store.reviewSoon()
	}
}

func (f *fetch) deliver(payload []byte) {
	m, s := decode(payload).GetAnswer(), f.store
	if m == nil {
		return
	}
	delete(f.uplink.streams, f.stream) // the master closes it
	f.forget()
	cacheable := m.Cacheable && !f.outdated
	a := encodeAnswer(m)
	for _, r := range f.first {
		s.send(r, a, cacheable)
	}
	if cacheable {
		s.keep(f.question, a)
		s.retry(f.later)
	} else {
		s.fetchAgain(f.question, f.later)
	}
	if s.keyBytes > wire.MaxCacheBytes { // the master would soon remember no more
		s.relay.caches.recall()
	}
}

// fetchAgain asks once for all the reads, in the name of the principal who has the fewest fetches.
func (s *store) fetchAgain(q question, reads []read) {
	if len(reads) > 0 && s.relay.caches.leased {
		s.fetch(q, s.relay.uplink.leastBusy(reads), reads)
	} else {
		s.retry(reads)
	}
}

// leastBusy needs at least one read.
func (u *uplink) leastBusy(reads []read) (principal string) {
	principal = reads[0].client.principal
	for _, r := range reads {
		if other := r.client.principal; other != principal && u.fetchesOf(other) < u.fetchesOf(principal) {
			principal = other
		}
	}
	return principal
}

func (f *fetch) end(broken bool) {
	f.forget()
	for _, r := range append(f.first, f.later...) {
		if broken {
			f.store.read(r.client, r.query)
		} else {
			r.client.drop()
		}
	}
}

func (f *fetch) forget() {
	delete(f.store.fetches, f.question)
	f.room.release()
}

// reviewSoon is called when a reader has gone, or may be waiting in the turn of another principal.
func (s *store) reviewSoon() {
	if !s.reviewing {
		s.reviewing = true
		s.relay.after(reviewDelay, s.review)
	}
}

// review keeps readers from waiting for what others have asked for. A program may ask for 64 files of a megabyte
// over a slow link. If it then exits, the next program of that principal would wait for them all. If it stays, so would
// any other principal that wants the last of them.
func (s *store) review() {
	s.reviewing = false
	gone := func(r read) bool { return r.client.gone }
	s.waiting = slices.DeleteFunc(s.waiting, gone)
	for _, f := range s.fetches {
		f.first, f.later = slices.DeleteFunc(f.first, gone), slices.DeleteFunc(f.later, gone)
		if len(f.first)+len(f.later) == 0 {
			f.cancel()
		}
	}
	for _, f := range s.fetches {
		if f.isMisplaced(f.first) || f.isMisplaced(f.later) {
			f.cancel()
			s.fetchAgain(f.question, append(f.first, f.later...))
		}
	}
}

// isMisplaced reports whether any of the reads is of a principal who has far fewer fetches than the owner.
func (f *fetch) isMisplaced(reads []read) bool {
	return slices.ContainsFunc(reads, func(r read) bool {
		principal := r.client.principal
		return principal != f.owner && f.uplink.fetchesOf(f.owner) > fewFetches+2*f.uplink.fetchesOf(principal)
	})
}

func (f *fetch) cancel() {
	f.uplink.hangUp("", f.stream)
	f.forget()
}
