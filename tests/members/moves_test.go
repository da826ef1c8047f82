package members

import (
	"slices"
	"testing"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

// awaitAddress waits until the master has a member at its present address, and is in touch with it.
func awaitAddress(c *cell.Cell, m *cell.Member) {
	c.WaitStatus(m.Name+" at "+m.Address, func(status *client.CellStatus) bool {
		return slices.ContainsFunc(status.Members, func(s *wire.MemberStatus) bool {
			return s.Name == m.Name && s.Address == m.Address && s.Alive
		})
	})
}

// The replica is back before gossip has given up on its first address.
func TestAReplicaMovesAndMovesBackAtOnce(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	followers := c.Followers()
	mover, home := followers[0], followers[0].Address
	mover.Stop()
	mover.Start(mover.Move()...)
	awaitAddress(c, mover)
	mover.Stop()
	mover.Listen, mover.Address = home, home
	mover.Start()
	awaitAddress(c, mover)
	followers[1].Kill()
	cell.Write(t, mover.Connect(client.Options{}), "/f", "this needs its vote")
}
