package consensus

import (
	"log/slog"
	"sync"
	"time"
)

// Reason is why a member stood for election.
type Reason string

// The reasons.
const (
	ReasonStart        Reason = "start"
	ReasonMasterDied   Reason = "master_died"
	ReasonMasterSilent Reason = "master_silent"
	ReasonHandOver     Reason = "hand_over"
	ReasonSteppedDown  Reason = "stepped_down"
)

// Reasons explains each.
var Reasons = map[Reason]string{
	ReasonStart:        "this member has known no master since it started",
	ReasonMasterDied:   "the master's port refused connections, so its process had ended",
	ReasonMasterSilent: "the master was not heard from for failover_timeout: a stalled host or disk, or the network",
	ReasonHandOver:     "the master asked this member to take over: it was stopping, being removed, or told to transfer",
	ReasonSteppedDown:  "this member was the master, and had lost its quorum or stepped aside",
}

// Observer is told what a Node does, for metrics. Its methods must not block.
type Observer interface {
	Synced(time.Duration)    // one write of entries to this member's disk
	Committed(time.Duration) // one proposal, until it was applied here
	Elected(Reason)
}

type noObserver struct{}

func (noObserver) Synced(time.Duration)    {}
func (noObserver) Committed(time.Duration) {}
func (noObserver) Elected(Reason)          {}

// motive is what a member knows of why it may be elected. Raft does not tell why it stands.
type motive struct {
	mu         sync.Mutex // guards the rest
	lastLeader string
	given      Reason // since there was last a new leader. It lasts through split votes.
}

func (m *motive) give(reason Reason) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.given = reason
}

// noteLeader returns the leader before, and why self would have stood.
func (m *motive) noteLeader(id, self string) (previous string, reason Reason) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch previous, reason = m.lastLeader, m.given; {
	case reason != "":
	case previous == "":
		reason = ReasonStart
	case previous == self:
		reason = ReasonSteppedDown
	default:
		reason = ReasonMasterSilent
	}
	m.lastLeader, m.given = id, ""
	return previous, reason
}

// announceLeader logs each new leader. The one that has won says why there was an election.
func (n *Node) announceLeader(id string) {
	previous, reason := n.motive.noteLeader(id, n.config.ID)
	args := []any{"member", id, "term", n.raft.CurrentTerm()}
	if id == n.config.ID {
		n.config.Observer.Elected(reason)
		args = append(args, "reason", string(reason), "why", Reasons[reason])
		if previous != "" {
			args = append(args, slog.Group("previous", "member", previous))
		}
	}
	n.config.Logger.Info("the cell has a master", args...)
}

// noteSync warns of a write that took as long as the others wait for a silent master.
func (n *Node) noteSync(began time.Time) {
	took := time.Since(began)
	n.config.Observer.Synced(took)
	if took >= n.config.FailoverTimeout {
		n.slowSyncs.Log(n.config.Logger, slog.LevelWarn,
			"the disk is slow; every write and lock waits for a majority's disks, so give the data folder a faster or less busy one", "sync_took", took.Round(time.Millisecond))
	}
}
