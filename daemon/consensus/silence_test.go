package consensus

import (
	"testing"
	"time"
)

// Raft's own random timer splits the vote in about one election of 300.
func TestSilentLeaderIsReplacedOnTime(t *testing.T) {
	late := 0
	for round := range 40 {
		simulate(t, 3+round%2*2, Config{}, func(c *cell) {
			c.write(1, 0) // which all the followers hear at the same instant
			c.isolate("a")
			began := time.Now()
			if c.elected(); time.Since(began) > timeout+timeout/2 {
				late++
			}
		})
	}
	if late > 8 {
		t.Fatalf("%d elections of 40 were late", late)
	}
}

func TestLeaderThatIsSilentForLessThanTheTimeoutStays(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		for range 40 {
			c.isolate("a") // at any point between two heartbeats
			time.Sleep(timeout - 2*atOnce)
			c.net.heal()
			c.undisturbed(timeout)
		}
	})
}
