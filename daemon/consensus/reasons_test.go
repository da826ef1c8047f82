package consensus

import (
	"errors"
	"strings"
	"testing"

	"chubby/internal/testkit/memstore"
)

func TestSlowDiskIsWarnedOfOnceAMinute(t *testing.T) {
	simulate(t, 1, Config{}, func(c *cell) {
		warnings := func() int { return strings.Count(c.log.String(), "the disk is slow") }
		c.disk("a").Inject(memstore.Faults{Delay: timeout / 2})
		if c.write(3, 0); warnings() != 0 {
			c.Fatalf("logged:\n%s", c.log.String())
		}
		c.disk("a").Inject(memstore.Faults{Delay: 2 * timeout})
		if c.write(3, 0); warnings() != 1 {
			c.Fatalf("logged:\n%s", c.log.String())
		}
	})
}

func TestTransferIsRefusedToAVoterWhoseDiskLags(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.disk("b").Inject(memstore.Faults{Delay: 3 * timeout})
		c.write(5, 0)
		if err := c.term.node.Transfer(c.Context(), "b"); !errors.Is(err, ErrNotFit) && !errors.Is(err, ErrFarBehind) {
			c.Fatalf("got %v", err)
		}
		c.undisturbed(10 * timeout)
		c.wantError(c.term.node.Transfer(c.Context(), "c"), ErrNotLeader.Error())
		if c.elected(); c.term.node.config.ID != "c" || !strings.Contains(c.log.String(), "reason=hand_over") {
			c.Fatalf("%s leads, and the log is:\n%s", c.term.node.config.ID, c.log.String())
		}
	})
}
