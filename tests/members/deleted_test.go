package members

import (
	"os"
	"testing"

	"chubby/tests/cell"
)

func TestAnAgentStopsWhenItsFolderGoes(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	for name, harm := range map[string]func(*cell.Member){
		"deleted":  func(m *cell.Member) { must(t, os.RemoveAll(m.Dir)) },
		"moved":    func(m *cell.Member) { must(t, os.Rename(m.Dir, m.Dir+".old")) },
		"replaced": func(m *cell.Member) { m.PutBack(m.SnapshotFolder()) },
	} {
		t.Log("the folder is", name)
		agent := c.AddAgent()
		agent.Pause() // so that it sees only the outcome
		harm(agent)
		agent.Resume()
		refused(t, agent.Process().Wait(), 1, "this agent cannot go on", agent.Dir, name, "chubby members remove "+agent.Name)
	}
}
