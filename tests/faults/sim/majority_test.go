package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"chubby/daemon/consensus"
	"chubby/internal/testkit/memnet"
	"chubby/internal/testkit/memstore"
	"chubby/tests/faults/history"
	"chubby/tests/faults/workload"
)

// voters is the set of a configuration, with the index of that.
type voters struct {
	index uint64
	names []string
}

// configurations returns those in the snapshot and the log.
func configurations(d *memstore.Disk) (all []voters) {
	add := func(index uint64, configuration raft.Configuration) {
		v := voters{index: index}
		for _, s := range configuration.Servers {
			if s.Suffrage == raft.Voter {
				v.names = append(v.names, string(s.ID))
			}
		}
		all = append(all, v)
	}
	d = d.Clone() // so that no snapshot replaces entries between the two readings
	if metas := d.SnapshotMetas(); len(metas) > 0 {
		add(metas[0].ConfigurationIndex, metas[0].Configuration)
	}
	for _, log := range d.Logs() {
		if log.Type == raft.LogConfiguration {
			add(log.Index, raft.DecodeConfiguration(log.Data))
		}
	}
	return all
}

// committedVoters is the latest configuration that any member is known to have seen committed.
type committedVoters struct{ voters }

func (c *committedVoters) learn(p *process) {
	commit := p.node.Stats().CommitIndex
	for _, v := range configurations(p.store.Disk) {
		if v.index <= commit && v.index > c.index {
			c.voters = v
		}
	}
}

// bareMajority ends the faults for no more members than the cell needs, and wants it to serve.
// First it cuts them all off from each other, so that none catches up on what it has missed.
func (c *cell) bareMajority(f *history.Fault, heal func()) {
	if c.random.IntN(2) == 0 {
		heal = together(heal, c.replace(f))
		c.eventually(func() bool { return c.changing.Load() == 0 })
	}
	if c.random.IntN(2) == 0 {
		heal = together(heal, c.interruptChange(f))
	}
	apart := c.network.Block(memnet.Routes(c.memberNames, c.memberNames)...)
	defer apart()
	heal()
	c.eventually(func() bool { return c.changing.Load() == 0 })
	time.Sleep(2 * c.failoverTimeout)
	up := c.fewestNeeded()
	if f.Target += fmt.Sprint(" only ", up); up == nil {
		return
	}
	down := slices.DeleteFunc(slices.Clone(c.memberNames), func(name string) bool { return slices.Contains(up, name) })
	defer c.network.Block(append(memnet.Routes(down, c.memberNames), memnet.Routes(c.memberNames, down)...)...)()
	apart()
	if !c.eventually(func() bool { p := c.master(); return p != nil && p.term.Load().Propose(nil) == nil }) {
		c.referee.note(&c.referee.outages, "%v, of the voters %v", up, c.committed.names)
	}
}

// interruptChange lets the master's entry for a change of members reach one member at most, often its subject.
func (c *cell) interruptChange(f *history.Fault) (heal func()) {
	p, subject := c.master(), c.anyMember()
	if p == nil {
		return func() {}
	}
	change := workload.Pick(c.random, (*consensus.Node).Demote, (*consensus.Node).Remove, (*consensus.Node).Promote)
	reached := workload.Pick(c.random, subject, subject, c.anyMember())
	f.Target += fmt.Sprintf(" a change for %s reaches %s", subject.name, reached.name)
	resume := p.store.Stall() // the entry waits here, once the master has asked who is up
	c.meanwhile(func() { c.reconfigure(subject.name, change) })
	time.Sleep(c.failoverTimeout + c.failoverTimeout/4)
	heal = c.network.Separate([]string{p.name, reached.name}, c.memberNames)
	resume()
	time.Sleep(c.failoverTimeout / 2)
	return heal
}

// fewestNeeded returns a majority of the committed voters, and of each later configuration that some member holds.
// It leaves out a member that may be recovering, and returns nil if that one is needed.
func (c *cell) fewestNeeded() (up []string) {
	var known []voters
	for _, m := range c.present() {
		if p := m.running.Load(); p != nil {
			c.committed.learn(p)
		}
		known = append(known, configurations(m.disk)...)
		if m != c.restored {
			up = append(up, m.name)
		}
	}
	known = append(slices.DeleteFunc(known, func(v voters) bool { return v.index <= c.committed.index }), c.committed.voters)
	suffice := func(up []string) bool {
		return !slices.ContainsFunc(known, func(v voters) bool {
			down := slices.DeleteFunc(slices.Clone(v.names), func(name string) bool { return slices.Contains(up, name) })
			return 2*len(down) >= len(v.names)
		})
	}
	if !suffice(up) {
		return nil
	}
	for _, i := range c.random.Perm(c.joined) {
		if fewer := slices.DeleteFunc(slices.Clone(up), func(name string) bool { return name == c.memberNames[i] }); suffice(fewer) {
			up = fewer
		}
	}
	return up
}
