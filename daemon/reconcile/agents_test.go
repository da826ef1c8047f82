package reconcile

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"chubby/internal/wire"
	"chubby/membership"
)

func TestOnlyAgentsThatThisMasterHasMissedAreForgotten(t *testing.T) {
	now := time.Unix(1e9, 0)
	long, lately := now.Add(-100*time.Hour).UnixMilli(), now.Add(-time.Hour).UnixMilli()
	roster := &wire.Roster{Members: []*wire.Member{
		{Id: "replica", BySecret: true},
		{Id: "invited", Agent: true},
		{Id: "gone", Agent: true, BySecret: true},
		{Id: "lately", Agent: true, BySecret: true, AbsentSinceUnixMs: lately},
		{Id: "long", Agent: true, BySecret: true, AbsentSinceUnixMs: long},
		{Id: "back", Agent: true, BySecret: true, AbsentSinceUnixMs: long},
	}}
	w, gossiped := agentWatch{forgetAfter: 72 * time.Hour}, []membership.Member{{ID: "back", Alive: true}, {ID: "long"}}
	if got := w.look(roster, gossiped, now); !proto.Equal(got, &wire.Absences{Back: []string{"back"}}) {
		t.Errorf("a new master reports %v", got)
	}
	want := &wire.Absences{Gone: []string{"gone"}, Back: []string{"back"}, Forget: []string{"long"}}
	if got := w.look(roster, gossiped, now.Add(longestWatch)); !proto.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
