// Package reconcile makes a cell follow its roster. The roster, in the replicated state, says who the members are.
//
//   - Voters brings Raft's configuration into line with it, one change at a time.
//   - CellVersion raises the cell's version once every replica in it can run the next.
//   - FolderVersion notes that version in each replica's data folder.
//   - Secret gives the cell the master's secret, if it has none.
//   - Agents takes out of the roster the agents that are gone for good.
//   - Credentials revokes those that have expired.
package reconcile

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"chubby/daemon/consensus"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

const (
	// MaxVoters is how many replicas vote. Any more are standbys.
	MaxVoters = 5
	// leavingFor is how long a member that is being removed is kept from getting its vote back.
	leavingFor = 30 * time.Second
)

// VotersConfig is what Voters needs of its replica.
type VotersConfig struct {
	Node   *consensus.Node
	Roster func() (roster *wire.Roster, changed <-chan struct{})
	Logger *slog.Logger

	FailoverTimeout time.Duration
	AnswerTimeout   time.Duration // after which a silent replica counts as out of reach
	ReplaceAfter    time.Duration // after which a silent voter's vote goes to a standby
}

// Voters makes Raft's configuration follow the roster.
type Voters struct {
	config       VotersConfig
	replaceAfter atomic.Int64

	mu      sync.Mutex           // guards leaving, and is held from looking at the configuration until it is changed
	leaving map[string]time.Time // when PrepareRemoval took each member's vote
}

// NewVoters starts nothing.
func NewVoters(config VotersConfig) *Voters {
	c := &Voters{config: config, leaving: map[string]time.Time{}}
	c.SetReplaceAfter(config.ReplaceAfter)
	return c
}

// SetReplaceAfter changes VotersConfig.ReplaceAfter.
func (c *Voters) SetReplaceAfter(silence time.Duration) { c.replaceAfter.Store(int64(silence)) }

// Run is for the master, and lasts until ctx ends with its term.
func (c *Voters) Run(ctx context.Context) {
	for since := time.Now(); ctx.Err() == nil; {
		_, rosterChanged := c.config.Roster()
		wait.SleepOrWake(ctx, c.step(ctx, since), rosterChanged)
	}
}

// step makes at most one change, and returns how long to wait before the next.
func (c *Voters) step(ctx context.Context, since time.Time) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	roster, _ := c.config.Roster()
	view := cellView{
		roster: roster, servers: c.config.Node.Servers(), leaving: c.leaving, now: time.Now(), since: since,
		answerTimeout: c.config.AnswerTimeout, replaceAfter: time.Duration(c.replaceAfter.Load()),
	}
	for _, next := range view.plan() {
		err := c.apply(ctx, next)
		if err == nil {
			c.config.Logger.Info("changed the replicas", "change", next.kind, "member", next.id)
			return 0
		}
		c.config.Logger.Debug("cannot change the replicas yet", "change", next.kind, "member", next.id, "error", err)
	}
	if voters := countVoters(view.servers); voters < min(len(view.servers), MaxVoters) {
		return c.config.FailoverTimeout / 8 // a standby is catching up, and should get its vote promptly
	}
	return 2 * c.config.FailoverTimeout
}

func (c *Voters) apply(ctx context.Context, next change) error {
	ctx, cancel := context.WithTimeout(ctx, 8*c.config.FailoverTimeout)
	defer cancel()
	switch next.kind {
	case addStandby:
		return c.config.Node.AddStandby(ctx, next.id)
	case promote:
		return c.config.Node.Promote(ctx, next.id)
	case demote:
		return c.config.Node.Demote(ctx, next.id)
	}
	return c.config.Node.Remove(ctx, next.id)
}

// PrepareRemoval takes a member's vote before its removal is proposed. Removal cuts a member off
// at once, and a voter that is cut off could be the one that the next change needs for its quorum.
//
// A master that is to lose its own vote steps aside, and the caller asks its successor.
func (c *Voters) PrepareRemoval(ctx context.Context, name string) error {
	roster, _ := c.config.Roster()
	i := slices.IndexFunc(roster.GetMembers(), func(m *wire.Member) bool { return m.Name == name || m.Id == name })
	if i < 0 || roster.Members[i].Agent {
		return nil
	}
	member := roster.Members[i]
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.config.Node.Demote(ctx, member.Id)
	switch {
	case errors.Is(err, consensus.ErrNotLeader) || ctx.Err() != nil:
		// The term is ending, and ctx with it. The answer is then dropped, and the client asks the next master.
		wait.Sleep(ctx, c.config.AnswerTimeout)
		return wire.Errorf(wire.Code_UNAVAILABLE, "the master changed; ask again")
	case err != nil:
		return wire.Errorf(wire.Code_CONFLICT, "cannot remove %q, since the cell would lose its quorum: %s",
			member.Name, strings.ReplaceAll(err.Error(), "member "+member.Id, "it"))
	}
	c.leaving[member.Id] = time.Now()
	return nil
}
