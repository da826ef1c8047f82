package daemon

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"chubby/daemon/datadir"
	"chubby/daemon/enrol"
	"chubby/internal/wire"
)

var (
	errTurnedAway = errors.New("the cell has turned this member away")
	errForgotten  = errors.New("the cell has forgotten this agent")
)

func (m *member) failRemoved() { m.fail(errTurnedAway) }

// leave is for a member that has stopped with errTurnedAway. It returns errForgotten if it has emptied the folder,
// for the secret to fill again.
func (m *member) leave(ctx context.Context, folder *datadir.Folder) error {
	fate := enrol.AskFate(ctx, m.identity, slices.Concat(m.dir.ReplicaAddresses(), m.settings.SeedAddresses()))
	if fate == enrol.Forgotten && m.settings.SecretFile != "" && m.settings.Agent {
		m.logger.Warn("this agent was away for so long that the cell has forgotten it, so it joins again")
		return cmp.Or(folder.Vacate(), errForgotten)
	}
	return wire.Errorf(wire.Code_PERMISSION_DENIED,
		"the member %q was removed from its cell; to bring this host back, empty its data folder and join with a new invitation, or by the secret", m.self.Name)
}
