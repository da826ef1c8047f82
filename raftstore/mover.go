package raftstore

// handOverHalf gives the current half of the journal to the mover and goes on in the other,
// once that is free. The caller holds writeMu.
func (s *Store) handOverHalf() error {
	select {
	case <-s.moverIdle:
	case <-s.failed:
		return s.failure
	}
	s.checkpoints <- s.beginCheckpoint()
	s.journal.switchHalves()
	return nil
}

func (s *Store) beginCheckpoint() checkpoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trail = frameTrail{half: s.trail.half + 1}
	return s.memory.beginCheckpoint(s.journal.seq)
}

// runMover is the database's only writer while the store is open. It deletes garbage
// whenever no checkpoint is waiting.
func (s *Store) runMover() {
	defer close(s.moverDone)
	for c := range s.checkpoints {
		garbageLeft, err := s.move(c)
		if err == nil {
			s.moverIdle <- struct{}{}
		}
		for err == nil && garbageLeft && len(s.checkpoints) == 0 && !s.closed.Load() {
			garbageLeft, err = s.db.trim(c.bounds, s.cfg.trimEntries)
		}
		if err != nil {
			_ = s.fail(err)
			return
		}
	}
}

// move saves c under both meta pages: if the newer one is damaged, bbolt silently uses the
// older. The second commit may delete more entries than the first added, so garbage cannot
// pile up however busy the store is.
func (s *Store) move(c checkpoint) (garbageLeft bool, err error) {
	if err := s.db.save(c); err != nil {
		return false, err
	}
	if garbageLeft, err = s.db.trim(c.bounds, s.cfg.trimEntries+len(c.records)); err != nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.memory.endCheckpoint()
	s.memory.evict(s.cfg.cacheBytes)
	return garbageLeft, nil
}
