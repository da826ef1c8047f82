//go:build upgrade

package procs

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
	"chubby/tests/conformance/checkout"
	"chubby/tests/faults/history"
	"chubby/tests/faults/worker"
	"chubby/tests/faults/workload"
)

var releasedCheckout = flag.String("released", "", "a built checkout of the release")

// The release survives kills, stops, pauses, stutters, hand-overs, blackouts, a bare majority, a full disk and every fault
// of the network. It does not survive these. It lets a cloned or restored folder vote, and may never elect again once a
// member has missed a change of membership, which any fault just after a replacement can bring about.
var tooMuchForTheRelease = []string{"replace", "missed replacement", "rollback", "clone"}

// A copy of a folder from before a step of a rotation is turned away for its keys, as the manual says.
var tooMuchForARotation = []string{"rollback", "clone"}

const (
	// firstPath is written and locked at the founding, and must be as it was at the end of each round.
	firstPath = "/first"
	// shortestRound leaves time for an errand.
	shortestRound = 5 * time.Second
	// errandPatience is how much longer than planned the faults may go on while errands are left.
	errandPatience = 3 * time.Minute
)

// life is a run that has one era.
type life struct {
	*run
	e        *era
	operator operator
	current  string // the binary to upgrade to

	resident   *client.Session
	hold       *client.Hold
	first      client.Stat
	rotations  int
	treeReads  int // that succeeded; they need version 2
	treeCopies int // likewise, from followers
}

// TestLifetime keeps one cell under faults from its founding by the release, through an upgrade and rotations of its keys.
func TestLifetime(t *testing.T) {
	cell.Expect(t, *releasedCheckout != "", "run this test with `make test-lifetime`")
	oldDrivers := checkout.BuildReleasedDrivers(t, *releasedCheckout)
	l := found(t, oldDrivers)
	e, founded := l.e, l.e.Status()
	percent := func(n int) time.Duration { return wantedLength() * time.Duration(n) / 100 }

	cell.Expect(t, founded.Version < wire.NewestCellVersion, "the cell has version %d from its founding, so there is nothing to upgrade", founded.Version)
	l.say("the release has founded the cell %s", founded.CellId)
	l.liveUntil(percent(15), tooMuchForTheRelease)

	// The last agent is still the release's when the cell's version rises.
	for i, m := range slices.Concat(e.agents[:1], e.shuffled(), e.agents[1:]) {
		l.say("%s is upgraded", m.Name)
		builds := []checkout.Drivers{oldDrivers, l.drivers}
		e.hireAll(builds[i%2], builds[1-i%2])
		l.operator.upgrade(m, l.current)
		l.liveUntil(percent(20+5*i), tooMuchForTheRelease)
	}
	l.leaveTheRelease()
	l.liveUntil(percent(55), nil)

	for l.rotations == 0 || l.length < percent(100) {
		l.rotate(min(roundLength, percent(5)))
		for len(e.replicas) < 5 {
			e.replicas = append(e.replicas, e.AddReplica())
		}
		l.liveUntil(min(l.length+percent(10), percent(100)), nil)
	}

	l.say("chubby verify:\n%s", e.Verify(len(e.replicas)))
	last := e.Status()
	cell.Expect(t, last.CellId == founded.CellId, "the cell was %s, and is %s", founded.CellId, last.CellId)
	cell.Expect(t, l.treeReads > 0 && l.treeCopies > 0, "%d reads of a tree have succeeded, and followers have shown %d copies", l.treeReads, l.treeCopies)
	l.say("%v", l.kinds)
	l.say("the cell was %s at its founding and is %s at the end, where the lock from its founding still has token %d", founded.CellId, last.CellId, l.hold.Token())
	l.say("%s; trees read: %d; rotations of the keys: %d; commands run again: %d", l.totals(), l.treeReads, l.rotations, l.operator.repeats)
}

func (l *life) say(format string, args ...any) { fmt.Printf("lifetime: "+format+"\n", args...) }

// found starts a cell that the release has made, down to its clients' credentials.
func found(t *testing.T, oldDrivers checkout.Drivers) *life {
	l := &life{run: newRun(t, "lifetime")}
	released := filepath.Join(*releasedCheckout, "build", "bin", "chubby")
	l.current = os.Getenv("CHUBBY_BINARY")
	t.Setenv("CHUBBY_BINARY", released)
	e := startEra(t, l.random, cell.Options{Replicas: 3, Agents: 2}, oldDrivers)
	l.e, l.operator.era, e.released, e.residents = e, e, released, 1
	e.MustRun(issueCredentials(e)...)
	l.resident = e.Connect(client.Options{Lease: wire.MaxLease})
	l.first = cell.Write(t, l.resident, firstPath, "from the founding")
	l.hold = cell.Lock(t, l.resident, firstPath, client.LockOptions{})
	l.floor = int64(l.hold.Token())
	return l
}

// issueCredentials is the command that puts new credentials in the file that all direct clients use.
func issueCredentials(e *era) []string {
	return []string{"credentials", "issue", "operator", "--admin", "-o", e.Credentials}
}

// liveUntil goes on until the cell has had that much time under faults, and the operator has no errand left.
func (l *life) liveUntil(age time.Duration, spared []string) {
	nemesis, leases := l.plan(l.e, age-l.length)
	nemesis.Kinds = slices.DeleteFunc(nemesis.Kinds, func(kind workload.Kind) bool { return slices.Contains(spared, kind.Name) })
	nemesis.Errand = &workload.Kind{Name: "errand", Inject: l.operator.work, Least: time.Second}
	for latest := max(age, l.length) + errandPatience; l.length < age || len(l.operator.errands) > 0; {
		cell.Expect(l.e.t, l.length < latest, "the operator gets nowhere: %s", l.operator.lastFailure)
		l.witness(l.round(l.e, nemesis, min(roundLength, max(age-l.length, shortestRound)), leases))
		l.checkFirst()
		l.e.clear(l.resident, firstPath) // or each comparison of the replicas would take longer than the last
	}
}

// witness counts a round's calls of version 2, and wants a client of each agent to have been granted a lock.
func (l *life) witness(h *history.History) {
	granted := map[string]bool{}
	for _, op := range h.Ops {
		switch {
		case !op.OK():
		case op.Verb == history.Lock:
			granted[op.Client] = true
		case op.Verb == history.ReadTree:
			l.treeReads++
		case op.Verb == history.Copy:
			l.treeCopies++
		}
	}
	for _, m := range l.e.agents {
		served := slices.ContainsFunc(l.e.workers, func(w *worker.Worker) bool { return w.Via == m && granted[w.Name] })
		cell.Expect(l.e.t, served, "nobody has taken a lock through %s in %s", m.Name, h.Name)
	}
}

func (l *life) checkFirst() {
	cell.Stands(l.e.t, l.resident, l.hold)
	data, stat, err := l.resident.Read(l.e.t.Context(), firstPath)
	cell.OK(l.e.t, err)
	cell.Expect(l.e.t, string(data) == "from the founding" && stat.Generation == l.first.Generation, "the first file had %+v, and has %q and %+v", l.first, data, stat)
}

// leaveTheRelease upgrades the command and all clients, once the members have been.
func (l *life) leaveTheRelease() {
	e := l.e
	e.WaitStatus("the cell and every member to have the newest version", func(status *client.CellStatus) bool {
		outdated := slices.ContainsFunc(status.Members, func(m *wire.MemberStatus) bool { return m.Version != wire.NewestCellVersion })
		return status.Version == wire.NewestCellVersion && !outdated
	})
	e.Binary, e.released = l.current, ""
	e.hireAll(l.drivers, l.drivers)
	e.mortal = worker.New(e.t, e.Cell, "mortal", l.drivers["go"], nil)
	e.Verify(len(e.replicas))
	l.say("the cell has version %d, and gets the whole workload and every fault", wire.NewestCellVersion)
}

// rotate follows docs/keys.md and docs/credentials.md, in two spells of faults that each last at least that long. The calm
// between them is the time that every program must have had to read its new credentials, before the old are revoked.
func (l *life) rotate(spell time.Duration) {
	l.say("the keys are rotated, and the credentials renewed")
	e, before := l.e, l.e.Status().CaFingerprint
	l.operator.interrupt("keys", "rotate")
	l.operator.run("keys", "rotate")
	l.operator.run(issueCredentials(e)...)
	l.liveUntil(l.length+spell, tooMuchForARotation)

	l.say("the old credentials are revoked")
	cell.Eventually(e.t, "every member to have the new keys", func() bool { return len(l.keys().Members) == 0 })
	time.Sleep(acquainted) // a program reads its file every second
	for _, old := range l.keys().Credentials {
		l.operator.run("credentials", "revoke", "--id", old.ID)
	}
	l.liveUntil(l.length+spell, nil)

	keys := l.keys()
	cell.Expect(e.t, !keys.Rotating && len(keys.Members)+len(keys.Credentials) == 0, "after a rotation the keys' status is %+v", keys)
	cell.Expect(e.t, e.Status().CaFingerprint != before, "the cell's authority is still %s", before)
	l.rotations++
}

func (l *life) keys() client.KeysStatus {
	keys, err := l.resident.Keys(l.e.t.Context())
	cell.OK(l.e.t, err)
	return keys
}
