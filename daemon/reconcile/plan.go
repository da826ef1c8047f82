package reconcile

import (
	"slices"
	"time"

	"chubby/daemon/consensus"
	"chubby/internal/wire"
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

	answerTimeout, replaceAfter time.Duration
}

// plan returns the changes that are due, most urgent first. Only one may be made: the others
// may be wrong after it.
func (v cellView) plan() (changes []change) {
	var silent, ready []consensus.Server
	for _, s := range v.servers {
		switch {
		case v.roster.Member(s.ID) == nil:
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
	return s.MatchIndex > 0 && v.now.Sub(s.LastContact) <= v.answerTimeout
}

// silence is how long a replica has not answered. A new master has heard from nobody, so it counts from its election.
func (v cellView) silence(s consensus.Server) time.Duration {
	return min(v.now.Sub(s.LastContact), v.now.Sub(v.since))
}
