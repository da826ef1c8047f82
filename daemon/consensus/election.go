package consensus

import (
	"cmp"
	"context"
	"fmt"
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
//
// A position that wrongly read as zero would spoil votes and snapshots. So if Raft does not tell, the node
// fails, and nothing that the caller goes on to do leaves this member.
func (n *Node) positions() (log, snapshot position) {
	log, snapshot, err := parsePositions(n.raft.Stats())
	if err != nil {
		n.fail(err)
	}
	return log, snapshot
}

// parsePositions reads Raft's statistics, which are the only place where it gives the terms.
func parsePositions(stats map[string]string) (log, snapshot position, err error) {
	get := func(key string) uint64 {
		value, bad := strconv.ParseUint(stats[key], 10, 64)
		if bad != nil {
			err = fmt.Errorf("hashicorp/raft gives no number for %q in its statistics; this build has a version of it that was not checked against docs/raft.md", key)
		}
		return value
	}
	log = position{get("last_log_term"), get("last_log_index")}
	snapshot = position{get("last_snapshot_term"), get("last_snapshot_index")}
	return log, snapshot, err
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

// replaceDeadLeaders starts an election, without waiting for a timer, when the leader's process has died.
func (n *Node) replaceDeadLeaders() {
	for {
		select {
		case <-n.leaderHungUp:
			n.replaceDeadLeader()
		case <-n.ctx.Done():
			return
		}
	}
}

// replaceDeadLeader stands for election if the leader's port refuses a majority of the voters.
//
// Voters normally turn a candidate down while they have a leader, but not in this kind of election. A follower
// that a firewall alone keeps from the leader could then unseat it again and again, so one member's word is not
// enough. To avoid a split vote, the best candidate stands at once, and each of the others only if those before
// it have not.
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
		n.motive.give(ReasonMasterDied)
		n.standForElection()
	}
}

// standForElection starts an election at once, with no pre-vote. It sends this member the request that a leader
// sends to its chosen successor.
func (n *Node) standForElection() {
	_, _ = n.askRaft(&raft.TimeoutNowRequest{RPCHeader: raftHeader(n.config.ID)}, nil) // fails only when stopped
}

// survey asks the other voters, except the suspect, and returns those that agree, best first. Once enough have
// agreed, it waits only briefly for the rest. It returns none if any of them is past term.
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
	agrees := !n.stopping.Load() && !n.recovering.Load() && (suspect == "" || n.portRefuses(suspect))
	// The main loop may be storing the leader's last entries, and the answer must count them. So it is sent a
	// request of term zero, which it rejects without any effect, but only once it is done with those.
	if _, err := n.askRaft(&raft.AppendEntriesRequest{RPCHeader: raftHeader(n.config.ID)}, nil); err != nil {
		return nil, err
	}
	return &surveyResponse{term: n.raft.CurrentTerm(), last: n.lastPosition(), agrees: agrees}, nil
}

// portRefuses reports whether a member's port refuses connections. It looks more than once at one that fails
// in another way, because a dying process may close its connections before its listener.
func (n *Node) portRefuses(id string) bool {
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

// handOver passes leadership to the most current voter that answers. It then waits for the election, in which
// this member's vote may be needed.
//
// A transfer that is interrupted can leave Raft refusing every proposal, in later terms too. So this is only
// for a member that is about to stop.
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
