package members

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

func TestAMinorityGrantsNothing(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Proxied: true})
	others, master := c.Followers(), c.Master()
	stranded := master.Connect(client.Options{Lease: time.Minute, NoCache: true})
	write(t, stranded, "/file", "old")
	c.Isolate(master)
	if status := master.Status(); status.Quorum || status.Master != "" || len(withRole(status, "voter")) != 3 || entry(status, others[0].Name).Alive {
		t.Errorf("the minority says %v", status)
	}
	majority := others[0].Connect(client.Options{})
	hold := lock(t, majority, "/lock")
	write(t, majority, "/file", "new")

	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	var calls sync.WaitGroup
	for name, call := range map[string]func() error{
		"lock":  func() error { _, err := stranded.Lock(ctx, "/lock", client.LockOptions{Try: true}); return err },
		"write": func() error { _, err := stranded.Write(ctx, "/stray", nil, client.WriteOptions{}); return err },
		"read":  func() error { _, _, err := stranded.Read(ctx, "/file"); return err },
	} {
		calls.Go(func() {
			if call() == nil {
				t.Errorf("the minority served a %s", name)
			}
		})
	}
	calls.Wait()

	c.Heal()
	expect(t, stranded, "/file", "new")
	if holders, err := stranded.Holders(cell.Context(t), "/lock"); err != nil || len(holders) != 1 || holders[0].Token != hold.Token() {
		t.Errorf("the holders are %v (%v)", holders, err)
	}
}

func TestStatusCountsTheFailuresToSpare(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Agents: 1})
	followers, master, agent := c.Followers(), c.Master(), c.Member("a1")
	c.WaitStatus("one failure to spare", func(s *client.CellStatus) bool { return s.SpareFailures == 1 })
	followers[0].Kill()
	c.WaitStatus("none to spare", func(s *client.CellStatus) bool { return s.SpareFailures == 0 && !entry(s, followers[0].Name).Alive })
	followers[1].Kill()
	for _, m := range []*cell.Member{master, agent} {
		if s := m.Status(); s.Quorum || s.Master != "" || len(s.Members) != 4 || entry(s, followers[1].Name).Alive {
			t.Errorf("%s says %v", m.Name, s)
		}
	}
	master.Kill()
	if s := agent.Status(); s.Quorum || s.AnsweredBy != "a1" || len(s.Members) != 4 || entry(s, master.Name).Alive {
		t.Errorf("the lone agent says %v", s)
	}
}

func TestKillingEveryReplicaLosesNothing(t *testing.T) {
	t.Parallel()
	const writers, waiters = 4, 3
	c := cell.Start(t, cell.Options{})
	patient := client.Options{Lease: time.Minute}
	holder := c.Connect(patient)
	hold := lock(t, holder, "/lock")
	granted := make(chan int, waiters)
	for i := range waiters {
		s := c.Connect(patient)
		go func() {
			if hold, err := s.Lock(t.Context(), "/lock", client.LockOptions{}); err == nil {
				granted <- i
				_ = hold.Release(t.Context()) // a failure keeps the next one waiting
			}
		}()
		cell.Eventually(t, "a waiter to queue", func() bool { q, _ := holder.Waiters(t.Context(), "/lock"); return len(q) == i+1 })
	}

	var acknowledged [writers]atomic.Int64
	var writing sync.WaitGroup
	ctx, stopWriting := context.WithCancel(t.Context())
	for w := range writers {
		s := c.Connect(patient)
		writing.Go(func() {
			defer s.Close()
			for {
				path := fmt.Sprintf("/w%d/%d", w, acknowledged[w].Load())
				if _, err := s.Write(ctx, path, []byte(path), client.WriteOptions{}); err != nil {
					return
				}
				acknowledged[w].Add(1)
			}
		})
	}
	cell.Eventually(t, "writes to flow", func() bool { return acknowledged[0].Load() >= 50 })
	for _, m := range c.Members {
		m.Process().Signal(os.Kill)
	}
	stopWriting()
	writing.Wait()
	for _, m := range c.Members {
		m.Kill()
		m.Start()
	}

	reader := c.Connect(client.Options{})
	for w := range writers {
		for i := range acknowledged[w].Load() {
			path := fmt.Sprintf("/w%d/%d", w, i)
			expect(t, reader, path, path)
		}
	}
	if token, err := reader.Check(cell.Context(t), hold.Sequencer(), client.CheckOptions{}); err != nil || token != hold.Token() {
		t.Errorf("the hold checks as %d (%v), want %d", token, err, hold.Token())
	}
	must(t, hold.Release(cell.Context(t)))
	for want := range waiters {
		select {
		case got := <-granted:
			if got != want {
				t.Errorf("waiter %d was served in place %d", got, want)
			}
		case <-time.After(cell.Patience):
			t.Fatalf("waiter %d was never served", want)
		}
	}
}

func TestARollingRestartFailsNoCallAndLosesNoLock(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Agents: 1})
	var calls atomic.Int64
	var load sync.WaitGroup
	var holds []*client.Hold
	ctx, stop := context.WithCancel(t.Context())
	for _, m := range c.Members {
		s := m.Connect(client.Options{Lease: time.Minute})
		holds = append(holds, lock(t, s, "/"+m.Name))
		load.Go(func() {
			for generation := uint64(0); ctx.Err() == nil; calls.Add(1) {
				stat, err := s.Write(t.Context(), "/"+m.Name, nil, client.WriteOptions{IfGeneration: &generation})
				if generation = stat.Generation; err != nil {
					t.Errorf("a write through %s failed: %v", m.Name, err)
					return
				}
			}
		})
	}
	for _, m := range append(c.Running(), c.Master()) {
		before := calls.Load()
		m.Restart()
		c.WaitReady()
		cell.Eventually(t, "calls to go on", func() bool { return calls.Load() > before+20 })
	}
	stop()
	load.Wait()
	for _, hold := range holds {
		if err := hold.Release(cell.Context(t)); err != nil {
			t.Errorf("the lock %s: %v", hold.Path(), err)
		}
	}
}

func TestALaggingReplicaCatchesUp(t *testing.T) {
	t.Parallel()
	for source, snapshotAfter := range map[string]string{"log": "64MiB", "snapshot": "4KiB"} {
		t.Run("from the "+source, func(t *testing.T) {
			t.Parallel()
			const files = 300
			c := cell.Start(t, cell.Options{Flags: []string{"--snapshot-after", snapshotAfter}})
			laggard := c.Followers()[0]
			laggard.Kill()
			s, data := c.Connect(client.Options{}), strings.Repeat("x", 1000)
			for i := range files {
				write(t, s, "/overwritten", data)
				write(t, s, fmt.Sprint("/files/", i), "")
			}
			laggard.Start("--log-level=debug")
			awaitCaughtUp(c, laggard)
			laggard.Stop()
			if installed := strings.Contains(laggard.Log(), "Installed remote snapshot"); installed != (source == "snapshot") {
				t.Errorf("a snapshot was installed: %v", installed)
			}

			// Alone, it must have it all.
			for _, m := range c.Running() {
				m.Kill()
			}
			c.MustRun("recover", "--yes", "--data", laggard.Dir)
			laggard.Start()
			s = laggard.Connect(client.Options{})
			expect(t, s, "/overwritten", data)
			if names, err := s.List(cell.Context(t), "/files"); len(names) != files {
				t.Errorf("it has %d files (%v), want %d", len(names), err, files)
			}
		})
	}
}

func TestACellComesBackInAnyOrder(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Agents: 1})
	id := c.Status().CellId
	for round, order := range [][]int{{3, 2, 1, 0}, {1, 3, 0, 2}, {0, 2, 3, 1}} {
		c.MustRun("put", "/round", fmt.Sprint(round))
		for _, m := range c.Members {
			m.Stop()
		}
		for _, i := range order {
			c.Members[i].Start()
		}
		for _, m := range c.Members {
			expect(t, m.Connect(client.Options{NoCache: true}), "/round", fmt.Sprint(round))
		}
	}
	if status := c.Status(); status.CellId != id || len(withRole(status, "voter")) != 3 {
		t.Errorf("the cell is now %v", status)
	}
}

func TestACellComesBackAtNewAddressesFromOneSeed(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Agents: 1})
	s := c.Member("a1").Connect(client.Options{Lease: time.Minute})
	hold := lock(t, s, "/lock")
	for _, m := range c.Members {
		m.Kill()
	}
	for _, m := range c.Members {
		m.Start(append(m.Move(), "--seeds", c.Members[0].Address)...)
	}
	must(t, hold.Release(cell.Context(t)))
	c.WaitStatus("every new address", func(s *client.CellStatus) bool {
		return !slices.ContainsFunc(c.Members, func(m *cell.Member) bool { return !entry(s, m.Name).Alive || entry(s, m.Name).Address != m.Address })
	})
}

func TestAWipedReplicaFoundsNothingAndRejoinsAsAnother(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	c.MustRun("put", "/file", "kept")
	wiped := c.Members[0]
	oldID := entry(c.Status(), wiped.Name).Id
	for _, m := range c.Members {
		m.Kill()
	}
	must(t, errors.Join(os.RemoveAll(wiped.Dir), os.Mkdir(wiped.Dir, 0o700)))
	refused(t, c.Run("serve", "--data", wiped.Dir), 1, "chubby join")
	c.Members[1].Start()
	c.Members[2].Start()

	token := c.Invite("replica")
	refused(t, c.Run(joinArgs(token, wiped)...), 1, "members remove")
	c.MustRun("members", "remove", wiped.Name)
	c.MustRun(joinArgs(token, wiped)...)
	wiped.Start()
	c.WaitReady()
	if status := c.Status(); len(status.Members) != 3 || entry(status, wiped.Name).Id == oldID {
		t.Errorf("the members are %v", status.Members)
	}
	c.Members[1].Kill()
	expect(t, wiped.Connect(client.Options{}), "/file", "kept")
}
