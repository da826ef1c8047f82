package consensus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"chubby/internal/wait"
)

// Server is a replica in the latest configuration, committed or not.
type Server struct {
	ID    string
	Voter bool
	// Recovering says that its data folder was found to be a copy or to have gone back in time, as of when this
	// member last heard from it. It counts towards no quorum until a leader has brought it up to date.
	Recovering bool

	// Only the leader knows these, and only once the replica has answered it.
	MatchIndex  uint64
	LastContact time.Time
	Unreachable bool // the latest call to it failed
}

// Servers lists the replicas.
func (n *Node) Servers() []Server {
	t := n.term.Load()
	var servers []Server
	for _, s := range n.configuration() {
		server := Server{ID: string(s.ID), Voter: s.Suffrage == raft.Voter}
		server.Recovering = n.isRecovering(server.ID)
		if t != nil && server.ID == n.config.ID {
			server.MatchIndex, server.LastContact = n.raft.LastIndex(), time.Now()
		} else if t != nil {
			p := n.peer(server.ID).progressIn(t.number)
			server.MatchIndex, server.LastContact = p.matchIndex, p.answered
			server.Unreachable = n.peer(server.ID).isUnreachable()
		}
		servers = append(servers, server)
	}
	return servers
}

func (n *Node) isRecovering(id string) bool {
	if id == n.config.ID {
		return n.recovering.Load()
	}
	return n.peer(id).lastContact().runState != ordinary
}

func (n *Node) configuration() []raft.Server {
	return n.raft.GetConfiguration().Configuration().Servers
}

func (n *Node) isServer(id string) bool {
	return slices.ContainsFunc(n.configuration(), func(s raft.Server) bool { return string(s.ID) == id })
}

func (n *Node) voters() []string {
	servers := n.configuration()
	voters := make([]string, 0, len(servers))
	for _, s := range servers {
		if s.Suffrage == raft.Voter {
			voters = append(voters, string(s.ID))
		}
	}
	return voters
}

func majority(voters []string) int { return len(voters)/2 + 1 }

// AddStandby starts replicating to a member, without giving it a vote. It leaves a present replica as it is.
//
// Like Promote, Demote and Remove it works only on the leader, returns once the change is committed,
// and can be repeated. After ErrNotLeader or the end of ctx, the change may still take effect.
func (n *Node) AddStandby(ctx context.Context, id string) error {
	return n.change(ctx, func(*Term) error {
		return n.raft.AddNonvoter(raft.ServerID(id), raft.ServerAddress(id), 0, 0).Error()
	})
}

// Promote waits until a standby is answering and has caught up, then gives it a vote.
func (n *Node) Promote(ctx context.Context, id string) error {
	if err := n.awaitCaughtUp(ctx, id); err != nil {
		return err
	}
	return n.change(ctx, func(*Term) error {
		if !n.isServer(id) {
			return errNotReplica(id)
		}
		return n.raft.AddVoter(raft.ServerID(id), raft.ServerAddress(id), 0, 0).Error()
	})
}

// Demote makes a voter a standby. It refuses if the other voters could not form a quorum now.
func (n *Node) Demote(ctx context.Context, id string) error {
	return n.takeVote(ctx, id, n.raft.DemoteVoter)
}

// Remove stops replicating to a member. It refuses if the other voters could not form a quorum now.
func (n *Node) Remove(ctx context.Context, id string) error {
	return n.takeVote(ctx, id, n.raft.RemoveServer)
}

func errNotReplica(id string) error { return fmt.Errorf("member %s is not a replica", id) }

func (n *Node) awaitCaughtUp(ctx context.Context, id string) error {
	t, began, target := n.term.Load(), time.Now(), n.raft.CommitIndex()
	for t != nil && t.ctx.Err() == nil {
		if !n.isServer(id) {
			return errNotReplica(id)
		}
		p := n.peer(id).progressIn(t.number)
		if slices.Contains(n.voters(), id) || p.matchIndex >= target && p.answered.After(began) && !n.isRecovering(id) {
			return nil
		}
		if !wait.SleepOrWake(ctx, n.config.FailoverTimeout/32, t.Done()) {
			return fmt.Errorf("member %s has not caught up: %w", id, ctx.Err())
		}
	}
	return ErrNotLeader
}

// takeVote demotes or removes a member.
//
// A leader never takes its own vote. Should it crash with that entry in its own log alone, it could not stand,
// and would not vote for the others' shorter logs, so nobody might be elected. Instead it steps aside and returns
// ErrNotLeader, and the caller asks its successor.
func (n *Node) takeVote(ctx context.Context, id string, submit func(raft.ServerID, uint64, time.Duration) raft.IndexFuture) error {
	return n.change(ctx, func(t *Term) error {
		successor, err := n.checkQuorumWithout(id)
		switch err = cmp.Or(stillWanted(ctx, t), err); {
		case err != nil:
			return err
		case id == n.config.ID:
			n.stepAside(t, successor)
			return ErrNotLeader
		}
		return submit(raft.ServerID(id), 0, 0).Error()
	})
}

// stepAside ends the term, and has a voter stand once it has the whole log. It does not use handOver, since
// this member goes on running.
func (n *Node) stepAside(t *Term, successor string) {
	p := n.peer(successor)
	t.end()
	ctx, cancel := context.WithTimeout(n.ctx, n.config.FailoverTimeout)
	defer cancel()
	for wait.Sleep(ctx, n.config.FailoverTimeout/128) && p.progressIn(t.number).matchIndex < n.raft.LastIndex() {
	}
	n.resigned.Store(t.number)
	n.leaderChanged.Fire()
	_ = p.call(kindTimeoutNow, &raft.TimeoutNowRequest{}, &raft.TimeoutNowResponse{}) // if that fails, the timers start an election
}

// checkQuorumWithout returns an error unless a majority of the voters other than id is answering. It also
// returns the most current of them other than this member, if there is one.
func (n *Node) checkQuorumWithout(id string) (best string, err error) {
	voters := n.voters()
	if !slices.Contains(voters, id) {
		return "", nil
	}
	rest := slices.DeleteFunc(voters, func(voter string) bool { return voter == id })
	if len(rest) == 0 {
		return "", fmt.Errorf("member %s is the cell's only voter: add another replica first", id)
	}
	answering := slices.DeleteFunc(n.survey(n.raft.CurrentTerm(), "", majority(rest)+1), func(c candidate) bool { return c.id == id })
	count := len(answering)
	if count > 0 {
		best = answering[0].id
	}
	if id != n.config.ID {
		count++
	}
	if count < majority(rest) {
		return "", fmt.Errorf("without member %s only %d of %d voters would be answering, which is no quorum: "+
			"first bring back or remove those that are down", id, count, len(rest))
	}
	return best, nil
}

// stillWanted keeps a change that had to wait from being made after its caller has given up, or in a later term.
func stillWanted(ctx context.Context, t *Term) error {
	if t.ctx.Err() != nil {
		return ErrNotLeader
	}
	return ctx.Err()
}

// change runs one change of configuration at a time. Raft's futures can hang, so the caller does not wait on them.
func (n *Node) change(ctx context.Context, run func(*Term) error) error {
	t := n.term.Load()
	if t == nil {
		return ErrNotLeader
	}
	result := make(chan error, 1)
	go func() {
		if n.changing.Acquire(t.ctx, 1) != nil {
			result <- ErrNotLeader
			return
		}
		defer n.changing.Release(1)
		if err := stillWanted(ctx, t); err != nil {
			result <- err
		} else {
			result <- run(t)
		}
	}()
	select {
	case err := <-result:
		for _, lost := range []error{raft.ErrNotLeader, raft.ErrLeadershipLost, raft.ErrLeadershipTransferInProgress, raft.ErrRaftShutdown} {
			if errors.Is(err, lost) {
				return ErrNotLeader
			}
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-n.ctx.Done():
		return ErrNotLeader
	}
}
