package keys

import (
	"sync"

	"chubby/internal/pki"
	"chubby/internal/wire"
)

// latestPins has the pins of one revision. Each of 4,096 members asks for those of 16,384 credentials at each step,
// which would take the master a minute of hashing. A member keeps its pins until the revision rises, so one that asks
// late needs no newer ones than one that asked early.
type latestPins struct {
	mu       sync.Mutex // guards the rest
	revision uint64     // 0 is that of a cell without keyrings
	pins     []byte
}

func (l *latestPins) of(roster *wire.Roster) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.revision != roster.Keys.Revision {
		l.revision, l.pins = roster.Keys.Revision, pinsOf(roster)
	}
	return l.pins
}

// pinsOf lists the members and credentials that have no certificate by the current authority.
func pinsOf(roster *wire.Roster) (pins []byte) {
	add := func(id pki.Identity, key []byte) {
		pin := pki.PinOf(id, key)
		pins = append(pins, pin[:]...)
	}
	current := roster.Keys.Current().Generation
	for _, m := range roster.Members {
		for _, key := range m.Keys {
			if m.Stage < current {
				add(identityOf(m), key)
			}
		}
	}
	for _, c := range roster.Credentials {
		if c.Generation < current {
			add(pki.Identity{ID: c.Id, Name: c.Name, Role: pki.ClientRole(c.Admin)}, c.PublicKey)
		}
	}
	return pins
}
