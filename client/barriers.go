package client

import "slices"

// barriers keeps a call that was given up from taking effect after a later one.
//
// Say that a write times out, and the program then releases its lock. If the release got to the cell first, the
// write could land under the next holder. So the command that withdraws the write is a barrier: calls that start
// after it are not sent until it has been answered.
type barriers struct {
	standing []uint64 // in order
	last     uint64
}

// raise returns the number of a new barrier.
func (b *barriers) raise() uint64 {
	b.last++
	b.standing = append(b.standing, b.last)
	return b.last
}

// lift does nothing for 0.
func (b *barriers) lift(number uint64) {
	if i, found := slices.BinarySearch(b.standing, number); found {
		b.standing = slices.Delete(b.standing, i, i+1)
	}
}

func (b *barriers) any() bool { return len(b.standing) > 0 }

// holdBack reports whether any stands of those that had been raised when last had that value.
func (b *barriers) holdBack(after uint64) bool { return b.any() && b.standing[0] <= after }
