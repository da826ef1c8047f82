package consensus

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"chubby/internal/testkit/memstore"
	"chubby/internal/wait"
)

// ledger is what the users of a cell have been told.
type ledger struct {
	lockedBuffer             // the acknowledged words
	newest       chan uint64 // holds the highest term delivered
}

func (l *ledger) highestTerm(atLeast uint64) uint64 {
	highest := max(<-l.newest, atLeast)
	l.newest <- highest
	return highest
}

func (l *ledger) use(c *cell, term *Term) {
	for i := 0; ; i++ {
		highest := l.highestTerm(term.Number())
		if term.Confirm() != nil {
			return
		}
		if highest > term.Number() {
			c.Errorf("term %d was confirmed after term %d began", term.Number(), highest)
		}
		word := fmt.Sprintf("%d.%d ", term.Number(), i)
		if term.Propose([]byte(word)) != nil {
			return
		}
		fmt.Fprint(l, word)
		wait.Sleep(term.ctx, timeout/10)
	}
}

func (c *cell) upset(random *rand.Rand, members string) {
	pick := func() string { return string(members[random.IntN(len(members))]) }
	id := pick()
	switch fault := random.IntN(10); {
	case c.nodes[id] == nil:
		c.start(id)
	case fault == 0:
		c.disk(id).Inject(memstore.Faults{})
		c.kill(id)
	case fault == 1:
		c.disk(id).Inject(memstore.Faults{})
		c.stop(id)
	case fault == 2:
		c.isolate(id)
	case fault == 3:
		c.net.hold(id, pick())
	case fault == 4:
		c.net.reject(id, pick())
	case fault == 5:
		c.disk(id).Inject(memstore.Faults{Delay: time.Duration(random.Int64N(int64(8 * timeout)))})
	default:
		c.mend()
	}
}

func (c *cell) mend() {
	c.net.heal()
	for id := range c.stores {
		c.disk(id).Inject(memstore.Faults{})
	}
}

func TestRandomFaultsLoseNothing(t *testing.T) {
	for seed := range uint64(8) {
		members := "abcde"[:3+seed%2*2]
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			simulate(t, len(members), Config{SnapshotEntries: 20}, func(c *cell) {
				l := &ledger{newest: make(chan uint64, 1)}
				l.newest <- 0
				go l.use(c, c.term)
				random := rand.New(rand.NewPCG(seed, 0))
				for range 80 {
					c.upset(random, members)
					select {
					case c.term = <-c.terms:
						go l.use(c, c.term)
					case <-time.After(time.Duration(random.Int64N(int64(4 * timeout)))):
					}
				}
				c.recoverAndCheck(members, l.String())
			})
		})
	}
}

func (c *cell) recoverAndCheck(members, acknowledged string) {
	c.mend()
	for _, id := range members {
		if c.nodes[string(id)] == nil {
			c.start(string(id))
		}
	}
	time.Sleep(20 * timeout)
	for c.term.Propose(nil) != nil {
		c.elected()
	}
	c.settle()
	applied := map[string]int{}
	for _, word := range strings.Fields(c.state("a")) {
		applied[word]++
	}
	for _, word := range strings.Fields(acknowledged) {
		if applied[word] != 1 {
			c.Errorf("%s was acknowledged, and applied %d times", word, applied[word])
		}
	}
	if acknowledged == "" {
		c.Error("nothing was acknowledged")
	}
}
