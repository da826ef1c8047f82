package procs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"chubby/client"
	"chubby/daemon/consensus"
	"chubby/daemon/master"
	"chubby/internal/clock"
	"chubby/internal/wire"
	"chubby/raftstore"
	"chubby/tests/cell"
	"chubby/tests/conformance/checkout"
	"chubby/tests/faults/history"
	"chubby/tests/faults/worker"
	"chubby/tests/faults/workload"
)

// era is the life of one cell: from its founding, or its restore, to its backup.
type era struct {
	*cell.Cell
	t        *testing.T
	random   *rand.Rand
	replicas []*cell.Member
	agents   []*cell.Member
	down     map[*cell.Member]bool // or on their way
	kept     []*cell.Member        // down, whatever other faults end
	restored *cell.Member          // the last whose folder was put back
	history  *history.History      // of the round under way
	mortal   *worker.Worker
	workers  []*worker.Worker
	users    []workload.Client

	released  string // the release's binary, for as long as any member runs it
	residents uint64 // sessions that outlast the rounds
}

func startEra(t *testing.T, random *rand.Rand, options cell.Options, drivers checkout.Drivers) *era {
	options.Agents, options.Proxied, options.Flags = max(options.Agents, 1), true, []string{"--snapshot-after=4KiB"}
	options.DefaultTimeout = true
	e := &era{Cell: cell.Start(t, options), t: t, random: random, down: map[*cell.Member]bool{}}
	e.replicas, e.agents = slices.Clone(e.Members[:options.Replicas]), slices.Clone(e.Members[options.Replicas:])
	e.hireAll(drivers, drivers)
	e.mortal = worker.New(t, e.Cell, "mortal", drivers["go"], nil)
	return e
}

// hireAll makes a direct and a relayed client in each language, in place of any earlier ones.
// The agents and the first replica take the relayed ones in turn.
func (e *era) hireAll(direct, relayed checkout.Drivers) {
	for _, w := range e.workers {
		w.Signal(os.Kill)
	}
	e.workers, e.users = nil, nil
	pythons := workload.Pick(e.random, []string{"python", "asyncio"}, []string{"asyncio", "python"})
	for _, language := range []string{"go", "c", pythons[0]} {
		e.hire(language, direct[language], nil)
	}
	relays := slices.Concat(e.agents, e.replicas[:1])
	first := e.random.IntN(len(relays))
	for i, language := range []string{"go", "c", pythons[1]} {
		e.hire(language, relayed[language], relays[(first+i)%len(relays)])
	}
}

func (e *era) hire(language string, command []string, via *cell.Member) {
	w := worker.New(e.t, e.Cell, language, command, via)
	user := w.Client(language)
	user.Trees = language == "go"
	e.workers, e.users = append(e.workers, w), append(e.users, user)
}

// round ends with every member down for a moment, so that their folders can be compared.
func (e *era) round(h *history.History, nemesis *workload.Nemesis, length time.Duration, leases []time.Duration) {
	for i := range e.users {
		e.users[i].Lease, e.users[i].Cached = workload.Pick(e.random, leases...), e.random.IntN(4) > 0
	}
	options := client.Options{Credentials: e.Credentials, Getenv: cell.NoEnv}
	auditor := workload.InProcess(options, clock.Now)
	round := workload.Round{History: h, Users: e.users, Auditor: auditor, Now: clock.Now, Pace: 100 * time.Millisecond, Patience: cell.Patience}
	candidate := options
	candidate.Lease = leases[0]
	round.Candidates = []client.Options{candidate, candidate}
	round.Heavy = &workload.Heavy{Options: options, Pause: 8 * time.Second}
	round.Mortal = &workload.Mortal{Caller: e.mortal, Heir: workload.InProcess(options, clock.Now), Kill: func() func() {
		e.mortal.Signal(os.Kill)
		return func() { e.mortal.Call(history.Request{Verb: history.State}) } // which returns once the process is gone
	}}
	e.history = h
	if e.released != "" {
		// The release has no trees and none of the candidates' calls. The heavy transactions can kill it, and it keeps a dead
		// holder's lock for as long as masters keep changing.
		round.Candidates, round.Heavy, round.Mortal, round.Users = nil, nil, nil, slices.Clone(e.users)
		for i := range round.Users {
			round.Users[i].Trees = false
		}
	}
	round.Run(func() []history.Fault { return nemesis.Disturb(length) })
	e.weigh()
	if len(h.Stuck) > 0 {
		return
	}
	e.WaitStatus("the sessions to end and the replicas to catch up", func(status *client.CellStatus) bool {
		level := 0
		for _, m := range status.Members {
			if m.LagEntries != nil && *m.LagEntries == 0 {
				level++
			}
		}
		return status.Sessions == e.residents && level == len(e.replicas)
	})
	for _, m := range e.replicas {
		m.Pause()
	}
	for _, m := range e.replicas {
		m.Kill()
	}
	h.Replicas = e.digests()
	for _, m := range e.replicas {
		m.Start()
	}
	e.WaitReady()
}

// weigh notes the replicas that have ever had too much in memory. The tree never holds more than a few megabytes.
func (e *era) weigh() {
	const mostKiB = 512 << 10
	for _, m := range e.replicas {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.Process().PID())) // it may be down
		var peakKiB int
		if _, peak, found := strings.Cut(string(status), "VmHWM:"); found && m.Running() {
			_, err := fmt.Sscan(peak, &peakKiB)
			cell.OK(e.t, err)
		}
		if peakKiB > mostKiB {
			e.history.Excesses = append(e.history.Excesses, fmt.Sprintf("%s reached %d MiB", m.Name, peakKiB>>10))
		}
	}
}

// digests replays the folders of the stopped replicas. Even an idle master logs an entry now and then, as when a
// member's cache falls out of use, and it may have been stopped before all had that. So a replica that is behind is
// given the last entries from the longest log.
func (e *era) digests() (replicas []history.Replica) {
	var logs []toppedUp
	for _, m := range e.replicas {
		store, err := raftstore.Open(filepath.Join(m.Dir, "member", "raft"))
		cell.OK(e.t, err)
		defer store.Close()
		last, err := store.LastIndex()
		cell.OK(e.t, err)
		logs = append(logs, toppedUp{Store: store, last: last})
	}
	longest := slices.MaxFunc(logs, func(a, b toppedUp) int { return cmp.Compare(a.last, b.last) })
	for i, log := range logs {
		log.rest = longest.Store
		server := master.New(master.Config{})
		defer server.Close()
		cell.OK(e.t, consensus.Replay(log, server))
		replicas = append(replicas, workload.Digest(e.replicas[i].Name, server.Snapshot()))
	}
	return replicas
}

// toppedUp is a store whose log goes on, after its own last entry, with another's.
type toppedUp struct {
	consensus.Store
	last uint64
	rest raft.LogStore
}

func (s toppedUp) LastIndex() (uint64, error) { return s.rest.LastIndex() }

func (s toppedUp) GetLog(index uint64, log *raft.Log) error {
	if index > s.last {
		return s.rest.GetLog(index, log)
	}
	return s.Store.GetLog(index, log)
}

// files describes every file under a directory, with its numbers.
func (e *era) files(s *client.Session, dir string) (files []string) {
	entries, err := s.Entries(e.t.Context(), dir+"/")
	cell.OK(e.t, err)
	for _, entry := range entries {
		path := dir + "/" + entry.Name
		if entry.IsDir {
			files = append(files, e.files(s, path)...)
			continue
		}
		data, stat, err := s.Read(e.t.Context(), path)
		cell.OK(e.t, err)
		files = append(files, fmt.Sprint(path, " ", string(data), stat))
	}
	return files
}

// backUp returns the files that the backup has.
func (e *era) backUp(path string) []string {
	e.MustRun("backup", path)
	s := e.Connect(client.Options{})
	defer s.Close()
	return e.files(s, "")
}

// checkRestore wants the backup's files, higher numbers, and no lock yet. It then clears the tree.
func (e *era) checkRestore(files []string, floor int64) {
	s, ctx := e.Connect(client.Options{}), e.t.Context()
	defer s.Close()
	if _, err := s.Lock(ctx, "/restored", client.LockOptions{Try: true}); !errors.Is(err, client.ErrUnavailable) {
		e.t.Fatalf("a lock just after the restore gave %v, and nobody may hold one yet", err)
	}
	if restored := e.files(s, ""); !slices.Equal(restored, files) {
		e.t.Fatalf("the restored cell has\n%q\nand the old one had\n%q", restored, files)
	}
	stat, err := s.Write(ctx, "/restored", nil, client.WriteOptions{})
	cell.OK(e.t, err)
	cell.Expect(e.t, int64(stat.Generation) > floor, "generation %d after the restore is not above %d", stat.Generation, floor)
	e.clear(s)
}

// clear deletes everything in the root, but for some paths.
func (e *era) clear(s *client.Session, but ...string) {
	names, err := s.List(e.t.Context(), "/")
	cell.OK(e.t, err)
	for _, name := range names {
		if !slices.Contains(but, "/"+name) {
			cell.OK(e.t, s.Delete(e.t.Context(), "/"+name, client.DeleteOptions{Recursive: true}))
		}
	}
}

func (e *era) awaitThaw() {
	s := e.Connect(client.Options{})
	defer s.Close()
	ctx, cancel := context.WithTimeout(e.t.Context(), wire.MaxLease+cell.Patience)
	defer cancel()
	_, err := s.Lock(ctx, "/restored", client.LockOptions{})
	cell.OK(e.t, err)
}
