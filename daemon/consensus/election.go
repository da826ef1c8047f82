package consensus

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/raft"

	"chubby/internal/sockerr"
	"chubby/internal/wait"
)

// position names a log entry. A member votes only for one whose last position is no less than its own.
type position struct{ term, index uint64 }

func (p position) compare(q position) int {
	return cmp.Or(cmp.Compare(p.term, q.term), cmp.Compare(p.index, q.index))
}

// positions returns where the log and the newest snapshot end. It is too slow for the path of a write.
func (n *Node) positions() (log, snapshot position) {
	stats := n.raft.Stats()
	get := func(key string) uint64 {
		value, _ := strconv.ParseUint(stats[key], 10, 64)
		return value
	}
	return position{get("last_log_term"), get("last_log_index")},
		position{get("last_snapshot_term"), get("last_snapshot_index")}
}

func (n *Node) lastPosition() position {
	log, snapshot := n.positions()
	if log.index >= snapshot.index {
		return log
	}
	return snapshot
}

// candidate is a voter that could take over.
type candidate struct {
	id   string
	last position
}

// bestFirst is an order on which all members agree.
func bestFirst(a, b candidate) int {
	return cmp.Or(b.last.compare(a.last), cmp.Compare(a.id, b.id))
}

// watchLeader starts an election, without waiting for a timer, when the leader's process has died.
func (n *Node) watchLeader() {
	for {
		select {
		case <-n.suspicion:
			n.replaceDeadLeader()
		case <-n.ctx.Done():
			return
		}
	}
}

// replaceDeadLeader stands for election if the leader's port refuses a majority of the voters. Such an election
// overrides the voters' loyalty to their leader, so one member's word is not enough. The best candidate
// stands at once, and each of the others only if those before it have not.
func (n *Node) replaceDeadLeader() {
	term := n.raft.CurrentTerm()
	leader, changed := n.Leader()
	voters := n.voters()
	if leader == "" || leader == n.config.ID || !slices.Contains(voters, n.config.ID) {
		return
	}
	own, err := n.answerSurvey(leader)
	if err != nil || !own.agrees {
		return
	}
	self := candidate{n.config.ID, own.last}
	rank, votes := 0, 1
	for _, other := range n.survey(term, leader, majority(voters)-1) {
		if bestFirst(other, self) < 0 {
			rank++
		}
		if other.last.compare(self.last) <= 0 {
			votes++
		}
	}
	if votes < majority(voters) {
		return
	}
	wait.SleepOrWake(n.ctx, time.Duration(rank)*n.config.FailoverTimeout/8, changed)
	if !wait.IsClosed(changed) && n.raft.CurrentTerm() == term {
		n.config.Logger.Info("the master is gone; standing for election", "member", leader)
		n.stand()
	}
}

// stand starts an election with no pre-vote.
func (n *Node) stand() {
	_, _ = n.deliver(&raft.TimeoutNowRequest{RPCHeader: raftHeader(n.config.ID)}, nil) // fails only when stopped
}

// survey asks the other voters, bar the suspect, and returns those that agree, best first. Once enough have agreed,
// it waits only briefly for the rest. It returns none if term turns out to be over.
func (n *Node) survey(term uint64, suspect string, enough int) (agreed []candidate) {
	type answer struct {
		id string
		surveyResponse
	}
	asked := slices.DeleteFunc(n.voters(), func(id string) bool { return id == n.config.ID || id == suspect })
	answers := make(chan answer, len(asked))
	for _, id := range asked {
		go func() {
			a := answer{id: id}
			if n.peer(id).call(kindSurvey, &surveyRequest{[]byte(suspect)}, &a.surveyResponse) != nil {
				a.agrees = false
			}
			answers <- a
		}()
	}
	deadline := time.NewTimer(n.config.FailoverTimeout)
	defer deadline.Stop()
	for range asked {
		select {
		case a := <-answers:
			if a.term > term {
				return nil
			}
			if a.agrees {
				agreed = append(agreed, candidate{a.id, a.last})
				slices.SortFunc(agreed, bestFirst)
				if len(agreed) == enough {
					deadline.Reset(n.config.FailoverTimeout / 32)
				}
			}
		case <-deadline.C:
			return agreed
		}
	}
	return agreed
}

func (n *Node) answerSurvey(suspect string) (*surveyResponse, error) {
	agrees := !n.stopping.Load() && !n.recovering.Load() && (suspect == "" || n.refuses(suspect))
	// A request of term zero does nothing. Its reply shows that entries already received are stored.
	if _, err := n.deliver(&raft.AppendEntriesRequest{RPCHeader: raftHeader(n.config.ID)}, nil); err != nil {
		return nil, err
	}
	return &surveyResponse{term: n.raft.CurrentTerm(), last: n.lastPosition(), agrees: agrees}, nil
}

// refuses reports whether a member's port refuses connections. It looks more than once at one that fails
// in another way, because a dying process may close its connections before its listener.
func (n *Node) refuses(id string) bool {
	ctx, cancel := context.WithTimeout(n.ctx, n.config.FailoverTimeout)
	defer cancel()
	for pause := time.Millisecond; ; pause *= 2 {
		err := n.peer(id).call(kindTerm, &termRequest{}, &termResponse{})
		if sockerr.IsRefused(err) {
			return true
		}
		if err == nil || !wait.Sleep(ctx, pause) {
			return false
		}
	}
}

// handOver passes leadership to the most current voter that answers, and stays to vote for it.
// An interrupted transfer can wedge Raft, so this is only for a member that is about to stop.
func (n *Node) handOver(term uint64) {
	successors := n.survey(term, "", 1)
	if len(successors) == 0 {
		return
	}
	id := successors[0].id
	n.raft.LeadershipTransferToServer(raft.ServerID(id), raft.ServerAddress(id))
	ctx, cancel := context.WithTimeout(n.ctx, 2*n.config.FailoverTimeout)
	defer cancel()
	for {
		leader, changed := n.Leader()
		if leader != "" && leader != n.config.ID || !wait.SleepOrWake(ctx, never, changed) {
			return
		}
	}
}
