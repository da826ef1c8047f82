package daemon

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"chubby/daemon/consensus"
	"chubby/internal/wire"
)

const (
	// MaxVoters is how many replicas vote. Any more are standbys.
	MaxVoters = 5
	// leavingFor is how long a member that is being removed is kept from getting its vote back.
	leavingFor = 30 * time.Second
)

type changeKind string

const (
	addStandby changeKind = "add as a standby"
	promote    changeKind = "give a vote"
	demote     changeKind = "take the vote"
	remove     changeKind = "remove"
)

// change is one step from the Raft configuration towards the roster.
type change struct {
	kind changeKind
	id   string
}

// cellView is what the master knows when it plans. Gossip has no part in it.
type cellView struct {
	roster     *wire.Roster
	servers    []consensus.Server
	leaving    map[string]time.Time
	now, since time.Time // since: when this master began to lead

	answersWithin, replaceAfter time.Duration
}

// plan returns the changes that are due, most urgent first. Each is right for this view alone.
func (v cellView) plan() (changes []change) {
	var silent, ready []consensus.Server
	for _, s := range v.servers {
		switch {
		case findMember(v.roster, s.ID) == nil:
			changes = append(changes, change{remove, s.ID})
		case s.Voter && v.silence(s) >= v.replaceAfter:
			silent = append(silent, s)
		case !s.Voter && !s.Recovering && v.answers(s) && v.now.Sub(v.leaving[s.ID]) > leavingFor:
			ready = append(ready, s)
		}
	}
	for _, m := range v.roster.GetMembers() {
		if !m.Agent && !slices.ContainsFunc(v.servers, func(s consensus.Server) bool { return s.ID == m.Id }) {
			changes = append(changes, change{addStandby, m.Id})
		}
	}
	switch {
	case countVoters(v.servers) < MaxVoters:
		for _, s := range ready {
			changes = append(changes, change{promote, s.ID})
		}
	case len(ready) > 0 && len(silent) > 0:
		changes = append(changes, change{demote, silent[0].ID})
	}
	return changes
}

func countVoters(servers []consensus.Server) (n int) {
	for _, s := range servers {
		if s.Voter {
			n++
		}
	}
	return n
}

// answers reports whether a replica has the cell's data and is in touch.
func (v cellView) answers(s consensus.Server) bool {
	return s.MatchIndex > 0 && v.now.Sub(s.LastContact) <= v.answersWithin
}

func (v cellView) silence(s consensus.Server) time.Duration {
	return min(v.now.Sub(s.LastContact), v.now.Sub(v.since))
}

// reconciler makes Raft's configuration follow the roster.
type reconciler struct {
	*replica
	mu      sync.Mutex // held from looking at the configuration until it is changed
	leaving map[string]time.Time
}

// run lasts for one leadership.
func (c *reconciler) run(ctx context.Context) {
	for since := time.Now(); ctx.Err() == nil; {
		_, rosterChanged := c.server.Roster()
		select {
		case <-rosterChanged:
		case <-time.After(c.step(ctx, since)):
		case <-ctx.Done():
		}
	}
}

// step makes at most one change, and returns how long to wait before the next.
func (c *reconciler) step(ctx context.Context, since time.Time) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	view := cellView{
		roster: c.roster(), servers: c.node.Servers(), leaving: c.leaving, now: time.Now(), since: since,
		answersWithin: c.answersWithin(), replaceAfter: time.Duration(c.settings.ReplaceVoterAfter),
	}
	for _, next := range view.plan() {
		err := c.apply(ctx, next)
		if err == nil {
			c.log.Info("changed the replicas", "change", next.kind, "member", next.id)
			return 0
		}
		c.log.Debug("cannot change the replicas yet", "change", next.kind, "member", next.id, "error", err)
	}
	if voters := countVoters(view.servers); voters < min(len(view.servers), MaxVoters) {
		return c.failoverTimeout() / 8 // a standby is expected
	}
	return 2 * c.failoverTimeout()
}

func (c *reconciler) apply(ctx context.Context, next change) error {
	ctx, cancel := context.WithTimeout(ctx, 8*c.failoverTimeout())
	defer cancel()
	switch next.kind {
	case addStandby:
		return c.node.AddStandby(ctx, next.id)
	case promote:
		return c.node.Promote(ctx, next.id)
	case demote:
		return c.node.Demote(ctx, next.id)
	}
	return c.node.Remove(ctx, next.id)
}

// prepareRemoval takes a member's vote before its removal is proposed. Removal cuts a member off
// at once, and a voter that is cut off could be the one that the next change needs for its quorum.
//
// A master that is to lose its own vote steps aside, and the caller asks its successor.
func (c *reconciler) prepareRemoval(ctx context.Context, name string) error {
	roster := c.roster()
	i := slices.IndexFunc(roster.GetMembers(), func(m *wire.Member) bool { return m.Name == name || m.Id == name })
	if i < 0 || roster.Members[i].Agent {
		return nil
	}
	member := roster.Members[i]
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.node.Demote(ctx, member.Id)
	switch {
	case errors.Is(err, consensus.ErrNotLeader) || ctx.Err() != nil:
		sleep(ctx, c.answersWithin()) // ctx ends with the term, and the answer is then dropped
		return wire.Errorf(wire.Code_UNAVAILABLE, "the master changed; ask again")
	case err != nil:
		return wire.Errorf(wire.Code_CONFLICT, "cannot remove %q, since the cell would lose its quorum: %s",
			member.Name, strings.ReplaceAll(err.Error(), "member "+member.Id, "it"))
	}
	c.leaving[member.Id] = time.Now()
	return nil
}
