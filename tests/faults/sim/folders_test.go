package sim

// These faults copy disks and put them back, but only in the ways that the guarantees cover: the other
// members are in touch with the original, and have had time to remember what it goes on to lose.

import (
	"errors"
	"slices"
	"time"

	"chubby/daemon/consensus"
	"chubby/internal/testkit/memnet"
	"chubby/tests/faults/history"
)

const (
	copySuffix = "-copy"
	// pinged is enough time for every replica to have greeted every other, and remembered for that to be on disk.
	pinged     = 1300 * time.Millisecond
	remembered = pinged + time.Second
)

// settle waits for a sound cell of three voters or more. It returns the master and the other voters in
// a random order, or nil.
func (c *cell) settle() (master *member, followers []*member) {
	c.eventually(func() bool { return c.network.Whole() && c.changing.Load() == 0 })
	time.Sleep(pinged)
	p := c.master()
	if p == nil {
		return nil, nil
	}
	for _, s := range p.node.Servers() {
		switch m := c.members[slices.Index(c.memberNames, s.ID)]; {
		case s.Recovering || time.Since(s.LastContact) > c.failoverTimeout:
			return nil, nil
		case s.ID == p.name:
			master = m
		case s.Voter:
			followers = append(followers, m)
		}
	}
	if len(followers) < 2 {
		return nil, nil
	}
	c.random.Shuffle(len(followers), func(i, j int) { followers[i], followers[j] = followers[j], followers[i] })
	return master, followers
}

// rollBack has a voter forget entries that only a bare majority holds. It then leaves that voter with those who
// never had them, who are a majority if it counts.
func (c *cell) rollBack(f *history.Fault) func() {
	master, followers := c.settle()
	if master == nil {
		return nil
	}
	victim, behind := followers[0], followers[1:1+len(followers)/2]
	if c.random.IntN(4) == 0 {
		victim = master
	}
	old := victim.disk.Clone()
	if c.random.IntN(2) == 0 {
		c.halt(f, false, victim)()
		time.Sleep(c.failoverTimeout)
	} else if p := c.master(); p != nil && p.term.Load().Propose(nil) == nil && p.term.Load().Propose(nil) == nil {
		time.Sleep(remembered + c.failoverTimeout)
	} else {
		return nil
	}
	f.Target = "down "
	restart := c.halt(f, false, behind...)
	time.Sleep(4 * c.failoverTimeout)
	side := []string{victim.name}
	for _, m := range behind {
		side = append(side, m.name)
	}
	heal := c.network.Separate(side, c.memberNames)
	f.Target += ", back "
	revive := c.halt(f, false, victim)
	victim.disk, c.restored = old, victim
	revive()
	restart()
	return heal
}

// clone starts a copy of a voter, which must be refused. It then starts the copy again, alone with the master.
func (c *cell) clone(f *history.Fault) func() {
	master, followers := c.settle()
	if master == nil {
		return nil
	}
	original := followers[0]
	twin := &member{name: original.name, host: original.name + copySuffix, disk: original.disk.Clone(), clock: hostClock{rate: 1}}
	f.Target = twin.host + " with " + master.name
	undivert := c.network.Impose(memnet.Fault{DivertedTo: twin.host}, memnet.Route{From: master.host, To: twin.name})
	c.start(twin)
	if p := twin.running.Load(); p != nil {
		select {
		case <-p.node.Failed():
		case <-time.After(time.Second):
		}
		c.referee.require(errors.Is(p.node.Err(), consensus.ErrCopy), "%s was not refused", twin.host)
	}
	c.stop(twin, false)
	time.Sleep(c.failoverTimeout / 2) // until nobody is still considering it
	heal := c.network.Separate([]string{master.host, twin.host}, c.memberNames)
	c.start(twin)
	return func() {
		c.stop(twin, false)
		undivert()
		heal()
	}
}
