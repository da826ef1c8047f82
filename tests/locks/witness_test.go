package locks

import (
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/testkit/driver"
	"chubby/tests/cell"
)

// primary starts a program that holds /l and has the ephemeral file /alive.
func primary(t *testing.T, options client.Options, lockDelay time.Duration) (*cell.Program, driver.Reply) {
	p := cell.StartProgram(t, options)
	hold := take(p, lockDelay)
	p.Must(p.Session, "session.create", "path", "/alive", "ephemeral", true)
	return p, hold
}

// succeeds takes over from a primary that died at the given time, with a long lease.
func succeeds(t *testing.T, s *client.Session, died time.Time) {
	t.Helper()
	hold := cell.Lock(t, s, "/l", exclusive)
	_, err := s.Stat(cell.Context(t), "/alive")
	cell.Fails(t, err, client.ErrNotFound)
	needsNoLease(t, died)
	release(t, hold)
}

func TestKilledHolderIsReplacedLongBeforeItsLeaseEnds(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Agents: 1})
	s := c.Connect(long)
	for _, host := range c.Members { // the master, the followers and the agent
		p, _ := primary(t, client.Options{Cell: host.Socket, Lease: longLease}, 0)
		cell.Reads(t, s, "/alive", "")
		p.Kill()
		succeeds(t, s, time.Now())
	}
}

func TestDeathDuringAnOutageIsReportedToTheNextMaster(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1, Agents: 1})
	s := c.Connect(long)
	p, _ := primary(t, client.Options{Cell: c.Member("a1").Socket, Lease: longLease}, 0)
	c.Member("r1").Kill()
	p.Kill()
	c.Member("r1").Start()
	succeeds(t, s, time.Now())
}

func TestOnlyAProvenDeathCutsALeaseShort(t *testing.T) {
	type variant struct {
		forwarded, noWitness bool
		fault                func(*cell.Program)
	}
	each(t, map[string]variant{
		"paused":           {fault: (*cell.Program).Pause},
		"forwarded socket": {fault: (*cell.Program).Kill, forwarded: true},
		"no witness":       {fault: (*cell.Program).Kill, noWitness: true},
	}, func(t *testing.T, v variant) {
		c := cell.Start(t, cell.Options{Replicas: 1, Agents: 1})
		s := c.Connect(long)
		for _, host := range c.Members {
			options := client.Options{Cell: host.Socket, Lease: shortLease, NoWitness: v.noWitness}
			if v.forwarded {
				options.Cell = host.SocketProxy().Address
			}
			start := time.Now()
			p, _ := primary(t, options, 0)
			session := holders(t, s, "/l")[0].Session
			cell.Expect(t, witnessed(t, s, session) != (v.forwarded || v.noWitness), "the session on %s is wrongly witnessed, or not", host.Name)
			v.fault(p)
			release(t, cell.Lock(t, s, "/l", exclusive))
			cell.Expect(t, time.Since(start) >= shortLease, "the lease on %s ended after %v", host.Name, time.Since(start))
		}
	})
}

func witnessed(t *testing.T, admin *client.Session, id uint64) bool {
	t.Helper()
	sessions, err := admin.Sessions(cell.Context(t))
	cell.OK(t, err)
	for _, s := range sessions {
		if s.ID == id {
			return s.Witnessed
		}
	}
	t.Fatalf("there is no session %d", id)
	return false
}

func TestClosedSocketProvesNothing(t *testing.T) {
	each(t, map[string]string{"on the master": "r1", "on an agent": "a1"}, func(t *testing.T, host string) {
		c := cell.Start(t, cell.Options{Replicas: 1, Agents: 1})
		s, proxy, start := c.Connect(long), c.Member(host).SocketProxy(), time.Now()
		holder := cell.Connect(t, client.Options{Cell: proxy.Address, Lease: shortLease}) // the proxy is this process too
		hold := cell.Lock(t, holder, "/l", exclusive)
		cell.Expect(t, witnessed(t, s, holder.ID()), "the session is not witnessed")
		proxy.Drop(cell.BothWays)
		proxy.Cut()
		cell.Lock(t, s, "/l", exclusive)
		cell.Expect(t, time.Since(start) >= shortLease && !hold.Valid(), "the lease ended after %v", time.Since(start))
		proxy.Heal()
	})
}

func TestLockDelayFollowsAProvenDeath(t *testing.T) {
	each(t, map[string]bool{"under one master": false, "through a fail-over": true}, func(t *testing.T, failOver bool) {
		const delay = 3 * time.Second
		c := cell.Start(t, cell.Options{})
		s := c.Connect(long)
		p, _ := primary(t, client.Options{Cell: c.Followers()[0].Socket, Lease: longLease}, delay)
		died := time.Now()
		p.Kill()
		cell.Eventually(t, "the death to be known", func() bool { return len(holders(t, s, "/l")) == 0 })
		if failOver {
			c.Master().Kill()
		}
		cell.Lock(t, s, "/l", exclusive)
		cell.Expect(t, time.Since(died) >= delay, "the lock came free %v after the death", time.Since(died))
		needsNoLease(t, died)
	})
}

func TestRestartOfTheLocalDaemonCostsNeitherSessionNorWitness(t *testing.T) {
	each(t, map[string]func(*cell.Member){"cleanly": (*cell.Member).Stop, "by kill": (*cell.Member).Kill}, func(t *testing.T, stop func(*cell.Member)) {
		c := cell.Start(t, cell.Options{Agents: 1})
		s := c.Connect(long)
		for _, host := range []*cell.Member{c.Followers()[0], c.Member("a1"), c.Master()} {
			p, hold := primary(t, client.Options{Cell: host.Socket, Lease: longLease}, 0)
			stop(host)
			host.Start()
			cell.OK(t, p.Await(startGuardedWrite(p, hold)).Err())
			cell.Expect(t, readsValid(p, hold), "the hold on %s reads invalid", host.Name)
			cell.Reads(t, s, "/alive", "")
			p.Kill()
			succeeds(t, s, time.Now())
		}
	})
}
