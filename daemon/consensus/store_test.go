package consensus

import (
	"strings"
	"testing"
	"time"

	"chubby/internal/testkit/memstore"
	"chubby/internal/wait"
)

func (c *cell) wantFailure(id, text string) {
	c.Helper()
	c.await(id+" to fail", func() bool { return wait.IsClosed(c.nodes[id].Failed()) })
	c.wantError(c.nodes[id].Err(), text)
	c.stop(id)
}

func TestLeaderWithBrokenDiskStopsAndIsReplaced(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.disk("a").Inject(memstore.Faults{Write: errDisk})
		c.wantError(c.term.Propose([]byte("x")), ErrNotLeader.Error())
		c.wantFailure("a", errDisk.Error())
		c.elected()
		c.undisturbed(10 * timeout)
	})
}

func TestVoterThatCannotStoreItsTermDoesNotVote(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.disk("c").Inject(memstore.Faults{Write: errDisk})
		c.kill("a")
		c.wantFailure("c", errDisk.Error())
		if c.nodes["b"].term.Load() != nil {
			c.Fatal("b was elected")
		}
	})
}

func TestUnreadableEntryStopsFollowerWithoutSkippingIt(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		m := c.nodes["b"].config.Machine.(*words)
		c.disk("b").Inject(memstore.Faults{Read: errDisk})
		c.write(3, 0)
		c.wantFailure("b", errDisk.Error())
		if m.String() != "first " {
			c.Fatalf("state is %q", m)
		}
	})
}

func TestBackgroundStoreFailureStopsMember(t *testing.T) {
	simulate(t, 1, Config{}, func(c *cell) {
		c.disk("a").Fail(errDisk)
		c.wantFailure("a", errDisk.Error())
		c.wantError(c.term.Confirm(), ErrNotLeader.Error())
	})
}

func TestMachinePanicIsNeverSuccess(t *testing.T) {
	simulate(t, 1, Config{}, func(c *cell) {
		c.wantError(c.term.Propose([]byte("panic")), ErrNotLeader.Error())
		c.wantFailure("a", "panicked: as asked")
	})
}

func TestFailedRestoreStopsFollower(t *testing.T) {
	simulate(t, 1, Config{}, func(c *cell) {
		c.startWith("b", &words{failRestore: true})
		c.must(c.term.node.AddStandby(c.Context(), "b"))
		c.wantFailure("b", "cannot restore")
	})
}

func TestLeaderWithHungDiskStepsAside(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		c.disk("a").Inject(memstore.Faults{Delay: time.Hour})
		c.within(6*timeout, "stepping aside", func() { c.wantError(c.term.Propose([]byte("x")), ErrNotLeader.Error()) })
		if leader, _ := c.nodes["a"].Leader(); leader == "a" {
			c.Fatal("a still names itself")
		}
		c.elected()
		c.write(1, 0)
		c.disk("a").Inject(memstore.Faults{})
		c.undisturbed(10 * timeout)
		c.settle()
	})
}

func TestLoneVoterWaitsForItsDisk(t *testing.T) {
	simulate(t, 1, Config{}, func(c *cell) {
		c.disk("a").Inject(memstore.Faults{Delay: time.Minute})
		began := time.Now()
		c.write(1, 0)
		if took := time.Since(began); took < time.Minute {
			c.Fatalf("the write was acknowledged after %v, before the disk had it", took)
		}
	})
}

func TestSlowDisksCauseNoElection(t *testing.T) {
	simulate(t, 3, Config{}, func(c *cell) {
		for id := range c.nodes {
			c.disk(id).Inject(memstore.Faults{Delay: 3 * timeout})
		}
		c.write(20, 0)
	})
}

func TestStopIsBoundedWithHungDisk(t *testing.T) {
	simulate(t, 1, Config{}, func(c *cell) {
		c.disk("a").Inject(memstore.Faults{Delay: time.Hour})
		inBackground(func() error { return c.term.Propose([]byte("x")) })
		time.Sleep(hop)
		c.within(20*timeout, "stopping", func() { c.wantError(c.nodes["a"].Stop(), "gave up") })
	})
}

func TestBootstrapRefusesUsedStore(t *testing.T) {
	simulate(t, 1, Config{}, func(c *cell) {
		c.stop("a")
		c.wantError(Bootstrap(c.stores["a"], "a", strings.NewReader("")), "already belongs")
	})
}

func TestReplayFoundsNewCellFromSurvivor(t *testing.T) {
	simulate(t, 3, Config{SnapshotEntries: 40}, func(c *cell) {
		c.write(100, 0)
		c.settle()
		want := c.state("a")
		for _, id := range []string{"c", "b", "a"} {
			c.kill(id)
		}
		m := new(words)
		c.wantError(Replay(c.stores["d"], m), "never received")
		c.must(Replay(c.stores["b"], m))
		c.must(Bootstrap(c.stores["d"], "d", m.Snapshot()))
		c.start("d")
		c.elected()
		if c.state("d") != want {
			c.Fatalf("state is %q, want %q", c.state("d"), want)
		}
	})
}

func TestStartRefusesBadSettings(t *testing.T) {
	simulate(t, 0, Config{}, func(c *cell) {
		_, err := Start(Config{})
		c.wantError(err, "needs an ID")
		_, err = Start(Config{ID: "a", Store: c.stores["a"], Network: c.listen("a"), Machine: new(words), FailoverTimeout: 250})
		c.wantError(err, "10ms or more")
	})
}
