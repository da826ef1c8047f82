package daemon

import (
	"context"
	"errors"
	"time"

	"chubby/daemon/relay"
	"chubby/internal/wait"
)

// detourLife is how long a relay stays on a detour before it tries the direct way again.
const detourLife = 10 * time.Minute

// upstream is a member's relay.Upstream.
type upstream struct {
	role
	member *member
}

// Detour implements relay.Upstream.
func (u upstream) Detour(ctx context.Context) (relay.Route, error) {
	m := u.member
	master, changed := m.master.Get()
	if master.Member == m.self.ID {
		return relay.Route{}, errors.New("this member is the master")
	}
	conn, err := m.peers.DialDetour(ctx, &m.master)
	if err != nil {
		return relay.Route{}, err
	}
	over := make(chan struct{})
	go func() {
		wait.SleepOrWake(m.ctx, detourLife, changed)
		close(over)
	}()
	return relay.Route{Conn: conn, Changed: over}, nil
}

// Stretch implements relay.Upstream.
func (u upstream) Stretch(pause time.Duration) time.Duration { return u.member.gossip.Stretch(pause) }
