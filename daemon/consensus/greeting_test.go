package consensus

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

// acquaint waits until the members have heard, and saved, each other's marks.
func (c *cell) acquaint() {
	c.settle()
	time.Sleep(3 * pingInterval)
}

// clone copies a member's disk to the host of its name in capitals.
func (c *cell) clone(id string) (host string) {
	host = strings.ToUpper(id)
	c.stores[host] = c.disk(id).Clone().Open(c.Context())
	return host
}

func (c *cell) wantRefusedAsCopy(host string) {
	c.Helper()
	n := c.nodes[host]
	c.wantFailure(host, "is a copy")
	if !errors.Is(n.Err(), ErrCopy) {
		c.Fatalf("%v is not ErrCopy", n.Err())
	}
}

func (c *cell) wantNoRecovery() {
	c.Helper()
	if log := c.log.String(); strings.Contains(log, untilRecovered) || strings.Contains(log, "two processes") {
		c.Fatal("a sound member was distrusted")
	}
}

func TestCopyBesideItsOriginalIsRefused(t *testing.T) {
	for _, original := range []string{"a", "b"} {
		for _, advertised := range []bool{false, true} {
			t.Run(fmt.Sprint(original, " advertised=", advertised), func(t *testing.T) {
				simulate(t, 3, Config{}, func(c *cell) {
					c.acquaint()
					twin := c.clone(original)
					for range 3 { // as a service manager would
						if advertised {
							c.net.advertise(twin)
						}
						c.within(atOnce, "the refusal", func() { c.start(twin); c.wantRefusedAsCopy(twin) })
						c.net.advertise(original)
						c.undisturbed(8 * timeout)
					}
					c.settle()
					if strings.Contains(c.log.String(), "has gone back in time, as") {
						c.Fatal("the original was distrusted")
					}
					c.kill("c")
					c.write(1, 0) // which needs the original
				})
			})
		}
	}
}

// Copies of all three folders once ran as a cell of their own. One of them is then started beside the real cell.
func TestWhatARefusedCopyRemembersIsNotBelieved(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.acquaint()
		run := func(hosts ...string) {
			for _, host := range hosts {
				c.net.advertise(host)
				c.start(host)
			}
			c.elected()
			c.write(1, 0)
			time.Sleep(3 * pingInterval)
		}
		for _, id := range []string{"a", "b", "c"} {
			c.kill(id)
			c.clone(id)
		}
		run("A", "B", "C")
		for _, host := range []string{"A", "B", "C"} {
			c.kill(host)
		}
		run("a", "b", "c")
		c.start("B")
		c.wantRefusedAsCopy("B")
		c.undisturbed(3 * pingInterval)
		for _, id := range []string{"a", "b", "c"} {
			if c.nodes[id].recovering.Load() {
				c.Fatalf("%s believed the copy", id)
			}
		}
	})
}

func TestCopyOfAMemberThatHasJustJoinedIsRefused(t *testing.T) {
	simulate(t, 2, Config{}, func(c *cell) {
		c.reshape("+c")
		c.write(1, 0)
		time.Sleep(atOnce)
		c.start(c.clone("c"))
		c.wantRefusedAsCopy("C")
		c.undisturbed(3 * pingInterval)
		if strings.Contains(c.log.String(), untilRecovered+"\" at=c") {
			c.Fatal("the original was distrusted")
		}
	})
}

// The copy has several connections under way, and the original goes down between two of them.
func TestRunThatWasRefusedStaysRefused(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.acquaint()
		p := c.nodes["a"].peer("b")
		twin := greeting{self: record{run: run{9, 9}}, checked: p.record().run}
		for range 2 {
			if v, err := p.takeGreeting(twin); v != duplicate || err != nil {
				c.Fatalf("the verdict is %v, error %v", v, err)
			}
			c.leaveOnly("ac")
		}
	})
}

// Were the copy to count, a with B and b with c would both be majorities.
func TestRefusedCopyNeverMakesASecondMajority(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.acquaint()
		old := c.term
		c.start(c.clone("b"))
		c.wantRefusedAsCopy("B")
		for _, one := range []string{"a", "B"} {
			for _, other := range []string{"b", "c"} {
				c.net.reject(one, other)
			}
		}
		c.net.advertise("B")
		c.start("B")
		c.wantError(old.Confirm(), ErrNotLeader.Error())
		c.elected()
		c.undisturbed(40 * timeout)
		if c.leader() == "a" || len(c.terms) > 0 {
			c.Fatal("a led with the copy")
		}
	})
}

// The copy gets in first, since the original is down. It must not cost the original its vote: the cell needs that.
func TestOriginalTakesItsPlaceBackFromAKnownCopy(t *testing.T) {
	simulate(t, 2, Config{}, func(c *cell) {
		c.acquaint()
		c.start(c.clone("b"))
		c.wantRefusedAsCopy("B")
		c.kill("b")
		c.net.advertise("B")
		c.start("B")
		time.Sleep(20 * timeout)
		c.net.advertise("b")
		c.start("b")
		c.wantRefusedAsCopy("B")
		c.elected()
		c.write(1, 0)
	})
}

// The copy is sent entries that the original missed. It cannot reach c, and so never takes the original's place.
func TestWhatACopyStoredIsNotHeldAgainstTheOriginal(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.acquaint()
		c.start(c.clone("b"))
		c.wantRefusedAsCopy("B")
		c.kill("b")
		c.write(3, 0)
		c.net.reject("B", "c")
		c.net.advertise("B")
		c.start("B")
		c.awaitLog("B")
		c.kill("B")
		c.net.advertise("b")
		c.start("b")
		c.settle()
		c.kill("c")
		c.write(1, 0)
	})
}

// While the original is out of reach, a copy passes for a change of address.
func TestEarlierRunThatReturnsIsRefused(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.acquaint()
		twin := c.clone("b")
		c.isolate("b")
		time.Sleep(3 * pingInterval)
		c.net.advertise(twin)
		c.within(atOnce, "the move", func() {
			c.start(twin)
			c.nodes["a"].Wake("b")
			c.await("b to be admitted", func() bool {
				return c.nodes["a"].peer("b").lastContact().nonce == c.nodes[twin].book.Load().run().nonce
			})
		})
		c.undisturbed(3 * pingInterval)
		c.net.heal()
		c.wantRefusedAsCopy("b")
		c.kill("c")
		c.write(1, 0)
	})
}

func TestRestartsAreNeverTakenForCopies(t *testing.T) {
	simulate(t, 3, Config{SnapshotEntries: 10}, func(c *cell) {
		c.acquaint()
		c.kill("c") // and misses more runs than b remembers
		for range maxAncestry + 2 {
			c.kill("b")
			c.within(atOnce, "a write that needs the restarted member", func() { c.start("b"); c.write(1, 0) })
		}
		c.start("c")
		c.acquaint()
		c.wantNoRecovery()
		if got := len(c.nodes["b"].book.Load().nonces); got != maxAncestry {
			c.Fatalf("b remembers %d runs", got)
		}
	})
}

// A member of version 1 sends no greeting, and ignores what trails a message.
func TestGreetingTrailsTheMessagesOfVersionOne(t *testing.T) {
	g := greeting{record{run{1, 2}, 3, 4}, rejoining, record{run{5, 6}, 7, 8}, position{9, 10}, run{11, 12}, duplicate}
	if bare := encode(nil, &termRequest{}); len(bare) > 0 {
		t.Errorf("a bare request is %v", bare)
	}
	encoded := encode(nil, &termResponse{99, g})
	var response termResponse
	if err := decode(append(encoded, "from a later version"...), &response); err != nil || response != (termResponse{99, g}) {
		t.Errorf("got %+v, error %v", response, err)
	}
	for size := 1; size < len(encoded); size++ {
		response = termResponse{}
		if err := decode(encoded[:size], &response); (err == nil) != (size == 1) || response.term != 99 {
			t.Errorf("%d bytes gave %+v, error %v", size, response, err)
		}
	}
}

func TestCopyOfVersionOneIsShutOut(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.acquaint()
		ask := func() error {
			raw, err := c.listen("B").Dial(c.Context(), "a")
			c.must(err)
			return newConn(c.Context(), raw, timeout).exchange(kindTerm, &termRequest{}, &termResponse{}, nil)
		}
		if ask() == nil {
			c.Fatal("it was answered while the original runs")
		}
		c.kill("b")
		c.must(ask()) // as after going back to the older program
		c.start("b")
		c.acquaint()
		if c.nodes["b"].recovering.Load() || c.nodes["b"].Err() != nil {
			c.Fatal("b was distrusted after its spell under version 1")
		}
	})
}
