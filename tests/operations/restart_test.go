package operations

import (
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

func TestRollingRestartUnderLoadFailsNoCallAndLosesNoLock(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Agents: 1})
	l := startLoad(t, everywhere(c, client.Options{})...)
	restart := func(m *cell.Member) {
		m.Restart()
		c.WaitReady()
		l.advances()
	}
	for _, m := range c.Members {
		restart(m)
	}
	for range 3 {
		restart(c.Master())
	}
	l.finish()
}
