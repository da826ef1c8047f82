package consensus

// This file keeps elections alive when members disagree about who the voters are, because some missed a change.
//
// The cell elects whenever a majority of the committed voters is up and connected. If the leader fell in the
// middle of a change, it may also need a majority of the new voters: whoever holds that entry cannot know that
// it was not committed. That limit is Raft's own.
//
// The argument: some member of that majority holds every committed entry, and by awaitSendable it is a voter
// in its own configuration, so it stands. Take the best log among those that stand. Each voter that it needs
// either stands too, and so has no better log, or holds nothing that this log lacks. And by voterIDFor, none of
// them turns it down for being missing from its own configuration.

import (
	"slices"

	"github.com/hashicorp/raft"

	"chubby/internal/wait"
)

// voterIDFor returns the ID under which Raft is shown a candidate's request for a vote or a pre-vote.
//
// Say c is down while d joins and is promoted. When c returns and d asks for its vote, hashicorp/raft refuses,
// since c's configuration has no such voter; and c hears of d only from a leader, which d cannot become. Raft's
// rules have no such check (Ongaro's dissertation, 4.1): it is the candidate that counts votes, by its own
// configuration. So a candidate with a better log is shown under the ID of any voter. The library uses the ID
// for that check alone. It records the vote under the address, which stays the candidate's, and still gives
// one vote a term, to a log no worse than its own, and none while it hears from a leader.
//
// A candidate whose log is no better knows of no later configuration, and keeps its own ID. So a member that
// was removed is still turned away, before its term can unseat anyone, by all who know of its removal.
func (n *Node) voterIDFor(candidate []byte, last position) []byte {
	if voters := n.voters(); len(voters) > 0 && last.compare(n.lastPosition()) > 0 {
		return []byte(voters[0])
	}
	return candidate
}

// forgetLeaderWhileStanding comes before each request for a vote or a pre-vote.
//
// Say c is asking for pre-votes when a's snapshot reaches it, and a then dies. hashicorp/raft notes a as c's leader, but
// leaves c a candidate. Only a follower ever forgets a silent leader, so c would refuse every other candidate for
// good. A heartbeat that names nobody clears that.
func (n *Node) forgetLeaderWhileStanding() {
	term := n.raft.CurrentTerm() // first, so that the heartbeat is ignored if there is a later one
	if _, leader := n.raft.LeaderWithID(); leader != "" && string(leader) != n.config.ID && n.raft.State() == raft.Candidate {
		_, _ = n.askRaft(&raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raftProtocol}, Term: term}, nil)
	}
}

// awaitSendable holds entries back from a member that has no vote until they are committed, or the term is over.
//
// Say d's demotion reaches d alone, and the leader dies. Now d will not stand, and will not vote for the shorter
// logs of the others, who still count it as a voter and may need it. The same happens when a standby gets ahead
// of a voter that holds the standby's promotion from an earlier leader. Neither can happen if a member that will
// not stand holds only what every possible leader holds. Raft allows any message to be late, so this is safe;
// and no commit waits for it, since the leader counts only the voters of its latest configuration.
func (n *Node) awaitSendable(id string, term uint64, entries []*raft.Log) {
	if len(entries) == 0 {
		return
	}
	last := entries[len(entries)-1]
	for n.leads(term) && !n.countsAsVoter(id, last) {
		applied := n.applied.Next()
		if last.Index <= n.storedUpTo(n.raft.CommitIndex()) || !wait.SleepOrWake(n.ctx, n.config.FailoverTimeout/32, applied) {
			return
		}
	}
}

// countsAsVoter looks at the entry too, because Raft starts to send a configuration just before it adopts it.
func (n *Node) countsAsVoter(id string, entry *raft.Log) bool {
	if entry.Type == raft.LogConfiguration && entry.Index == n.raft.LastIndex() {
		return hasVote(raft.DecodeConfiguration(entry.Data).Servers, id)
	}
	return hasVote(n.configuration(), id)
}

func hasVote(servers []raft.Server, id string) bool {
	return slices.ContainsFunc(servers, func(s raft.Server) bool { return string(s.ID) == id && s.Suffrage == raft.Voter })
}
