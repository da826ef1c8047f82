package members

import (
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

// r3 is down while the cell changes. When it returns it is needed for a majority, with members that it has never met.
func TestAMajorityElectsWithAVoterThatMissedAChange(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*cell.Cell){
		"growth": func(c *cell.Cell) { c.AddReplica() },
		"a replacement": func(c *cell.Cell) {
			c.MustRun("members", "remove", "r2")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cell.Start(t, cell.Options{})
			c.Member("r3").Kill()
			r4 := c.AddReplica()
			change(c)
			s := r4.Connect(client.Options{})
			cell.Write(t, s, "/before", "kept")
			c.Member("r1").Kill()
			c.Member("r2").Kill()
			c.Member("r3").Start()
			cell.Write(t, s, "/after", "x")
			cell.Reads(t, c.Member("r3").Connect(client.Options{}), "/before", "kept")
		})
	}
}
