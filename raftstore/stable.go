package raftstore

import (
	"bytes"
	"fmt"
)

// Raft records a vote by setting these two keys, in this order.
const (
	voteTermKey      = "LastVoteTerm"
	voteCandidateKey = "LastVoteCand"
)

// Set stores a value. The term of a vote is held back, neither durable nor visible, until
// its candidate is set: a crash between the two would otherwise give the new term's vote to
// the previous candidate.
func (s *Store) Set(key, value []byte) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	change := values{string(key): value}
	switch string(key) {
	case voteTermKey:
		s.heldVoteTerm = bytes.Clone(value)
		return s.writable()
	case voteCandidateKey:
		if s.heldVoteTerm != nil {
			change[voteTermKey], s.heldVoteTerm = s.heldVoteTerm, nil
		}
	}
	return s.commitLocked(valuesChange(change))
}

// Get returns a copy of a value, or nil if the key was never set.
func (s *Store) Get(key []byte) ([]byte, error) {
	return s.value(string(key)), nil
}

func (s *Store) value(key string) []byte {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return bytes.Clone(s.memory.values[key])
}

// SetUint64 stores a number as Set does.
func (s *Store) SetUint64(key []byte, value uint64) error {
	return s.Set(key, order.AppendUint64(nil, value))
}

// GetUint64 returns a number, or 0 if the key was never set.
func (s *Store) GetUint64(key []byte) (uint64, error) {
	switch value := s.value(string(key)); len(value) {
	case 0:
		return 0, nil
	case 8:
		return order.Uint64(value), nil
	default:
		return 0, fmt.Errorf("the value of %q is not a number", key)
	}
}
