package procs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"chubby/client"
	"chubby/tests/cell"
	"chubby/tests/faults/history"
	"chubby/tests/faults/workload"
)

func (e *era) kinds() []workload.Kind {
	on := func(name string, choose func() *cell.Member, inject func(*history.Fault, *cell.Member) func()) workload.Kind {
		return workload.Kind{Name: name, Inject: func(f *history.Fault) func() {
			m := choose()
			if !e.isUp(m) {
				return nil
			}
			f.Target = m.Name
			return inject(f, m)
		}}
	}
	kinds := []workload.Kind{
		on("kill master", e.master, e.kill), on("kill follower", e.follower, e.kill), on("kill agent", e.agent, e.kill),
		on("pause master", e.master, e.pause), on("pause follower", e.follower, e.pause), on("pause agent", e.agent, e.pause),
		on("stop", e.victim, e.stop), on("partition", e.victim, e.partition), on("isolate", e.victim, e.isolate),
		on("one-way", e.victim, e.oneWay), on("flap", e.victim, e.flap), on("delay", e.victim, e.delay),
		on("stutter", e.master, e.stutter), on("stall disk", e.victim, e.stall), on("fill disk", e.victim, e.fill),
		{Name: "kill client", Inject: e.killClient},
		{Name: "pause client", Inject: e.pauseClient},
		{Name: "blackout", Inject: e.blackout, Alone: true},
		{Name: "replace", Inject: e.replace, Alone: true},
		{Name: "missed replacement", Inject: e.missedReplacement, Alone: true},
		{Name: "hand-overs", Inject: e.handOvers, Alone: true},
		{Name: "rollback", Inject: e.rollBack, Alone: true, Least: 2 * time.Second},
		{Name: "clone", Inject: e.clone, Alone: true},
	}
	for i, kind := range kinds {
		kinds[i].Inject = func(f *history.Fault) func() {
			e.weigh() // before the fault can end a process
			return kind.Inject(f)
		}
	}
	return kinds
}

func (e *era) isUp(m *cell.Member) bool { return slices.Contains(e.Running(), m) && !e.down[m] }

// master is a member's opinion, or nil. Unlike Cell.Master it does not wait for a quorum.
func (e *era) master() *cell.Member {
	for _, m := range e.Running() {
		ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
		status, _ := client.Status(ctx, client.Options{Cell: m.Socket, Getenv: cell.NoEnv})
		cancel()
		if status.GetMaster() != "" {
			return e.Member(status.Master)
		}
	}
	return nil
}

func (e *era) follower() *cell.Member {
	master := e.master()
	return workload.Pick(e.random, slices.DeleteFunc(slices.Clone(e.replicas), func(m *cell.Member) bool { return m == master })...)
}

func (e *era) agent() *cell.Member  { return workload.Pick(e.random, e.agents...) }
func (e *era) victim() *cell.Member { return workload.Pick(e.random, e.master, e.follower)() }

// severVia names the clients that need a member as their relay, or with nil, all.
func (e *era) severVia(f *history.Fault, m *cell.Member) {
	for _, w := range e.workers {
		if m == nil || w.Via == m {
			f.Severs = append(f.Severs, w.Name)
		}
	}
}

// takeDown returns what starts the member again.
func (e *era) takeDown(f *history.Fault, m *cell.Member) func() {
	e.severVia(f, m)
	e.down[m] = true
	return func() {
		m.Kill()
		if !slices.Contains(e.kept, m) {
			m.Start()
		}
		delete(e.down, m)
	}
}

func (e *era) kill(f *history.Fault, m *cell.Member) func() {
	m.Kill()
	return e.takeDown(f, m)
}

// stop asks a member to stop. Other faults may keep it from doing so in time.
func (e *era) stop(f *history.Fault, m *cell.Member) func() {
	m.Process().Signal(syscall.SIGTERM)
	return e.takeDown(f, m)
}

// fill makes every write to a file fail, as on a full disk, until the member is restarted.
func (e *era) fill(f *history.Fault, m *cell.Member) func() {
	cell.OK(e.t, unix.Prlimit(m.Process().PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{}, nil))
	return e.takeDown(f, m)
}

func (e *era) stall(_ *history.Fault, m *cell.Member) func() {
	if m.Binary == e.released { // which lacks the hook
		return nil
	}
	path := filepath.Join(os.Getenv(stallVariable), fmt.Sprint(m.Process().PID()))
	cell.OK(e.t, os.WriteFile(path, nil, 0o600))
	return func() { os.Remove(path) }
}

func (e *era) pause(f *history.Fault, m *cell.Member) func() {
	e.severVia(f, m)
	m.Pause()
	return m.Resume
}

// stutter pauses a member again and again, mostly too briefly for an election.
func (e *era) stutter(f *history.Fault, m *cell.Member) func() {
	e.severVia(f, nil)
	e.down[m] = true
	p := m.Process()
	stop := workload.Flap(workload.Between(e.random, 100*time.Millisecond, 400*time.Millisecond), func() func() {
		p.Signal(syscall.SIGSTOP)
		return p.Resume
	})
	return func() {
		stop()
		delete(e.down, m)
	}
}

// handOvers changes the master more often than any lease runs out.
func (e *era) handOvers(f *history.Fault) func() {
	e.severRelayed(f)
	for range 10 {
		e.Master().Restart()
		time.Sleep(workload.Between(e.random, 400*time.Millisecond, 800*time.Millisecond))
	}
	return func() {}
}

func (e *era) blackout(f *history.Fault) func() { return e.killAll(f, e.Running()...) }

// The faults of the network end together, with the first of them.

func (e *era) partition(f *history.Fault, m *cell.Member) func() {
	side := []*cell.Member{m, e.follower()}[:1+e.random.IntN(len(e.replicas)/2)]
	f.Target += " " + side[len(side)-1].Name
	e.severRelayed(f)
	e.Partition(side...)
	return e.Heal
}

func (e *era) severRelayed(f *history.Fault) {
	for _, w := range e.workers {
		if w.Via != nil {
			f.Severs = append(f.Severs, w.Name)
		}
	}
}

func (e *era) isolate(f *history.Fault, m *cell.Member) func() {
	e.severRelayed(f)
	e.Isolate(m)
	return e.Heal
}

func (e *era) oneWay(f *history.Fault, m *cell.Member) func() {
	e.severVia(f, nil)
	m.Proxy.Drop(workload.Pick(e.random, cell.ToMember, cell.FromMember))
	return e.Heal
}

func (e *era) flap(f *history.Fault, m *cell.Member) func() {
	e.severRelayed(f)
	return workload.Flap(workload.Between(e.random, 50*time.Millisecond, 600*time.Millisecond), func() func() {
		e.Partition(m)
		return e.Heal
	})
}

func (e *era) delay(f *history.Fault, m *cell.Member) func() {
	e.severVia(f, nil)
	m.Proxy.Delay(cell.BothWays, workload.Between(e.random, 0, 200*time.Millisecond))
	return m.Proxy.Heal
}

func (e *era) killClient(f *history.Fault) func() {
	w := workload.Pick(e.random, e.workers...)
	f.Target = w.Name
	w.Signal(os.Kill)
	return func() {}
}

func (e *era) pauseClient(f *history.Fault) func() {
	w := workload.Pick(e.random, e.workers...)
	f.Target, f.Severs = w.Name, []string{w.Name}
	w.Signal(syscall.SIGSTOP)
	return func() { w.Signal(syscall.SIGCONT) }
}
