package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"chubby/daemon/datadir"
	"chubby/daemon/enrol"
	"chubby/daemon/keys"
	"chubby/internal/pki"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

// oldKeyLinger is how long a handshake may go on with the key that the member had when it began.
const oldKeyLinger = time.Minute

// The pauses between the questions of an agent that has yet to find the master.
const (
	firstFatePause   = 2 * time.Second
	longestFatePause = time.Minute
)

var (
	errTurnedAway = errors.New("the cell has turned this member away")
	errForgotten  = errors.New("the cell has forgotten this agent")
)

// keepKeys has the member follow the rotations of its cell's keys.
func (m *member) keepKeys(announced func() (uint64, <-chan struct{}), own *keys.Server) {
	use := func(id datadir.Identity) {
		m.port.SetCredentials(id.Credentials)
		m.gossip.SetKeys(id.GossipKeys())
	}
	config := keys.KeeperConfig{Announced: announced, Master: &m.master, Dial: m.port.Dial, Server: own, Use: use, Logger: m.logger}
	m.tasks.Go(func() { m.keys.Run(m.ctx, config) })
}

func (m *member) failRemoved() { m.fail(errTurnedAway) }

// onRefusal is for when a replica has refused this member's certificate, which may be one that it has just replaced.
func (m *member) onRefusal() {
	if time.Since(m.keys.LastChange()) > oldKeyLinger || m.askFate(m.ctx) != "" {
		m.failRemoved()
	}
}

func (m *member) askFate(ctx context.Context) enrol.Fate {
	return enrol.AskFate(ctx, m.keys.Identity(), slices.Concat(m.dir.ReplicaAddresses(), m.settings.SeedAddresses()))
}

func (m *member) mayJoinAgain() bool {
	return m.settings.SecretFile != "" && bool(m.settings.Agent) && m.self.Role == pki.RoleAgent
}

// checkNotForgotten asks the seeds whenever the agent is without a master for some time. While it was away, every
// replica that it knows may have moved or been replaced, and then none is there to refuse it.
func (m *member) checkNotForgotten() {
	for pause := firstFatePause; wait.Sleep(m.ctx, pause); {
		if master, changed := m.master.Get(); master.Address != "" {
			wait.SleepOrWake(m.ctx, longestFatePause, changed)
			pause = firstFatePause
		} else if pause = min(2*pause, longestFatePause); m.askFate(m.ctx) != "" {
			m.failRemoved()
			return
		}
	}
}

// leave is for a member that has stopped with errTurnedAway. It returns errForgotten if it has emptied the folder,
// for the secret to fill again.
//
// A refusal is only a TLS alert, which anybody on the path could send. So the member erases nothing until its own
// roster, or a replica that has shown its certificate, says that it was removed.
func (m *member) leave(ctx context.Context, folder *datadir.Folder) error {
	fate := enrol.Removed
	if m.mayJoinAgain() || !m.revoked.Has(m.self) {
		fate = m.askFate(ctx)
	}
	switch {
	case fate == enrol.Forgotten && m.mayJoinAgain():
		m.logger.Warn("this agent was away for so long that the cell has forgotten it, so it joins again")
		return cmp.Or(folder.Vacate(), errForgotten)
	case fate == "":
		return wire.Errorf(wire.Code_PERMISSION_DENIED, "the member %q was removed from its cell, or its folder is from before the cell's keys were rotated; "+
			"to bring this host back, empty its data folder and join with a new invitation, or by the secret", m.self.Name)
	}
	if err := folder.EraseKeys(m.self); err != nil {
		return fmt.Errorf("%w\nit could not erase its keys: %w", datadir.RemovedError(m.self), err)
	}
	m.logger.Warn("this member was removed from its cell, and has erased its keys")
	return datadir.RemovedError(m.self)
}
