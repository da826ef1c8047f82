package reconcile

import (
	"slices"
	"strings"
	"testing"
	"time"

	"chubby/daemon/consensus"
	"chubby/internal/wire"
)

// viewOf reads members as ID:TRAITS. The traits are v (voter), s (standby), a (agent), q (quiet for a
// minute), d (dead for an hour), e (answers, with an empty log), l (leaving), r (recovering) and x (not in the roster).
func viewOf(members string, leadingFor time.Duration) cellView {
	now := time.Now()
	v := cellView{
		roster: &wire.Roster{}, leaving: map[string]time.Time{}, now: now, since: now.Add(-leadingFor),
		answerTimeout: time.Second, replaceAfter: 10 * time.Minute,
	}
	for member := range strings.FieldsSeq(members) {
		id, traits, _ := strings.Cut(member, ":")
		has := func(trait string) bool { return strings.Contains(traits, trait) }
		server := consensus.Server{ID: id, Voter: has("v"), Recovering: has("r"), MatchIndex: 1, LastContact: now}
		switch {
		case has("q"):
			server.LastContact = now.Add(-time.Minute)
		case has("d"):
			server.LastContact, server.MatchIndex = time.Time{}, 0
		case has("e"):
			server.MatchIndex = 0
		case has("l"):
			v.leaving[id] = now
		}
		if has("v") || has("s") {
			v.servers = append(v.servers, server)
		}
		if !has("x") {
			v.roster.Members = append(v.roster.Members, &wire.Member{Id: id, Agent: has("a")})
		}
	}
	return v
}

func TestThePlan(t *testing.T) {
	for _, test := range []struct {
		members    string
		leadingFor time.Duration
		want       []change
	}{
		{"1:v 2:v 3:vd 4:a", time.Hour, nil},
		{"1:v 2:", 0, []change{{addStandby, "2"}}},
		{"1:v 2:s", 0, []change{{promote, "2"}}},
		{"1:v 2:sd 3:se 4:sq 5:sl", 0, nil},
		{"1:v 2:sx 3:s", 0, []change{{remove, "2"}, {promote, "3"}}},
		{"1:v 2:v 3:v 4:v 5:v 6:s", time.Hour, nil},
		{"1:v 2:v 3:v 4:v 5:vq 6:s", time.Hour, nil},
		{"1:v 2:v 3:v 4:v 5:vd 6:s", time.Hour, []change{{demote, "5"}}},
		{"1:v 2:v 3:v 4:v 5:vd 6:s", time.Minute, nil}, // a new master cannot know for how long
		{"1:v 2:v 3:v 4:v 5:vd 6:sq", time.Hour, nil},
		{"1:v 2:v 3:v 4:v 5:vd 6:sr", time.Hour, nil},
		{"1:v 2:v 3:v 4:vd 5:sd 6:s", time.Hour, []change{{promote, "6"}}},
	} {
		if got := viewOf(test.members, test.leadingFor).plan(); !slices.Equal(got, test.want) {
			t.Errorf("%s after %v: got %v, want %v", test.members, test.leadingFor, got, test.want)
		}
	}
}
