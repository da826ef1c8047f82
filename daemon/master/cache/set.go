package cache

// smallSet is a set of pointers that needs no map while it has one member, as most keys have one cache.
type smallSet[T any] struct {
	first  *T
	others map[*T]struct{}
}

func (s *smallSet[T]) empty() bool { return s.first == nil && len(s.others) == 0 }

func (s *smallSet[T]) contains(member *T) bool {
	_, ok := s.others[member]
	return ok || s.first == member
}

// add is for one that is not yet a member.
func (s *smallSet[T]) add(member *T) {
	switch {
	case s.first == nil:
		s.first = member
	case s.others == nil:
		s.others = map[*T]struct{}{member: {}}
	default:
		s.others[member] = struct{}{}
	}
}

func (s *smallSet[T]) remove(member *T) {
	if delete(s.others, member); s.first == member {
		s.first = nil
	}
}

func (s *smallSet[T]) all(yield func(*T) bool) {
	if s.first != nil && !yield(s.first) {
		return
	}
	for member := range s.others {
		if !yield(member) {
			return
		}
	}
}
