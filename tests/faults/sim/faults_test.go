package sim

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"chubby/daemon/consensus"
	"chubby/internal/testkit/memnet"
	"chubby/tests/faults/history"
	"chubby/tests/faults/workload"
)

// kinds returns a random choice, so that some schedules repeat a few faults and others mix many.
func (c *cell) kinds() []workload.Kind {
	kinds := []workload.Kind{
		{Name: "crash", Inject: func(f *history.Fault) func() { return c.halt(f, false, c.victim()) }},
		{Name: "stop", Inject: func(f *history.Fault) func() { return c.halt(f, true, c.victim()) }},
		{Name: "blackout", Inject: func(f *history.Fault) func() { return c.halt(f, false, c.present()...) }},
		{Name: "pause", Inject: c.pause},
		{Name: "split", Inject: c.split, Least: 2500 * time.Millisecond},
		{Name: "partition", Inject: c.partition},
		{Name: "one-way", Inject: c.oneWay},
		{Name: "flap", Inject: c.flap},
		{Name: "delay", Inject: c.delay},
		{Name: "reset", Inject: c.reset},
		{Name: "stall", Inject: c.stall},
		{Name: "membership", Inject: c.changeMembership},
		{Name: "replacement", Inject: c.replace, Least: time.Second},
		{Name: "hand-overs", Inject: c.handOvers, Least: 5 * time.Second},
		{Name: "rollback", Inject: c.rollBack, Alone: true, Least: 2 * time.Second},
		{Name: "clone", Inject: c.clone, Alone: true, Least: 2 * time.Second},
		{Name: "strand", Inject: c.strand, Least: 1500 * time.Millisecond},
		{Name: "suspend", Inject: c.suspend},
		{Name: "straggler", Inject: c.straggler, Least: 1500 * time.Millisecond},
	}
	c.random.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
	return kinds[:workload.Pick(c.random, 2, 4, len(kinds))]
}

func (c *cell) anyMember() *member { return workload.Pick(c.random, c.present()...) }

// victim is the master more often than not.
func (c *cell) victim() *member {
	m, p := c.anyMember(), c.master()
	if c.random.IntN(2) == 0 && p != nil {
		return c.members[slices.Index(c.memberNames, p.name)]
	}
	return m
}

func (c *cell) hosts() []string { return slices.Concat(c.memberNames, c.userNames) }

// minority returns a victim, and in a cell of five perhaps another member.
func (c *cell) minority() []string {
	side := []string{c.victim().name, c.anyMember().name}
	return side[:1+c.random.IntN(min(2, c.joined/2))]
}

func (c *cell) halt(f *history.Fault, gently bool, members ...*member) func() {
	for _, m := range members {
		f.Target += m.name
		m.halts++
		c.stop(m, gently)
	}
	return func() {
		for _, m := range members {
			if m.halts--; m.halts == 0 {
				c.start(m)
			}
		}
	}
}

func (c *cell) pause(f *history.Fault) func() {
	m := c.victim()
	p := m.running.Load()
	if p == nil {
		return nil
	}
	// Unlike those of a stopped process, its timers run: it may see leases end, and say so afterwards.
	f.Target, f.Severs = m.name, c.userNames
	return together(p.doze(), m.disk.Stall(), c.network.Separate([]string{m.name}, c.hosts()))
}

// split leaves a client alone with a master that does not notice.
func (c *cell) split(f *history.Fault) func() {
	p, name := c.master(), workload.Pick(c.random, c.userNames...)
	if p == nil {
		return nil
	}
	f.Target, f.Severs = p.name+"+"+name, c.userNames
	return together(p.doze(), c.network.Separate([]string{p.name, name}, c.hosts()))
}

// strand cuts a member off from the others, but not from its clients, who can reach no other. Its clock may be
// ahead of its timers, as after its host was suspended.
func (c *cell) strand(f *history.Fault) func() {
	m, name := c.anyMember(), workload.Pick(c.random, c.userNames...)
	f.Target, f.Severs = m.name+"+"+name, c.userNames
	m.clock.leap.Add(int64(workload.Pick(c.random, 0, 300*time.Millisecond)))
	return c.network.Separate([]string{m.name, name}, c.hosts())
}

func (c *cell) partition(f *history.Fault) func() {
	side := c.minority()
	f.Target = fmt.Sprint(side)
	// Apart from the others, or from only one of them.
	return c.network.Separate(side, workload.Pick(c.random, c.memberNames, c.memberNames, []string{c.anyMember().name}))
}

func (c *cell) oneWay(f *history.Fault) func() {
	from, to := []string{c.victim().name}, c.memberNames
	if c.random.IntN(2) == 0 {
		from = []string{workload.Pick(c.random, c.userNames...)}
		f.Severs = from
	}
	if c.random.IntN(2) == 0 {
		from, to = to, from
	}
	f.Target = fmt.Sprint(from, " to ", to)
	return c.network.Block(memnet.Routes(from, to)...)
}

func (c *cell) flap(f *history.Fault) func() {
	side, period := c.minority(), workload.Between(c.random, 20*time.Millisecond, 500*time.Millisecond)
	f.Target = fmt.Sprint(side, " every ", period)
	return workload.Flap(period, func() func() { return c.network.Separate(side, c.memberNames) })
}

func (c *cell) delay(f *history.Fault) func() {
	host, by := workload.Pick(c.random, c.hosts()...), workload.Between(c.random, 0, 200*time.Millisecond)
	f.Target, f.Severs = fmt.Sprint(host, " by ", by), c.userNames
	return c.network.Impose(memnet.Fault{Delay: by}, memnet.Route{From: host, To: memnet.Any}, memnet.Route{From: memnet.Any, To: host})
}

func (c *cell) reset(f *history.Fault) func() {
	f.Target, f.Severs = workload.Pick(c.random, c.hosts()...), c.userNames
	host := f.Target
	return workload.Flap(workload.Between(c.random, 20*time.Millisecond, 200*time.Millisecond), func() func() {
		c.network.Reset(host)
		return func() {}
	})
}

func (c *cell) stall(f *history.Fault) func() {
	m := c.victim()
	f.Target = m.name
	return m.disk.Stall()
}

// changeMembership takes a member's vote or its place, and gives it back. Either may fail.
func (c *cell) changeMembership(f *history.Fault) func() {
	name := c.victim().name
	f.Target = name
	change := workload.Pick(c.random, (*consensus.Node).Demote, (*consensus.Node).Remove)
	c.meanwhile(func() { c.reconfigure(name, change) })
	return func() { c.meanwhile(func() { c.enlist(name) }) }
}

// replace keeps a member down while a spare joins, and perhaps another member leaves. Neither is undone before the calm.
func (c *cell) replace(f *history.Fault) func() {
	absent, leaver := c.anyMember(), c.anyMember()
	if c.joined < len(c.members) {
		c.start(c.members[c.joined])
		c.joined++
	}
	joiner, withdraw := c.members[c.joined-1], workload.Pick(c.random, nil, (*consensus.Node).Demote, (*consensus.Node).Remove)
	heal := c.halt(f, false, absent)
	f.Target += " misses " + joiner.name + " for " + leaver.name
	c.meanwhile(func() {
		for range 3 { // the master may be down, or be the one that leaves
			if c.enlist(joiner.name) && (withdraw == nil || c.reconfigure(leaver.name, withdraw)) {
				return
			}
			time.Sleep(c.failoverTimeout)
		}
	})
	return heal
}

// handOvers changes the master more often than any lease runs out. One that is told to give up its vote only steps aside.
func (c *cell) handOvers(f *history.Fault) func() {
	period := workload.Between(c.random, 200*time.Millisecond, 450*time.Millisecond)
	f.Target = fmt.Sprint("every ", 2*period)
	return workload.Flap(period, func() func() {
		if p := c.master(); p != nil {
			ctx, cancel := context.WithTimeout(context.Background(), period)
			defer cancel()
			_ = p.node.Demote(ctx, p.name)
		}
		return func() {}
	})
}

// suspend cuts a client off. On waking, its clock may be ahead of its timers.
func (c *cell) suspend(f *history.Fault) func() {
	u, leap := workload.Pick(c.random, c.users...), workload.Pick(c.random, 0, 300*time.Millisecond, 5*time.Second)
	f.Target, f.Severs = u.Name, []string{u.Name}
	return together(func() { u.clock.leap.Add(int64(leap)) }, c.network.Separate(f.Severs, c.hosts()))
}

// straggler carries a proposal over into a later term: any, or the expiry of a client that then comes back.
func (c *cell) straggler(f *history.Fault) func() {
	t := &trap{expiry: c.random.IntN(3) > 0, sprung: func() {}, delay: workload.Between(c.random, 0, 2*time.Second)}
	if t.expiry {
		f.Target = workload.Pick(c.random, c.userNames...)
		f.Severs = []string{f.Target}
		t.sprung = sync.OnceFunc(c.network.Separate(f.Severs, c.hosts()))
	}
	c.trap.Store(t)
	return together(t.sprung, func() { c.trap.CompareAndSwap(t, nil) })
}

func together(heals ...func()) func() {
	return func() {
		for _, heal := range heals {
			heal()
		}
	}
}
