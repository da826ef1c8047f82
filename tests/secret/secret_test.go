// Package secret tests cells whose hosts all run the same command, with a shared secret.
package secret

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

var long = client.Options{Lease: wire.MaxLease}

func TestMain(m *testing.M) { cell.Main(m) }

func founded(t *testing.T, options cell.Options) *cell.Cell {
	c := cell.Plan(t, options)
	for _, m := range slices.Backward(c.Members) {
		m.Launch()
	}
	c.AwaitFounding()
	return c
}

func idOf(status *client.CellStatus, name string) string {
	for _, m := range status.Members {
		if m.Name == name {
			return m.Id
		}
	}
	return ""
}

func awaitWaiting(t *testing.T, m *cell.Member, reason string) {
	t.Helper()
	m.AwaitLog(reason)
	result := m.Run("status")
	cell.Expect(t, result.Code == 69 && strings.Contains(result.Stderr, "is in no cell yet, and waits for"), "status on %s: %+v", m.Name, result)
}

func TestHostsWaitForEachOtherAndThenFoundOneCell(t *testing.T) {
	t.Parallel()
	began := time.Now()
	c := cell.Plan(t, cell.Options{Replicas: 3, Agents: 1})
	last := c.Member("r2")
	for _, name := range []string{"a1", "r3", "r1"} {
		c.Member(name).Launch()
		awaitWaiting(t, c.Member(name), last.Address+" (nothing listens there)")
	}
	c.Member("r3").Stop()
	c.Member("r3").Launch()
	early := c.Member("a1").Spawn("put", "--timeout", "60s", "/early", "waited")
	last.Launch()
	c.AwaitFounding()
	cell.Expect(t, early.Wait().Code == 0, "a program that started before the cell: %s", early.Stderr())

	s := c.Member("a1").Connect(long)
	hold := cell.Lock(t, s, "/l", client.LockOptions{})
	cell.Expect(t, hold.Token() >= uint64(began.UnixMicro()), "the token %d is below the clock", hold.Token())
	before := c.Status()
	for _, m := range c.Members {
		m.Stop()
	}
	for _, m := range c.Members {
		m.Start()
	}
	cell.Stands(t, s, hold)
	for _, m := range c.Members {
		cell.Expect(t, idOf(c.Status(), m.Name) == idOf(before, m.Name), "the same command has made %s a new member", m.Name)
	}
}

func TestWipedHostsReplaceThemselvesUnderAHeldLock(t *testing.T) {
	t.Parallel()
	c := founded(t, cell.Options{Replicas: 3, Agents: 1})
	s := c.Connect(long)
	hold := cell.Lock(t, s, "/l", client.LockOptions{})
	cell.Write(t, s, "/f", "kept")
	for _, m := range c.Members {
		old := idOf(c.Status(), m.Name)
		m.Wipe()
		m.Start()
		c.WaitReady()
		status := c.Status()
		cell.Expect(t, len(status.Members) == 4 && idOf(status, m.Name) != old, "after the wipe of %s: %v", m.Name, status.Members)
	}
	cell.Stands(t, s, hold)
	cell.Reads(t, s, "/f", "kept")
	keys := c.MustRun("keys", "status")
	cell.Expect(t, strings.Contains(keys, "the former r1 (not"), "keys status says\n%s", keys)
	c.Members[0].Restart()
	c.WaitReady()
	for _, m := range c.Members {
		cell.Expect(t, !strings.Contains(m.Log(), "refused this member's certificate"), "%s has logged\n%s", m.Name, m.Log())
	}
}

func TestACellIsHealthyOnlyWithTheExpectedReplicas(t *testing.T) {
	t.Parallel()
	c := founded(t, cell.Options{Replicas: 3})
	c.MustRun("status", "--wait", "--healthy")
	gone := c.Followers()[0]
	c.MustRun("members", "remove", gone.Name)
	r := c.Run("status", "--healthy")
	cell.Expect(t, r.Code == 1 && strings.Contains(r.Stderr, "2 of the 3 replicas"), "got %+v", r)
	gone.Process().Wait()
	text := c.MustRun("inspect", "--data", gone.Dir)
	cell.Expect(t, strings.Contains(text, "this member was removed"), "inspect says\n%s", text)
}

func TestNobodyIsReplacedWhileItAnswers(t *testing.T) {
	t.Parallel()
	c := founded(t, cell.Options{Replicas: 3, Agents: 1})
	for _, old := range []*cell.Member{c.Master(), c.Followers()[0], c.Member("a1")} {
		id, twin := idOf(c.Status(), old.Name), c.NewMember(old.Name)
		c.Members, twin.Agent = c.Members[:len(c.Members)-1], old.Agent
		twin.Launch()
		awaitWaiting(t, twin, "still answers at "+old.Address)
		twin.Stop()
		cell.Expect(t, idOf(c.Status(), old.Name) == id, "%s was replaced", old.Name)
	}
}

func TestAReplicaThatOnlyTheMasterCannotReachIsNotReplaced(t *testing.T) {
	t.Parallel()
	c := founded(t, cell.Options{Replicas: 3, Proxied: true})
	old := c.Followers()[0]
	id := idOf(c.Status(), old.Name)
	c.CutBetween(c.Master(), old)
	c.WaitStatus("the master to miss it", func(s *client.CellStatus) bool { return s.Quorum && s.SpareFailures == 0 })
	twin := c.NewMember(old.Name)
	c.Members = c.Members[:len(c.Members)-1]
	twin.Launch()
	twin.AwaitLog("still answers at " + old.Address)
	twin.Stop()
	c.Heal()
	c.WaitReady()
	cell.Expect(t, idOf(c.Status(), old.Name) == id, "%s was replaced", old.Name)
}

func TestWipedMajorityFoundsNothingWhileOneHostHasData(t *testing.T) {
	t.Parallel()
	c := founded(t, cell.Options{Replicas: 3, Proxied: true})
	cell.Write(t, c.Connect(long), "/f", "kept")
	survivor, wiped := c.Members[2], c.Members[:2]
	cell.OK(t, func() error { _, err := c.Connect(long).Verify(cell.Context(t)); return err }()) // the survivor has the write
	c.Isolate(survivor)
	for _, m := range wiped {
		m.Wipe()
	}
	for _, m := range wiped {
		m.Launch()
	}
	awaitWaiting(t, wiped[0], survivor.Address+" (it does not answer)")
	c.Heal()
	awaitWaiting(t, wiped[0], "the cell has no master")
	survivor.Stop()
	awaitWaiting(t, wiped[0], survivor.Address+" (nothing listens there)")

	c.MustRun("recover", "--yes", "--data", survivor.Dir, "--listen", survivor.Listen, "--advertise", survivor.Address)
	survivor.Start()
	c.AwaitFounding()
	cell.Reads(t, wiped[0].Connect(long), "/f", "kept")
}

func TestRescuedStateKeepsACellFromBeingFounded(t *testing.T) {
	t.Parallel()
	m := founded(t, cell.Options{Replicas: 1}).Members[0]
	cell.Write(t, m.Connect(long), "/f", "kept")
	cell.OK(t, os.RemoveAll(filepath.Join(m.Dir, "member")))
	m.Process().Wait()
	m.Launch()
	awaitWaiting(t, m, "it has the data of a former cell")
	cell.OK(t, os.RemoveAll(filepath.Join(m.Dir, "rescue")))
	m.AwaitLog("founded a new cell")
}

func TestOnlyTheRightSecretAdmits(t *testing.T) {
	t.Parallel()
	c := founded(t, cell.Options{Replicas: 1})
	other := filepath.Join(c.TempDir(), "other")
	cell.OK(t, os.WriteFile(other, []byte(c.MustRun("secret")), 0o600))

	m := c.NewMember("r2")
	result := m.Launch("--secret-file", c.AgentsSecret()).Wait()
	cell.Expect(t, result.Code == 64 && strings.Contains(result.Stderr, "cannot enrol a replica"), "with the agents' secret: %+v", result)
	m.Launch("--secret-file", other)
	awaitWaiting(t, m, "the cell has another secret")
	cell.Expect(t, len(c.Members[0].Status().Members) == 1, "a stranger was admitted")
	right, err := os.ReadFile(c.Secret)
	cell.OK(t, err)
	cell.OK(t, os.WriteFile(other, right, 0o600))
	c.WaitReady()

	m.Kill()
	m.Start()
	impostor := c.NewMember("r2")
	impostor.Agent = true
	impostor.Launch()
	awaitWaiting(t, impostor, "the cell has a member named")
}

func TestHostsWithDifferentSecretsFoundNothing(t *testing.T) {
	t.Parallel()
	c := cell.Plan(t, cell.Options{Replicas: 2})
	c.Members[0].Launch()
	c.ShareSecret()
	c.Members[1].Launch()
	for _, m := range c.Members {
		awaitWaiting(t, m, "it has another secret")
	}
}

func TestAbsentAgentIsForgottenAndJoinsAgainButARemovedOneDoesNot(t *testing.T) {
	t.Parallel()
	c := founded(t, cell.Options{Replicas: 1, Agents: 2, Flags: []string{"--forget-agent-after=1s"}})
	absent, removed := c.Member("a1"), c.Member("a2")
	absent.Kill()
	c.WaitStatus("the agent to be forgotten", func(s *client.CellStatus) bool { return idOf(s, absent.Name) == "" })
	absent.Launch()
	c.WaitReady()
	cell.Write(t, absent.Connect(long), "/f", "back")

	c.MustRun("members", "remove", removed.Name)
	for _, result := range []cell.Result{removed.Process().Wait(), removed.Launch().Wait()} {
		cell.Expect(t, result.Code == 77 && strings.Contains(result.Stderr, "was removed"), "a removed agent: %+v", result)
	}
}

func TestCellMadeByInvitationsGainsASecret(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	c.ShareSecret()
	m := c.Followers()[0]
	m.Wipe()
	m.Launch()
	awaitWaiting(t, m, "the cell has no secret yet")
	for _, other := range c.Running() {
		if other != m {
			other.Restart()
		}
	}
	m.AwaitLog("serving")
	c.WaitReady()
}

func TestInvitationAdmitsAsManyAsItsUses(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	for _, role := range []string{"replica", "agent"} {
		token := c.MustRun("invite", role, "--uses", "2")
		for i, want := range []int{0, 0, 77} {
			if i == 1 {
				list := c.MustRun("invite", "list", "--json")
				cell.Expect(t, strings.Contains(strings.ReplaceAll(list, " ", ""), `"uses":1`), "after one use: %s", list)
			}
			result := c.Run(append([]string{"join", token}, c.NewMember(role+string(rune('1'+i))).Flags()...)...)
			cell.Expect(t, result.Code == want, "%s %d: %+v", role, i+1, result)
		}
	}
}

func TestForgottenAgentJoinsAgainWhateverHasChangedMeanwhile(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(c *cell.Cell){
		"the keys": func(c *cell.Cell) {
			c.MustRun("credentials", "revoke", "admin") // so that nothing depends on the first authority
			c.Secret += ".next"
			c.Members[0].MustRun("keys", "rotate", "--secret-file", c.Secret)
			c.DeriveAgentsSecret()
		},
		"the replicas' addresses": func(c *cell.Cell) {
			c.Members[0].Stop()
			c.Members[0].Start(c.Members[0].Move()...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := founded(t, cell.Options{Replicas: 1, Agents: 1, Flags: []string{"--forget-agent-after=1s"}})
			agent := c.Member("a1")
			agent.Kill()
			c.WaitStatus("the agent to be forgotten", func(s *client.CellStatus) bool { return idOf(s, agent.Name) == "" })
			change(c)
			agent.Launch("--seeds", c.Members[0].Address)
			agent.AwaitLog("joined the cell")
			cell.Write(t, agent.Connect(long), "/f", "back")
		})
	}
}

// The snapshot is of a host that was asking to join. It has no data, but it has the claim from which its ID was made.
func TestFolderFromBeforeItsJoinDoesNotBecomeTheSameMember(t *testing.T) {
	t.Parallel()
	c := founded(t, cell.Options{Replicas: 3, Agents: 1})
	for _, m := range []*cell.Member{c.Followers()[0], c.Member("a1")} {
		twin := c.NewMember(m.Name)
		c.Members, twin.Agent = c.Members[:len(c.Members)-1], m.Agent
		twin.Launch()
		awaitWaiting(t, twin, "still answers")
		early := twin.SnapshotFolder()
		twin.Stop()
		m.Kill()
		m.PutBack(early)
		m.Start()
		c.WaitReady()
		id := idOf(c.Status(), m.Name)

		twin.PutBack(early)
		twin.Launch()
		cell.Eventually(t, "an answer", func() bool {
			return strings.Contains(twin.Log(), "still answers") || strings.Contains(twin.Log(), "joined the cell")
		})
		cell.Expect(t, !strings.Contains(twin.Log(), "joined the cell"), "the twin was admitted as %s, which is running:\n%s", m.Name, twin.Log())
		twin.Stop()

		m.Kill()
		m.PutBack(early)
		m.Start()
		cell.Expect(t, idOf(c.Status(), m.Name) != id, "%s has forgotten all that it knew, and goes on under its old ID", m.Name)
		c.WaitReady()
	}
}
