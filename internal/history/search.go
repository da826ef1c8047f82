package history

import (
	"container/heap"
	"math"
	"slices"
	"sort"

	"chubby/internal/wire"
)

// Search merges the shares that may have what a query asks for. It is good until the next Add.
type Search struct {
	Dropped Horizon // of the records that might have matched

	path    string
	filter  *wire.HistoryFilter
	cursors cursors
}

// Search starts beyond the record with that number, or at the end if that is 0. The filter may be nil.
func (l *Log) Search(path string, filter *wire.HistoryFilter, beyond uint64) *Search {
	s := &Search{path: path, filter: filter, cursors: cursors{backwards: filter.GetBackwards()}}
	if beyond == 0 && s.cursors.backwards {
		beyond = math.MaxUint64
	}
	principals := []string{filter.GetPrincipal()}
	for i := range l.classes {
		if path != "/" && (Class(i) == CellActs || Class(i) == Closes) { // which have no paths
			continue
		}
		s.Dropped.extend(l.classes[i].dropped)
		for _, share := range l.classes[i].shares {
			if principals[0] != "" && !wire.Admits(principals, share.principal) ||
				share.area != "" && !wire.Within(share.area, path) && !wire.Within(path, share.area) {
				continue
			}
			s.Dropped.extend(share.dropped)
			c := cursor{class: Class(i), principal: share.principal, chunks: share.chunks, number: beyond}
			for len(c.chunks) > 0 && c.chunks[0].latestMs < filter.GetSinceUnixMs() {
				c.chunks = c.chunks[1:]
			}
			if c.advance(s.cursors.backwards) {
				s.cursors.list = append(s.cursors.list, new(c))
			}
		}
	}
	heap.Init(&s.cursors)
	return s
}

// Next returns the next record and whether it matches, or nil at the end. It returns the others too, so that
// the caller can bound its work, and go on from there another time.
func (s *Search) Next() (r *wire.HistoryRecord, matches bool) {
	if len(s.cursors.list) == 0 {
		return nil, false
	}
	c := s.cursors.list[0]
	r = c.chunk.decode(c.principal, c.encoded)
	if c.advance(s.cursors.backwards) {
		heap.Fix(&s.cursors, 0)
	} else {
		heap.Pop(&s.cursors)
	}
	f := s.filter
	return r, s.concerns(r, c.class) && r.UnixMs >= f.GetSinceUnixMs() &&
		(f.GetSession() == 0 || r.Session == f.Session) && (len(f.GetActions()) == 0 || slices.Contains(f.Actions, r.Action))
}

// concerns also takes in what was done to a whole tree above the path, since that may be where a file went.
func (s *Search) concerns(r *wire.HistoryRecord, class Class) bool {
	if r.Path == "" {
		return s.path == "/"
	}
	return wire.Within(r.Path, s.path) || class == PathActs && r.Action != ForceReleased && wire.Within(s.path, r.Path)
}

// ForceReleased is the one action among PathActs that does not reach below its path.
const ForceReleased = "force-released"

// cursor is a place in one share.
type cursor struct {
	class     Class
	principal string
	chunks    []chunk
	number    uint64
	chunk     *chunk
	encoded   []byte
}

// advance goes to the nearest record beyond the present number, and reports whether there is one.
func (c *cursor) advance(backwards bool) bool {
	from := c.number
	i := sort.Search(len(c.chunks), func(i int) bool {
		return backwards && c.chunks[i].first >= from || !backwards && c.chunks[i].last > from
	})
	if backwards {
		i--
	}
	if i < 0 || i == len(c.chunks) {
		return false
	}
	c.chunk = &c.chunks[i]
	for number, encoded := range c.chunk.each {
		if backwards && number >= from {
			break
		}
		if c.number, c.encoded = number, encoded; !backwards && number > from {
			break
		}
	}
	return true
}

// cursors is a heap, with the next record first.
type cursors struct {
	list      []*cursor
	backwards bool
}

func (c *cursors) Len() int           { return len(c.list) }
func (c *cursors) Less(i, j int) bool { return c.list[i].number < c.list[j].number != c.backwards }
func (c *cursors) Swap(i, j int)      { c.list[i], c.list[j] = c.list[j], c.list[i] }
func (c *cursors) Push(any)           { panic("no share is added during a search") }

func (c *cursors) Pop() any {
	c.list = c.list[:len(c.list)-1]
	return nil
}
