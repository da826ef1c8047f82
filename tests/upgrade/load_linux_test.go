//go:build upgrade

package upgrade

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/clock"
	"chubby/internal/wire"
	"chubby/tests/cell"
	"chubby/tests/conformance/checkout"
	"chubby/tests/faults/check"
	"chubby/tests/faults/history"
	"chubby/tests/faults/worker"
	"chubby/tests/faults/workload"
)

const root = "../.."

// load is the fault tests' workload, run by the clients of both builds.
type load struct {
	c       *mixedCell
	users   []*loadUser
	holders []holder
}

// loadUser is a worker that counts its successes.
type loadUser struct {
	*worker.Worker
	t        *testing.T
	language string
	changes  atomic.Int64
}

// holder has one lock from before the upgrade until after it.
type holder struct {
	*worker.Worker
	grant history.Reply
}

// newLoad runs each kind of client directly, and through a member. In the course of the upgrade, clients
// of either build meet relays of either build. None uses r3, which stays down until it needs a snapshot.
func newLoad(c *mixedCell) *load {
	old, now := checkout.BuildReleasedDrivers(c.t, *releasedCheckout), checkout.BuildDrivers(c.t, root)
	l := &load{c: c}
	for _, kind := range []struct {
		name, language string
		command        []string
		relay          string // a replica for Go, so that it makes an administrator's calls too
	}{
		{"released-go", "go", old["go"], "r1"},
		{"released-c", "c", old["c"], "a1"},
		{"released-python", "python", old["python"], "a2"},
		{"released-c-on-current-library", "c", old.COnLibraryOf(now), "r1"},
		{"current-go", "go", now["go"], "r2"},
		{"current-c", "c", now["c"], "a2"},
		{"current-python", "python", now["python"], "a1"},
	} {
		for _, via := range []*cell.Member{nil, c.Member(kind.relay)} {
			l.users = append(l.users, &loadUser{Worker: worker.New(c.t, c.Cell, kind.name, kind.command, via), t: c.t, language: kind.language})
			l.hold(worker.New(c.t, c.Cell, kind.name, kind.command, via))
		}
	}
	return l
}

func (u *loadUser) Call(q history.Request) history.Reply {
	if u.t.Context().Err() != nil {
		select {} // the test has failed in the middle of the round, which cannot be told to stop
	}
	reply := u.Worker.Call(q)
	if (&history.Op{Request: q, Reply: reply}).Numbered() {
		u.changes.Add(1)
	}
	return reply
}

// during runs the load for as long as the steps take, and checks its history.
func (l *load) during(steps func()) {
	h := &history.History{Name: fmt.Sprint("upgrade-", *seed), Seed: *seed, Slack: 2 * time.Second}
	auditor := workload.InProcess(client.Options{Credentials: l.c.Credentials, Getenv: cell.NoEnv}, clock.Now)
	round := workload.Round{History: h, Auditor: auditor, Now: clock.Now, Pace: 100 * time.Millisecond, Patience: cell.Patience}
	for _, u := range l.users {
		user := u.Client(u.language)
		user.Caller, user.Lease, user.Cached = u, wire.DefaultLease, true
		round.Users = append(round.Users, user)
	}
	round.Run(func() []history.Fault {
		steps()
		return l.faults()
	})
	if err := check.All(h); err != nil {
		l.c.t.Fatal(h.Report(filepath.Join(root, "build", "faults"), err))
	}
	l.c.t.Logf("%d operations through %d restarts", len(h.Ops), len(h.Faults))
}

// faults are the members' outages, each with the clients that it kept from the cell.
func (l *load) faults() []history.Fault {
	faults := slices.Clone(l.c.outages)
	for i, f := range faults {
		for _, u := range l.users {
			if u.Via != nil && u.Via.Name == f.Target {
				faults[i].Severs = append(faults[i].Severs, u.Name)
			}
		}
	}
	return faults
}

// watchProgress returns what waits until every user has written a file or taken a lock, from now on.
func (l *load) watchProgress() (await func()) {
	wanted := map[*loadUser]int64{}
	for _, u := range l.users {
		wanted[u] = u.changes.Load() + 2 // the first may have been answered already
	}
	return func() {
		l.c.t.Helper()
		for _, u := range l.users {
			cell.Eventually(l.c.t, u.Name+" to get something done", func() bool { return u.changes.Load() >= wanted[u] })
		}
	}
}

func (l *load) must(w *worker.Worker, q history.Request) history.Reply {
	l.c.t.Helper()
	q.TimeoutMs = cell.Patience.Milliseconds()
	reply := w.Call(q)
	cell.Expect(l.c.t, reply.OK(), "%s: %+v gives %v", w.Name, q, reply.Code)
	return reply
}

func (l *load) hold(w *worker.Worker) {
	lease := wire.DefaultLease
	if w.Via != nil {
		lease = wire.MaxLease // it cannot be renewed while the relay restarts, however slowly
	}
	l.must(w, history.Request{Verb: history.Connect, Number: lease.Milliseconds()})
	l.holders = append(l.holders, holder{w, l.must(w, history.Request{Verb: history.Lock, Path: "/held/" + w.Name, Value: "throughout"})})
}

// checkHolders wants each lock to be held with its first token, in the eyes of its holder and of the cell.
func (l *load) checkHolders() {
	t, s := l.c.t, l.c.Connect(client.Options{})
	t.Helper()
	defer s.Close()
	for _, h := range l.holders {
		holders, err := s.Holders(cell.Context(t), "/held/"+h.Name)
		cell.OK(t, err)
		cell.Expect(t, len(holders) == 1 && int64(holders[0].Token) == h.grant.Result, "%s had token %d, and its lock now has %+v", h.Name, h.grant.Result, holders)
		cell.Eventually(t, h.Name+" to find its hold valid", func() bool {
			return h.Call(history.Request{Verb: history.Valid, Number: h.grant.Result}).OK()
		})
	}
}

// releaseHolds has each holder use its sequencer one last time, and let go.
func (l *load) releaseHolds() {
	for _, h := range l.holders {
		l.must(h.Worker, history.Request{Verb: history.Write, Path: "/held/" + h.Name, Value: "done", Number: history.Any, Sequencer: h.grant.Text})
		l.must(h.Worker, history.Request{Verb: history.Release, Number: h.grant.Result})
	}
}
