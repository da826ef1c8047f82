package consensus

import (
	"testing"
	"time"

	"chubby/internal/testkit/memnet"
)

var quorumCalls = map[string]func(*cell){
	"entries": func(c *cell) { c.write(1, 0) },
	"rounds":  func(c *cell) { c.must(c.term.Confirm()) },
}

// slowDownC makes c a little slower than b.
func (c *cell) slowDownC() {
	c.net.Impose(memnet.Fault{Delay: hop / 4}, memnet.Route{From: "a", To: "c"})
	time.Sleep(timeout)
}

func TestFollowerThatIsNotNeededIsSentLess(t *testing.T) {
	for name, call := range quorumCalls {
		simulate(t, 3, Config{}, func(c *cell) {
			c.slowDownC()
			quicker, slower := c.net.carried("a", "b"), c.net.carried("a", "c")
			for range 200 {
				call(c)
			}
			if quicker, slower = c.net.carried("a", "b")-quicker, c.net.carried("a", "c")-slower; slower > quicker*2/3 {
				c.Fatalf("%s: the slower follower was sent %d bytes, and the quicker %d", name, slower, quicker)
			}
			c.settle()
		})
	}
}

func TestSpareFollowerTakesOverWithinItsInterval(t *testing.T) {
	for name, call := range quorumCalls {
		simulate(t, 3, Config{}, func(c *cell) {
			c.slowDownC()
			for range 20 {
				call(c)
			}
			c.isolate("b")
			c.within(spareInterval+4*hop, "the first of the "+name, func() { call(c) })
			for range 20 {
				c.within(4*hop, "later "+name, func() { call(c) })
			}
		})
	}
}
