package membership

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wait"
)

const (
	// A member that has moved answers at its new address, while gossip goes on repeating the old one until that has
	// timed out everywhere. So for answerOutranksGossip after an answer, gossip cannot change the address.
	answerOutranksGossip = time.Minute
	// absentAgentKept is how long an absent agent is remembered. Replicas stay until forgotten.
	absentAgentKept = 72 * time.Hour
)

// book is this member's address book of the others. memberlist forgets the dead, and this does not.
type book struct {
	self            Member
	log             *slog.Logger
	work            chan struct{} // holds a token when there is somebody new to seek
	changed         wait.Signal
	replicasChanged wait.Signal

	mu        sync.Mutex // guards the rest, and every entry
	entries   map[string]*entry
	forgotten map[string]bool
}

type entry struct {
	Member
	candidate  string    // another address where it may be
	gossiped   string    // where memberlist has it, which is not Address after an answer elsewhere
	answeredAt time.Time // when it answered at Address
	goneAt     time.Time
}

func newBook(self Member, known []Member, log *slog.Logger) *book {
	self.Alive = true
	b := &book{
		self: self, log: log, work: make(chan struct{}, 1),
		entries: map[string]*entry{}, forgotten: map[string]bool{},
	}
	for _, m := range known {
		b.hint(m)
	}
	return b
}

// snapshot returns copies of the other members' entries that are wanted, in no order.
func (b *book) snapshot(wanted func(*entry) bool) (entries []entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.entries {
		if wanted(e) {
			entries = append(entries, *e)
		}
	}
	return entries
}

func (b *book) members() []Member { return b.membersWith(func(pki.Role) bool { return true }) }

func (b *book) membersWith(wanted func(pki.Role) bool) (members []Member) {
	if wanted(b.self.Role) {
		members = append(members, b.self)
	}
	for _, e := range b.snapshot(func(e *entry) bool { return wanted(e.Role) }) {
		members = append(members, e.Member)
	}
	slices.SortFunc(members, func(x, y Member) int { return cmp.Or(cmp.Compare(x.Name, y.Name), cmp.Compare(x.ID, y.ID)) })
	return members
}

func (b *book) size() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return 1 + len(b.entries)
}

func (b *book) address(id string) (string, bool) {
	if id == b.self.ID {
		return b.self.Address, true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.entries[id]; e != nil {
		return e.Address, true
	}
	return "", false
}

// edit runs change on a member's entry. For an unknown member that is a new entry with no address, which is kept
// only if change gives it one.
func (b *book) edit(id string, change func(*entry)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if id == b.self.ID || b.forgotten[id] {
		return
	}
	e := cmp.Or(b.entries[id], &entry{goneAt: time.Now()})
	before := e.Member
	change(e)
	if e.Address != "" && e.Member != before {
		b.entries[id] = e
		b.announce(e.Role != pki.RoleAgent || before.Role == pki.RoleReplica)
	}
}

func (b *book) announce(ofReplica bool) {
	if b.changed.Fire(); ofReplica {
		b.replicasChanged.Fire()
	}
}

func (b *book) alive(m Member) {
	b.edit(m.ID, func(e *entry) {
		e.gossiped = m.Address
		if time.Since(e.answeredAt) < answerOutranksGossip && m.Address != e.Address {
			e.candidate, m.Address = m.Address, e.Address
			wait.Wake(b.work)
		}
		if !e.Alive {
			b.log.Log(context.Background(), b.levelFor(m), "member is up", "name", m.Name, "address", m.Address)
		}
		e.Member, e.Alive = m, true
	})
}

// levelFor keeps each of a thousand agents from logging the comings and goings of all the others.
func (b *book) levelFor(m Member) slog.Level {
	if b.self.Role == pki.RoleAgent && m.Role == pki.RoleAgent {
		return slog.LevelDebug
	}
	return slog.LevelInfo
}

func (b *book) gone(id string) {
	b.edit(id, func(e *entry) {
		b.log.Log(context.Background(), b.levelFor(e.Member), "member does not answer", "name", e.Name, "address", e.Address)
		e.Alive, e.goneAt = false, time.Now()
		wait.Wake(b.work)
	})
}

func (b *book) hint(m Member) {
	b.edit(m.ID, func(e *entry) {
		switch {
		case m.Address == "" || m.Address == e.Address || m.Address == e.candidate:
			return
		case e.Address == "":
			e.Member, e.Alive = m, false
		default:
			e.candidate = m.Address
		}
		wait.Wake(b.work)
	})
}

// tried records whether a member answered at a candidate address. One that
// failed stays a candidate for as long as the member is missing.
func (b *book) tried(id, address string, answered bool) {
	b.edit(id, func(e *entry) {
		if e.candidate == address && (answered || e.Alive) {
			e.candidate = ""
		}
		if answered && e.Address != "" {
			if e.Address != address {
				b.log.Info("member has moved", "name", e.Name, "from", e.Address, "address", address)
			}
			e.Address, e.answeredAt = address, time.Now()
		}
	})
}

func (b *book) forget(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.forgotten[id] = id != b.self.ID
	if e := b.entries[id]; e != nil {
		delete(b.entries, id)
		b.announce(e.Role != pki.RoleAgent)
	}
}

func (b *book) isForgotten(id string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.forgotten[id]
}

func (b *book) dropLongAbsentAgents(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, e := range b.entries {
		if e.Role == pki.RoleAgent && !e.Alive && now.Sub(e.goneAt) > absentAgentKept {
			delete(b.entries, id)
			b.changed.Fire()
		}
	}
}
