package dns

import (
	"iter"
	"math/rand/v2"
	"net/netip"
	"slices"
)

// records is what one name answers with. Two servers on one host give two SRV records, and one A record.
type records struct {
	v4, v6   set // addresses, without ports
	hosts    set // host names, without ports
	services set // the endpoints that have a port
}

// noRecords is never changed.
var noRecords = &records{}

// add takes an endpoint, and the name that its file has, if any.
func (r *records) add(e endpoint, own *node) {
	r.setFor(e).add(endpoint{ip: e.ip, host: e.host}, nil)
	if e.port != 0 {
		r.services.add(e, own)
	}
}

func (r *records) remove(e endpoint) {
	r.setFor(e).remove(endpoint{ip: e.ip, host: e.host})
	if e.port != 0 {
		r.services.remove(e)
	}
}

func (r *records) setFor(e endpoint) *set {
	switch {
	case e.host != "":
		return &r.hosts
	case e.ip.Is4():
		return &r.v4
	}
	return &r.v6
}

func (r *records) addresses() int { return len(r.v4.members) + len(r.v6.members) }

func (r *records) has(ip netip.Addr) bool {
	e := endpoint{ip: ip}
	return r.setFor(e).find(e) >= 0
}

func recordsOf(ips ...netip.Addr) *records {
	r := &records{}
	for _, ip := range ips {
		r.add(endpoint{ip: ip}, nil)
	}
	return r
}

// indexedFrom is the size at which a set gets a map. Most sets are one file's, and have one member.
const indexedFrom = 8

// set has endpoints in no order, each until it has been removed as often as it was added.
type set struct {
	members []member
	places  map[endpoint]int
}

type member struct {
	endpoint
	count int
	own   *node // the name of a file that held it, or nil. That file may since have changed.
}

func (s *set) find(e endpoint) int {
	if s.places == nil {
		return slices.IndexFunc(s.members, func(m member) bool { return m.endpoint == e })
	}
	if place, ok := s.places[e]; ok {
		return place
	}
	return -1
}

func (s *set) add(e endpoint, own *node) {
	if place := s.find(e); place >= 0 {
		s.members[place].count++
		return
	}
	s.members = append(s.members, member{e, 1, own})
	if s.places == nil && len(s.members) >= indexedFrom {
		s.places = map[endpoint]int{}
	}
	for place := len(s.places); s.places != nil && place < len(s.members); place++ {
		s.places[s.members[place].endpoint] = place
	}
}

// remove needs an endpoint that is there.
func (s *set) remove(e endpoint) {
	place, last := s.find(e), len(s.members)-1
	if s.members[place].count--; s.members[place].count > 0 {
		return
	}
	if s.places != nil {
		s.places[s.members[last].endpoint] = place
		delete(s.places, e)
	}
	s.members[place] = s.members[last]
	s.members = slices.Delete(s.members, last, last+1)
}

// rotated yields the members from a random one on. So clients that take the first record spread their load, and so
// do answers that have room for only some.
func (s *set) rotated() iter.Seq[*member] {
	return func(yield func(*member) bool) {
		n := len(s.members)
		first := rand.N(max(n, 1))
		for i := range n {
			if !yield(&s.members[(first+i)%n]) {
				return
			}
		}
	}
}
