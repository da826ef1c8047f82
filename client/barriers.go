package client

import (
	"cmp"
	"math"
	"slices"
)

// barriers keeps a call that was given up from taking effect after a later one.
//
// Say that a write times out, and the program then releases its lock. If the release got to the cell first, the
// write could land under the next holder. So the command that withdraws the write is a barrier: calls that start
// after it are not sent until it has been answered.
//
// A Task that is abandoned is a barrier too, from that instant. Its goroutine has yet to withdraw its call or to
// give back its lock, and the program may start other calls meanwhile. So whatever the task still does is ranked
// just before the task's own barrier, and so before all those calls.
type barriers struct {
	standing []barrier // by rank
	lastTurn uint64
}

type barrier struct {
	rank rank
	// undoing is set for an abandoned task that is only giving back what it gained. That can take long, and no
	// release depends on it, so releases pass.
	undoing bool
}

// rank orders barriers, and places calls among them. Each barrier takes the next turn and its last step, except
// that those of an abandoned task's commands share the task's turn and take its steps from 1 up.
type rank struct{ turn, step uint64 }

const lastStep = math.MaxUint64

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(r.turn, other.turn), cmp.Compare(r.step, other.step))
}

// latest returns the rank of the last barrier that a call must wait for if it starts now. The task may be nil.
func (b *barriers) latest(t *Task) rank {
	if t.isAbandoned() {
		return t.latest
	}
	return rank{b.lastTurn, lastStep}
}

// raise adds a barrier for a task or one of its commands, or with nil for any other command.
func (b *barriers) raise(t *Task) rank {
	if t.isAbandoned() {
		t.latest.step++
	} else {
		b.lastTurn++
	}
	r := b.latest(t)
	i, _ := b.find(r)
	b.standing = slices.Insert(b.standing, i, barrier{rank: r})
	return r
}

func (b *barriers) find(r rank) (int, bool) {
	return slices.BinarySearchFunc(b.standing, r, func(s barrier, r rank) int { return s.rank.compare(r) })
}

func (b *barriers) markUndoing(r rank) {
	if i, found := b.find(r); found {
		b.standing[i].undoing = true
	}
}

// lift does nothing for the zero rank.
func (b *barriers) lift(r rank) {
	if i, found := b.find(r); found {
		b.standing = slices.Delete(b.standing, i, i+1)
	}
}

func (b *barriers) any() bool { return len(b.standing) > 0 }

// holdBack reports whether a call must wait.
func (b *barriers) holdBack(c *call) bool {
	for _, s := range b.standing {
		if s.rank.compare(c.after) > 0 {
			break
		}
		if !s.undoing || !c.release {
			return true
		}
	}
	return false
}
