package master

import (
	"time"

	"chubby/daemon/consensus"
	"chubby/internal/state"
	"chubby/internal/wait"
)

// slowCommit is the time of a commit from which entries overlap. A quicker one is mostly processor time, and there
// more entries would only be more work.
const slowCommit = 2 * time.Millisecond

// entry is proposals on their way through the log together.
type entry struct {
	consensus.Proposal
	proposals []proposal
	began     time.Time
}

// underway is the entries that have been submitted and have not applied: at most two.
//
// With slow links or disks, a command that just misses an entry would wait a whole commit before its own began. So the
// next entry may follow as soon as the master's disk is free. Entries that overlap count as one for the estimate of
// their work, since the state that the later one will find is not known yet.
type underway struct {
	entries []entry
	load    state.Load // of all entries since none was under way
	bytes   int        // likewise
	// commit is about the time of the quickest of the last commits, so that one hitch changes nothing.
	commit time.Duration
}

func (u *underway) slow() bool { return u.commit >= slowCommit }

// patience is how long a command may wait for others to share its entry.
func (u *underway) patience() time.Duration { return max(leastPatience, u.commit/2) }

func (u *underway) commands() (count int) {
	for _, e := range u.entries {
		count += len(e.proposals)
	}
	return count
}

func (u *underway) empty() bool { return len(u.entries) == 0 }

// room reports whether an entry may be submitted now. If not, it may return a channel that is closed when one may.
func (u *underway) room() (now bool, later <-chan struct{}) {
	switch {
	case u.empty():
		return true, nil
	case len(u.entries) > 1 || !u.slow():
		return false, nil
	case wait.IsClosed(u.entries[0].Stored):
		return true, nil
	}
	return false, u.entries[0].Stored
}

// firstApplied is nil if nothing is under way.
func (u *underway) firstApplied() <-chan struct{} {
	if u.empty() {
		return nil
	}
	return u.entries[0].Applied
}

// finishFirst takes out the entry that has applied.
func (u *underway) finishFirst() []proposal {
	first := u.entries[0]
	u.entries[0] = entry{}
	if u.entries = u.entries[1:]; u.empty() {
		u.load, u.bytes = state.Load{}, 0
	}
	if took := time.Since(first.began); u.commit == 0 {
		u.commit = min(took, slowCommit)
	} else {
		u.commit = min(took, u.commit+u.commit/8)
	}
	return first.proposals
}
