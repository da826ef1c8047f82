package consensus

import (
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"chubby/internal/wait"
)

// noticeSilentLeaders has a follower stand for election as soon as its leader has been silent for too long.
//
// Raft has that rule too, but applies it only when a random timer fires, which takes up to three times as long. This
// makes it look on time. The election is Raft's usual one, with a pre-vote that fails while a majority hears the leader.
// The voters look one after another, so that their votes do not split.
func (n *Node) noticeSilentLeaders() {
	timeout := n.config.silenceLimit()
	for n.ctx.Err() == nil {
		leader, changed := n.Leader()
		place := slices.Index(slices.DeleteFunc(n.voters(), func(id string) bool { return id == leader }), n.config.ID)
		if leader == "" || leader == n.config.ID {
			wait.SleepOrWake(n.ctx, never, changed)
			continue
		}
		heard := n.raft.LastContact()
		due := heard.Add(timeout + time.Duration(max(place, 0))*timeout/32)
		wait.SleepOrWake(n.ctx, time.Until(due), changed)
		if time.Since(due) > timeout/8 { // this member was held up itself, and has yet to read what the leader sent meanwhile
			wait.SleepOrWake(n.ctx, timeout/4, changed)
		}
		if !wait.IsClosed(changed) && n.raft.LastContact().Equal(heard) {
			_ = n.checkTimerNow() // the settings are valid
			wait.SleepOrWake(n.ctx, timeout/4, changed)
		}
	}
}

// checkTimerNow sets Raft's election timers. Shortening them makes a follower check at once how long its leader has been silent.
func (n *Node) checkTimerNow() (err error) {
	for _, timeout := range []time.Duration{n.config.silenceLimit() + 1, n.config.silenceLimit()} {
		err = n.reconfigure(func(c *raft.ReloadableConfig) { c.HeartbeatTimeout, c.ElectionTimeout = timeout, timeout })
	}
	return err
}

// reconfigure changes some of Raft's settings.
func (n *Node) reconfigure(change func(*raft.ReloadableConfig)) error {
	n.reconfiguring.Lock()
	defer n.reconfiguring.Unlock()
	config := n.raft.ReloadableConfig()
	change(&config)
	return n.raft.ReloadConfig(config)
}
