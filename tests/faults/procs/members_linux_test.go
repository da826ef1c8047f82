package procs

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"chubby/client"
	"chubby/tests/cell"
	"chubby/tests/faults/history"
)

// acquainted is ample time for every replica to have greeted every other, which they do every second.
const acquainted = 2 * time.Second

// shuffled returns the replicas in a random order, but for those given, which come first.
func (e *era) shuffled(first ...*cell.Member) []*cell.Member {
	var all []*cell.Member
	for _, i := range e.random.Perm(len(e.replicas)) {
		first = append(first, e.replicas[i])
	}
	for _, m := range first {
		if slices.Contains(e.replicas, m) && !slices.Contains(all, m) {
			all = append(all, m)
		}
	}
	return all
}

// killAll returns what starts them again.
func (e *era) killAll(f *history.Fault, members ...*cell.Member) (restart func()) {
	var restarts []func()
	for _, m := range members {
		restarts = append(restarts, e.kill(f, m))
	}
	return func() {
		for _, restart := range restarts {
			restart()
		}
	}
}

// settle waits until every member is back, and one whose folder was put back counts again.
func (e *era) settle() {
	e.WaitReady()
	time.Sleep(acquainted)
	if m := e.restored; m != nil {
		cell.Eventually(e.t, m.Name+" to recover", func() bool {
			log := m.Log()
			return strings.LastIndex(log, "up to date again") >= strings.LastIndex(log, "has no vote")
		})
		e.restored = nil
	}
}

// wantQuorum notes an outage unless the members that are running elect a master.
func (e *era) wantQuorum() {
	for deadline := time.Now().Add(cell.Patience); e.master() == nil; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			var up []string
			for _, m := range e.Running() {
				up = append(up, m.Name)
			}
			e.history.Outages = append(e.history.Outages, fmt.Sprint(up))
			return
		}
	}
}

// bareMajority ends the faults for no more replicas than the cell needs, and wants it to serve.
func (e *era) bareMajority(f *history.Fault, heal func()) {
	e.kept = e.shuffled(e.restored, e.victim())[:len(e.replicas)/2]
	for _, m := range e.kept {
		f.Target += " without " + m.Name
		e.severVia(f, m)
		m.Kill()
	}
	heal()
	e.wantQuorum()
	for _, m := range e.kept {
		m.Start()
	}
	e.kept = nil
}

// replace removes a replica, which may be the master, and adds an empty one, which is sent a
// snapshot. The first replica stays, since it is a relay.
func (e *era) replace(f *history.Fault) func() {
	i := 1 + e.random.IntN(len(e.replicas)-1)
	f.Target = e.replicas[i].Name
	e.settle()
	e.remove(e.replicas[i], e.replicas[0], len(e.replicas)-1)
	e.replicas[i] = e.AddReplica()
	return func() {}
}

// remove asks on a replica's socket. The credentials name only the founders, who may all be gone or down by now.
func (e *era) remove(m, via *cell.Member, replicasLeft int) {
	via.MustRun("members", "remove", m.Name, "--timeout=1m")
	e.WaitStatus(m.Name+" to be gone", func(status *client.CellStatus) bool { return len(status.Members) == replicasLeft+len(e.agents) })
	m.Wipe()
}

// missedReplacement keeps a replica down while another is replaced, and then needs it and the newcomer for a majority.
func (e *era) missedReplacement(f *history.Fault) func() {
	e.settle()
	i := 1 + e.random.IntN(len(e.replicas)-1)
	old := e.replicas[i]
	absent := e.shuffled(old)[1]
	f.Target = absent.Name + " misses that of " + old.Name
	revive := e.kill(f, absent)
	newcomer := e.AddReplica()
	e.remove(old, newcomer, len(e.replicas))
	e.replicas[i] = newcomer
	e.settle() // a change that is still under way may need more than a bare majority
	restart := e.killAll(f, e.shuffled(absent, newcomer)[len(e.replicas)/2+1:]...)
	revive()
	e.wantQuorum()
	return restart
}

// rollBack has a replica forget entries that only a bare majority holds. It then leaves that replica with those
// who never had them, who are a majority if it counts. They have met the run that it loses, as the guarantees need.
func (e *era) rollBack(f *history.Fault) func() {
	e.settle()
	order := e.shuffled(e.follower())
	victim, behind, ahead := order[0], order[1:1+len(order)/2], order[1+len(order)/2:]
	f.Target = victim.Name
	e.severRelayed(f)
	snapshot := victim.SnapshotFolder()
	e.kill(f, victim)()
	e.settle()
	restart := e.killAll(f, behind...)
	time.Sleep(1500 * time.Millisecond)
	for _, m := range ahead {
		m.Pause()
	}
	revive := e.kill(f, victim)
	victim.PutBack(snapshot)
	cell.OK(e.t, os.RemoveAll(snapshot))
	e.restored = victim
	revive()
	restart()
	return func() {
		for _, m := range ahead {
			m.Resume()
		}
	}
}

// clone starts a copy of a replica twice, and wants it refused.
func (e *era) clone(f *history.Fault) func() {
	e.settle()
	original := e.shuffled(e.victim())[0]
	f.Target = original.Name
	e.severVia(f, original)
	twin, flags := original.Clone()
	for range 2 {
		p := twin.Launch(flags...)
		select {
		case <-p.Done():
		case <-time.After(cell.Patience):
		}
		if twin.Kill(); !strings.Contains(p.Stderr(), "is a copy, as on a cloned host") {
			e.history.Breaches = append(e.history.Breaches, "a copy of "+original.Name+" was not refused")
		}
	}
	twin.Wipe()
	return func() {}
}
