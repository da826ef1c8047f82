package members

import (
	"slices"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

func TestAnAgentFollowsTheMaster(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1, Agents: 1})
	agent := c.Member("a1")
	s := agent.Connect(client.Options{Lease: 20 * time.Second})
	hold := lock(t, s, "/lock")
	c.AddReplica() // the agent hears of these two by gossip alone
	c.AddReplica()

	killed := c.Master()
	killed.Kill()
	write(t, s, "/after", "a death")
	killed.Start()
	c.WaitReady()

	paused := c.Master()
	paused.Pause()
	write(t, s, "/after", "a pause")
	paused.Resume()

	agent.Kill()
	agent.Start()
	expect(t, c.Connect(client.Options{Cell: agent.Address}), "/after", "a pause")
	must(t, hold.Release(cell.Context(t)))
}

func TestARelayReplacesAConnectionThatDiedInSilence(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1, Agents: 1, Proxied: true})
	s := c.Member("a1").Connect(client.Options{Lease: time.Minute})
	write(t, s, "/file", "before")
	c.Member("r1").Proxy.Forget()
	write(t, s, "/file", "after")
}

func TestAStandbyReplacesASilentVoter(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 6, Flags: []string{"--replace-voter-after=3s"}})
	status := c.Status()
	standbys := withRole(status, "standby")
	if len(withRole(status, "voter")) != 5 || len(standbys) != 1 {
		t.Fatalf("the members are %v", status.Members)
	}
	followers := c.Followers()
	victim := followers[slices.IndexFunc(followers, func(m *cell.Member) bool { return m.Name != standbys[0] })]
	killedAt := time.Now()
	victim.Kill()
	c.WaitStatus("the standby to vote", func(s *client.CellStatus) bool { return entry(s, standbys[0]).Role == "voter" })
	if waited := time.Since(killedAt); waited < 2*time.Second {
		t.Errorf("the voter was replaced after only %v", waited)
	}
	victim.Start()
	awaitCaughtUp(c, victim)
	if status := c.Status(); !slices.Equal(withRole(status, "standby"), []string{victim.Name}) {
		t.Errorf("the members are %v", status.Members)
	}
	c.MustRun("members", "remove", standbys[0])
	c.WaitStatus("the old voter to get the free vote", func(s *client.CellStatus) bool { return entry(s, victim.Name).Role == "voter" })
}

func awaitRemoved(t *testing.T, c *cell.Cell, m *cell.Member) {
	t.Helper()
	refused(t, m.Process().Wait(), 77, "was removed")
	if status := c.Status(); entry(status, m.Name) != nil {
		t.Errorf("the members are %v", status.Members)
	}
}

func TestACellShrinksToOneReplica(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Agents: 1})
	s := c.Connect(client.Options{Lease: time.Minute})
	hold := lock(t, s, "/lock")

	agent := c.Member("a1")
	guest := lock(t, agent.Connect(client.Options{Lease: 2 * time.Second}), "/guest")
	c.MustRun("members", "remove", "a1")
	awaitRemoved(t, c, agent)
	if lock(t, s, "/guest"); guest.Valid() {
		t.Error("a lock held through the removed agent has two holders")
	}

	master := c.Master()
	c.MustRun("members", "remove", master.Name)
	awaitRemoved(t, c, master)

	follower := c.Followers()[0]
	c.MustRun("members", "remove", follower.Name)
	awaitRemoved(t, c, follower)

	last := c.Master()
	refused(t, c.Run("members", "remove", last.Name), 1, "only voter")
	refused(t, c.Run("members", "remove", "nobody"), 1, "no member")
	last.Restart()
	must(t, hold.Release(cell.Context(t)))
	refused(t, c.Run("serve", "--data", master.Dir), 77, "was removed")
}

func TestAMemberCanBeRemovedThroughItsOwnSocket(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	for _, pick := range []func() *cell.Member{func() *cell.Member { return c.Followers()[0] }, c.Master} {
		m := pick()
		if result := m.Run("members", "remove", m.Name); result.Code != 0 {
			t.Errorf("removing %s: %v", m.Name, result)
		}
		awaitRemoved(t, c, m)
	}
}

func TestARemovalThatWouldLoseTheQuorumIsRefused(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	followers, master := c.Followers(), c.Master()
	followers[0].Kill()
	for _, m := range []*cell.Member{followers[1], master} {
		refused(t, c.Run("members", "remove", m.Name), 1, "quorum")
	}
	if voters := withRole(c.Status(), "voter"); len(voters) != 3 {
		t.Errorf("the voters are %v", voters)
	}
	c.MustRun("members", "remove", followers[0].Name)
	c.MustRun("put", "/still", "serving")
	refused(t, c.Run("serve", "--data", followers[0].Dir), 77, "was removed")
}
