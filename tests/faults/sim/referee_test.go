package sim

import (
	"errors"
	"fmt"
	"sync"

	"github.com/hashicorp/raft"

	"chubby/internal/testkit/memstore"
)

// referee holds every disk to the rules that Raft's safety rests on.
type referee struct {
	mu                          sync.Mutex
	entries                     map[[2]uint64]string // by index and term
	breaches, outages, excesses []string

	weighing sync.Mutex
}

func (r *referee) require(rule bool, format string, args ...any) {
	if !rule {
		r.note(&r.breaches, format, args...)
	}
}

func (r *referee) note(findings *[]string, format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*findings = append(*findings, fmt.Sprintf(format, args...))
}

func (r *referee) saw(log *raft.Log) {
	key, entry := [2]uint64{log.Index, log.Term}, string(rune(log.Type))+string(log.Data)
	r.mu.Lock()
	other, known := r.entries[key]
	r.entries[key] = entry
	r.mu.Unlock()
	r.require(!known || other == entry, "there are two entries %d of term %d", log.Index, log.Term)
}

// store is a member's store under the referee's eye.
type store struct {
	*memstore.Store
	name    string
	referee *referee
}

func (s *store) StoreLogs(logs []*raft.Log) error {
	err := s.Store.StoreLogs(logs)
	s.referee.require(!errors.Is(err, memstore.ErrGap), "%s: %v", s.name, err)
	if err == nil {
		for _, log := range logs {
			s.referee.saw(log)
		}
	}
	return err
}

func (s *store) SetUint64(key []byte, value uint64) error {
	// Raft reads the term and then appends under it. Nothing may come between the two.
	s.referee.require(s.WriteStalledFor() == 0, "%s changes its %s to %d in the middle of an append", s.name, key, value)
	old, _ := s.GetUint64(key)
	err := s.Store.SetUint64(key, value)
	s.referee.require(err != nil || value >= old, "%s lowers its %s from %d to %d", s.name, key, old, value)
	return err
}
