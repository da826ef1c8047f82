package raftstore

// switchHalvesLocked gives the current half of the journal to the mover, and goes on in the other once that is free.
func (s *Store) switchHalvesLocked() error {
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

// move saves a checkpoint in two commits.
//
// bbolt has two meta pages, and each commit writes one. If the newer is damaged, bbolt silently uses the older,
// and so loses that commit. Only after the second commit do both cover c, so that its frames may be overwritten.
// That commit also deletes garbage, more than the first added, so that none piles up however busy the store is.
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
