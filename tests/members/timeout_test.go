package members

import (
	"strings"
	"testing"

	"chubby/tests/cell"
)

// The replica that the credentials name is first frozen, and so takes connections, and then dead.
func TestCommandsGiveUpOnACellThatIsGone(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	m := c.Members[0]
	for _, harm := range []func(){m.Pause, m.Kill} {
		harm()
		for _, command := range []string{"members remove r1", "members", "status --wait", "verify", "invite agent", "watch /f", "lock /l true"} {
			refused(t, c.Run(strings.Fields("--timeout=100ms "+command)...), 69, "cannot reach the cell", m.Address)
		}
	}
}
