package consensus

// A recovering member may have voted, or acknowledged entries, and forgotten it. It keeps itself out of every
// quorum, so that this works under a leader of any version: it does not vote or stand, agrees to no survey,
// confirms no term, and acknowledges only entries that are committed already.

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"chubby/internal/wait"
)

// ErrCopy says that the node has stopped because another process runs as the same member.
var ErrCopy = errors.New("another process is running as this member, so one of the two data folders is a copy, " +
	"as on a cloned host. Leave this one stopped. To make this host a member too, join with an empty folder")

const untilRecovered = "this member has no vote until a master that has a quorum without it has brought it up to date"

var errRecovering = errors.New("this member has no say until it has caught up")

func (n *Node) runState() runState {
	switch {
	case !n.recovering.Load():
		return ordinary
	case n.rejoining.Load():
		return rejoining
	}
	return recovering
}

// checkOwnFolder compares this member with another's record of it, and starts a recovery if it has gone back.
// That record was made before the values that are read here, and a sound folder only moves forward. So no delay
// of a message can make one look bad.
func (n *Node) checkOwnFolder(from string, g greeting) error {
	// A later leader may rightly cut acknowledged entries from the log, but it raises the term first. Reading
	// the term second therefore never shows the shorter log with the old term.
	last := n.raft.LastIndex()
	term := n.raft.CurrentTerm()
	var cause string
	switch {
	case n.book.Load().lacks(g.yours.run):
		cause = "this member has been started since, from another copy of the folder"
	case n.recovering.Load():
		return nil
	case term < g.yours.term:
		cause = fmt.Sprintf("it had reached term %d, and is in term %d", g.yours.term, term)
	case last < g.yours.committed || last < g.matched.index && term <= g.matched.term:
		cause = fmt.Sprintf("it had stored entry %d, and its log ends at %d", max(g.yours.committed, g.matched.index), last)
	default:
		return nil
	}
	if !n.recovering.Load() {
		n.config.Logger.Warn("another member knows that this data folder has gone back in time, as a restored volume does; "+untilRecovered,
			"member", from, "cause", cause)
	}
	return n.beginRecovery(g.yours.run, "its data folder went back in time ("+cause+")")
}

// stopAsCopy first marks the folder as recovering. If this copy is started again on a day when the original is
// down, it then cannot simply take its place.
func (n *Node) stopAsCopy() {
	_ = n.beginRecovery(run{}, "another process is running as this member, from a copy of its data folder") // an error has failed the node
	n.fail(ErrCopy)
}

// beginRecovery takes this member out of every quorum at once, and then records that.
func (n *Node) beginRecovery(lost run, cause string) error {
	wasOrdinary := !n.recovering.Swap(true)
	if t := n.term.Load(); t != nil {
		n.resign(t)
	}
	if wasOrdinary && slices.Equal(n.voters(), []string{n.config.ID}) {
		// A lone voter leads as soon as it starts, so it has committed entries that the cell knows nothing of.
		n.Quarantine(cause + ", and it has since served as the only voter")
		return ErrStopped
	}
	err := n.editBook(func(b *runBook) {
		if !b.recovering || b.lacks(lost) {
			b.supersede(lost)
		}
		b.recovering = true
		n.recovering.Store(true) // again, in case a recovery has just ended
	})
	wait.Wake(n.recoveryDue)
	n.announceRunState()
	return err
}

// answerRecovering returns a recovering member's answer to a request that could make it count, or else nil.
func (n *Node) answerRecovering(request any) any {
	term := n.raft.CurrentTerm()
	switch r := request.(type) {
	case *raft.RequestVoteRequest:
		return &raft.RequestVoteResponse{Term: term}
	case *raft.RequestPreVoteRequest:
		return &raft.RequestPreVoteResponse{Term: term}
	case *raft.TimeoutNowRequest:
		return &raft.TimeoutNowResponse{}
	case *termRequest:
		return &termResponse{term: math.MaxUint64} // it may have forgotten any term, so it must confirm no leader's
	case *raft.AppendEntriesRequest:
		if len(r.Entries) > 0 && r.Entries[len(r.Entries)-1].Index > r.LeaderCommitIndex {
			// Acknowledging these could commit them. They are rejected, and the leader sends them again at once.
			// After this pause the others have usually committed them.
			wait.Sleep(n.ctx, n.config.FailoverTimeout/8)
			return &raft.AppendEntriesResponse{Term: term, LastLog: n.raft.LastIndex(), NoRetryBackoff: true}
		}
	}
	return nil
}

// needsRecoveringVoters reports whether a leader is in touch with a majority only if recovering voters are counted.
// It can then commit nothing. But Raft takes any answer for contact and would not step down, and its followers
// would vote for nobody else.
func (n *Node) needsRecoveringVoters(t *Term) bool {
	voters, sound, anyRecovering := n.voters(), 0, false
	for _, s := range n.Servers() {
		switch {
		case !s.Voter:
		case s.Recovering:
			anyRecovering = true
		case min(time.Since(s.LastContact), time.Since(t.began)) <= n.config.FailoverTimeout:
			sound++
		}
	}
	return anyRecovering && sound < majority(voters)
}

// recoverWhenNeeded makes a recovering member an ordinary one again.
func (n *Node) recoverWhenNeeded() {
	for wait.SleepOrWake(n.ctx, never, n.recoveryDue) {
		for n.recovering.Load() && wait.Sleep(n.ctx, n.config.FailoverTimeout/4) {
			n.tryToRecover()
		}
	}
}

// tryToRecover needs the word of a majority of the voters, not counting this member and including the leader.
// Every quorum that the lost run was part of has a member in common with them, and so does every future one.
//
//   - They durably remember this run, and each has made sure that no other run answers it. So should the lost
//     run's folder turn up again, it can be in no quorum without being found out.
//   - None is past the leader's term. So no later leader was elected with a forgotten vote. In the leader's own
//     term a second vote is harmless: no rival's log is as good as the one that this member is about to have.
//   - The leader's log then ends at or after every entry that was or will be committed on the strength of a
//     forgotten acknowledgement. This member waits until it has all of that.
func (n *Node) tryToRecover() {
	self, term, voters := n.book.Load().run(), n.raft.CurrentTerm(), n.voters()
	leader, _ := n.Leader()
	if leader == "" {
		return
	}
	rejoining := n.rejoining.Load()
	remembering := slices.DeleteFunc(slices.Clone(voters), func(id string) bool {
		if id == n.config.ID {
			return true
		}
		c := n.peer(id).lastContact()
		return rejoining && c.nonce != 0 && c.knowsUs != self // a member of version 1 remembers nobody
	})
	agreed := slices.DeleteFunc(n.survey(term, "", len(voters)), func(c candidate) bool { return !slices.Contains(remembering, c.id) })
	at := slices.IndexFunc(agreed, func(c candidate) bool { return c.id == leader })
	if at < 0 || len(agreed) < majority(voters) {
		return
	}
	if !rejoining {
		n.rejoining.Store(true)
		n.announceRunState()
		return
	}
	for n.raft.CommitIndex() < agreed[at].last.index {
		if n.raft.CurrentTerm() != term || !wait.Sleep(n.ctx, n.config.FailoverTimeout/8) {
			return
		}
	}
	if n.raft.CurrentTerm() == term && slices.Equal(n.voters(), voters) {
		n.endRecovery(self)
	}
}

// endRecovery does nothing if the run is no longer self. The member has then heard of yet another run whose
// data it lacks, and must recover from that too.
func (n *Node) endRecovery(self run) {
	err := n.editBook(func(b *runBook) { b.recovering = b.run() != self })
	if err == nil {
		// beginRecovery may be starting another recovery just now. Both set the flag within an edit, so this
		// cannot clear it behind that one's back.
		err = n.editBook(func(b *runBook) { n.recovering.Store(b.recovering) })
	}
	if err == nil && !n.recovering.Load() {
		n.rejoining.Store(false)
		n.config.Logger.Info("this member is up to date again, and counts as before")
		n.announceRunState()
	}
}
