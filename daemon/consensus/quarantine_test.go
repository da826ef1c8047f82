package consensus

import (
	"errors"
	"testing"
)

// wantRefusal checks that a member does not start, and returns why.
func (c *cell) wantRefusal(id, text string) error {
	c.Helper()
	network := c.listen(id)
	defer network.Close()
	_, err := Start(Config{ID: id, Store: c.stores[id], Network: network, Machine: new(words)})
	c.wantError(err, text)
	return err
}

func TestQuarantinedMemberStopsForGoodAndCanStillBeRead(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.write(2, 0)
		c.nodes["a"].Quarantine("its state differs")
		c.wantError(c.term.Confirm(), ErrNotLeader.Error())
		c.wantFailure("a", "its state differs")
		c.elected()
		err := c.wantRefusal("a", "its state differs. Keep its data folder as evidence")
		if !errors.Is(err, ErrQuarantined) {
			c.Fatalf("%v is not ErrQuarantined", err)
		}
		m := new(words)
		c.must(Replay(c.stores["a"], m))
		if m.String() != "first 1 2 " {
			c.Fatalf("state is %q", m)
		}
	})
}
