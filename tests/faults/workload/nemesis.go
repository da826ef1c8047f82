package workload

import (
	"math/rand/v2"
	"time"

	"chubby/tests/faults/history"
)

// Kind is one way to harm a cell.
type Kind struct {
	Name string
	// Inject starts the fault and returns what ends it, or nil if it is not possible now.
	// It sets the fault's Target and Severs.
	Inject func(*history.Fault) (heal func())
	Alone  bool          // other faults are healed first
	Least  time.Duration // how long it needs to do harm; it may outlast the round by that
}

// Nemesis injects faults that overlap. It does all its work on the caller's goroutine.
type Nemesis struct {
	Kinds   []Kind
	Random  *rand.Rand
	Now     func() time.Duration
	Gap     time.Duration // the mean time from one fault to the next
	Longest time.Duration // of a fault
	// Finale, unless it is nil, is a last fault, during which it calls heal to end all the others.
	Finale func(f *history.Fault, heal func())
	// Errand, unless it is nil, is an operator's work. It is injected just before each fault, which so strikes in the middle of it.
	Errand *Kind

	deck   []Kind // dealt in turn, so that even a short run meets many kinds
	active []injected
	healed []history.Fault
}

type injected struct {
	history.Fault // End is when it is due to end
	heal          func()
	ripe          time.Duration
}

// Disturb injects faults for a while, heals them all, and returns them.
func (n *Nemesis) Disturb(length time.Duration) []history.Fault {
	n.healed = nil
	end := n.Now() + length
	for n.waitUntil(min(end, n.Now()+Between(n.Random, 0, 2*n.Gap))); n.Now() < end; {
		if n.Errand != nil {
			n.inject(*n.Errand)
		}
		n.inject(n.deal())
		n.waitUntil(min(end, n.Now()+Between(n.Random, 0, 2*n.Gap)))
	}
	for _, f := range n.active {
		n.waitUntil(f.ripe)
	}
	if n.Finale != nil {
		f := history.Fault{Kind: "finale", Begin: n.Now()}
		n.Finale(&f, func() { n.healBefore(history.Never) })
		f.End = n.Now()
		n.healed = append(n.healed, f)
	}
	n.healBefore(history.Never)
	return n.healed
}

func (n *Nemesis) deal() Kind {
	if len(n.deck) == 0 {
		for _, i := range n.Random.Perm(len(n.Kinds)) {
			n.deck = append(n.deck, n.Kinds[i])
		}
	}
	kind := n.deck[0]
	n.deck = n.deck[1:]
	return kind
}

func (n *Nemesis) inject(kind Kind) {
	if kind.Alone {
		n.healBefore(history.Never)
	}
	f := history.Fault{Kind: kind.Name, Begin: n.Now()}
	if heal := kind.Inject(&f); heal != nil {
		f.End = n.Now() + max(kind.Least, Between(n.Random, 0, Pick(n.Random, n.Longest/8, n.Longest/2, n.Longest)))
		n.active = append(n.active, injected{f, heal, n.Now() + kind.Least})
	}
}

func (n *Nemesis) waitUntil(when time.Duration) {
	for n.Now() < when {
		next := when
		for _, f := range n.active {
			next = min(next, f.End)
		}
		time.Sleep(next - n.Now())
		n.healBefore(n.Now())
	}
}

func (n *Nemesis) healBefore(when time.Duration) {
	var rest []injected
	for _, f := range n.active {
		if f.End > when {
			rest = append(rest, f)
			continue
		}
		f.heal()
		f.End = n.Now()
		n.healed = append(n.healed, f.Fault)
	}
	n.active = rest
}

// Flap injects and heals a fault by turns, on a goroutine of its own, until it is stopped.
func Flap(period time.Duration, inject func() (heal func())) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	wait := func() bool {
		select {
		case <-stopping:
			return false
		case <-time.After(period):
			return true
		}
	}
	go func() {
		defer close(stopped)
		for more := true; more; more = wait() {
			heal := inject()
			wait()
			heal()
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}
