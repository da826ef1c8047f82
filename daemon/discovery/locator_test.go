package discovery

import (
	"testing"

	"chubby/internal/wire"
)

func TestAnAgentBelievesTheHighestTermThatHasAMaster(t *testing.T) {
	reports := map[string]*wire.Redirect{
		"deposed":   {Member: "1", Address: "one", Term: 4},
		"master":    {Member: "2", Address: "two", Term: 5},
		"follower":  {Member: "2", Address: "two, by another name", Term: 5},
		"candidate": {Term: 6},
	}
	for _, current := range []string{"two", "two, by another name"} {
		if got := likeliestMaster(reports, &wire.Redirect{Address: current}); got.Address != current {
			t.Errorf("went from %q to %v", current, got)
		}
	}
	if got := likeliestMaster(reports, reports["deposed"]); got.Member != "2" {
		t.Errorf("chose %v", got)
	}
}
