// Package fair has a queue that serves its owners in turn, so that one who adds a great deal delays
// another by little.
package fair

import "container/heap"

// Queue gives each owner with items a like share of what is taken, by cost. One owner's items keep their
// order. The zero value is empty, and it is not safe for concurrent use.
//
// Say that A has a hundred items of a megabyte waiting, and B adds one of a few bytes. B's is then next: each
// owner has a count of what it has been served, the lowest count goes first, and an owner who had nothing
// waiting starts from the count of the item that was taken last.
type Queue[T any] struct {
	lanes  map[string]*lane[T]
	order  laneHeap[T]
	served int64  // the count at which the last item was taken
	turns  uint64 // settles ties, oldest first
	length int
	spare  *lane[T]
}

type lane[T any] struct {
	owner  string
	items  []T
	first  int // those before it have been taken
	served int64
	turn   uint64
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.length }

// Push adds an item.
func (q *Queue[T]) Push(owner string, item T) {
	l := q.lanes[owner]
	if l == nil {
		if l, q.spare = q.spare, nil; l == nil {
			l = &lane[T]{}
		}
		if q.lanes == nil {
			q.lanes = map[string]*lane[T]{}
		}
		q.turns++
		l.owner, l.served, l.turn, q.lanes[owner] = owner, q.served, q.turns, l
		heap.Push(&q.order, l)
	}
	if l.first > 0 && l.first >= len(l.items)/2 {
		kept := copy(l.items, l.items[l.first:])
		clear(l.items[kept:])
		l.items, l.first = l.items[:kept], 0
	}
	l.items = append(l.items, item)
	q.length++
}

// Peek returns the next item. The queue must not be empty.
func (q *Queue[T]) Peek() T { return q.order[0].items[q.order[0].first] }

// Pop removes the item that Peek has returned, and counts its cost, which is positive, against its owner.
func (q *Queue[T]) Pop(cost int) {
	const keptItems = 1024
	l := q.order[0]
	clear(l.items[l.first:][:1])
	l.first++
	q.length--
	q.served = l.served
	l.served += int64(cost)
	if l.first < len(l.items) {
		heap.Fix(&q.order, 0)
		return
	}
	// An owner who always has just one item waiting would start from the same count each time, and so keep
	// all others out. Moving the count on, by a share of this item, prevents that.
	q.served += int64(cost+len(q.order)-1) / int64(len(q.order))
	heap.Pop(&q.order)
	delete(q.lanes, l.owner)
	if cap(l.items) <= keptItems {
		l.items, l.first, q.spare = l.items[:0], 0, l
	}
}

type laneHeap[T any] []*lane[T]

func (h laneHeap[T]) Len() int      { return len(h) }
func (h laneHeap[T]) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *laneHeap[T]) Push(x any)   { *h = append(*h, x.(*lane[T])) }

func (h laneHeap[T]) Less(i, j int) bool {
	return h[i].served < h[j].served || h[i].served == h[j].served && h[i].turn < h[j].turn
}

func (h *laneHeap[T]) Pop() any {
	last := len(*h) - 1
	l := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return l
}
