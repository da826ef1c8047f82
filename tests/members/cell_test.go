package members

import (
	"testing"

	"chubby/tests/cell"
)

func TestThreeReplicasFormACellAndOutliveTheirMaster(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Agents: 1})
	c.MustRun("put", "/a", "1")
	c.Master().Kill()
	for _, m := range c.Running() {
		if got := m.MustRun("cat", "/a"); got != "1" {
			t.Errorf("%s read %q", m.Name, got)
		}
	}
}
