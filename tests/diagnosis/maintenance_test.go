package diagnosis

import (
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

func TestTransferKeepsLocksAndRefusesAnUnfitMember(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Agents: 1})
	s := c.Member("a1").Connect(client.Options{})
	hold := cell.Lock(t, s, "/l", client.LockOptions{})
	for _, name := range []string{"r2", "r3", "r3", "r1"} {
		c.MustRun("status", "--wait", "--healthy")
		c.MustRun("members", "transfer", name)
		cell.Expect(t, c.Master().Name == name, "the master is %s, not %s", c.Master().Name, name)
		cell.Write(t, s, "/f", name)
		cell.Stands(t, s, hold)
	}
	awaitLine(t, c.Members[1:2], "the cell has a master", "reason=hand_over", "previous.member=r1")
	acts := history(t, c.Tool, "--action", "master-transferred")
	cell.Expect(t, len(acts) == 4 && acts[0].Principal == "admin" && acts[0].Detail == "to r2", "the history is %+v", acts)

	term := c.Status().Term
	c.Member("r2").Kill()
	refused(t, c.Tool, 1, "not answering", "members", "transfer", "r2")
	refused(t, c.Tool, 1, "no vote", "members", "transfer", "a1")
	refused(t, c.Tool, 1, "no member", "members", "transfer", "r9")
	refused(t, c.Member("a1").Tool, 77, "not an administrator", "members", "transfer", "r3")
	cell.Expect(t, c.Status().Term == term, "a refusal has caused an election")

	c.WaitStatus("r2 to show as down", func(s *client.CellStatus) bool { return s.SpareFailures == 0 })
	result := runJSON[map[string]string](t, c.Member("r1").Tool, "members", "transfer")
	cell.Expect(t, result["master"] == "r3" && result["previous"] == "r1" && c.Master().Name == "r3", "got %v", result)
	cell.Stands(t, s, hold)
}

func TestHealthyGatesARollingRestart(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Agents: 1})
	c.Member("a1").Stop()
	for _, m := range c.Members[:3] {
		c.MustRun("status", "--wait", "--healthy")
		m.Stop()
		c.MustRun("status", "--wait")
		c.MustRun("put", "/f", m.Name)
		refused(t, c.Tool, 1, m.Name+" is down", "status", "--healthy")
		m.Start()
	}
	type status struct{ Healthy bool }
	cell.Expect(t, runJSON[status](t, c.Tool, "status", "--wait", "--healthy").Healthy, "the JSON says that it is not healthy")
	c.Members[0].Kill()
	c.Members[1].Kill()
	refused(t, c.Members[2].Tool, 69, "", "status", "--healthy")
}

func TestEachElectionIsLoggedWithItsReason(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	awaitLine(t, c.Members, "the cell has a master", "reason=start")
	c.MustRun("status", "--wait", "--healthy")
	old := c.Master()
	old.Pause()
	awaitLine(t, c.Members, "reason=master_silent", "previous.member="+old.Name)
	old.Resume()
	c.MustRun("status", "--wait", "--healthy")
	old = c.Master()
	old.Kill()
	awaitLine(t, c.Members, "reason=master_died", "previous.member="+old.Name)
}
