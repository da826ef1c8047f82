package state

import (
	"testing"

	"chubby/internal/wire"
)

// byMaster returns the result of one of the master's commands.
func byMaster(t *testing.T, m *Machine, c *wire.Command) *wire.Result {
	t.Helper()
	result := apply(m, c).Replies[0].Result
	audit(t, m)
	return result
}

func rotation(step wire.RotateKeys_Step, stage uint64) *wire.Command {
	return &wire.Command{Op: &wire.Command_RotateKeys{RotateKeys: &wire.RotateKeys{Step: step, Stage: stage, Current: []byte("old"), Next: []byte("new")}}}
}

func keysSaid(member, key string, stage uint64, next string) *wire.Command {
	return &wire.Command{Op: &wire.Command_RecordKeys{RecordKeys: &wire.MemberKeys{Member: member, Key: []byte(key), Stage: stage, NextKey: []byte(next)}}}
}

func TestOnlyAMembersOwnKeyCanAskForItsNext(t *testing.T) {
	m := Found(founder)
	wantCode(t, byMaster(t, m, rotation(wire.RotateKeys_BEGIN, 0)), wire.Code_INVALID_ARGUMENT) // its key is not on record
	wantCode(t, byMaster(t, m, keysSaid("m1", "first", 0, "")), wire.Code_OK)
	wantCode(t, byMaster(t, m, rotation(wire.RotateKeys_BEGIN, 0)), wire.Code_OK)
	wantCode(t, byMaster(t, m, keysSaid("m1", "another's", 0, "second")), wire.Code_PERMISSION_DENIED)
	for _, next := range []string{"lost 1", "lost 2", "lost 3", "lost 4", "second", "late"} {
		wantCode(t, byMaster(t, m, keysSaid("m1", "first", 0, next)), wire.Code_OK)
	}
	wantCode(t, byMaster(t, m, keysSaid("m1", "second", 1, "")), wire.Code_OK)
	wantCode(t, byMaster(t, m, keysSaid("m1", "first", 0, "third")), wire.Code_PERMISSION_DENIED)
}

func TestRemovalDuringARotationMakesItBeginAgain(t *testing.T) {
	m := New()
	m.setRoster(&wire.Roster{Members: []*wire.Member{{Id: "m1", Name: "one", Keys: [][]byte{{1}}}, {Id: "m2", Name: "two", Keys: [][]byte{{2}}}}})
	wantCode(t, byMaster(t, m, rotation(wire.RotateKeys_BEGIN, 0)), wire.Code_OK)
	wantCode(t, byMaster(t, m, &wire.Command{Op: &wire.Command_RemoveMember{RemoveMember: &wire.Revoke{Name: "two"}}}), wire.Code_OK)
	wantCode(t, byMaster(t, m, rotation(wire.RotateKeys_SWITCH, 1)), wire.Code_CONFLICT)
	wantCode(t, byMaster(t, m, rotation(wire.RotateKeys_BEGIN, 0)), wire.Code_CONFLICT) // a late copy of the first
	wantCode(t, byMaster(t, m, rotation(wire.RotateKeys_BEGIN, 1)), wire.Code_OK)
	wantCode(t, byMaster(t, m, rotation(wire.RotateKeys_SWITCH, 2)), wire.Code_OK)
	if keys := m.Roster().Keys; keys.Current().Generation != 2 || len(keys.Exposed) > 0 {
		t.Errorf("the keys are %v", keys)
	}
}

func TestRetiredAuthoritiesMakeRoomOnlyWhenUnused(t *testing.T) {
	m := Found(&wire.Member{Id: "m1", Name: "one", Keys: [][]byte{[]byte("key")}})
	wantCode(t, byMaster(t, m, &wire.Command{Op: &wire.Command_AddCredential{AddCredential: &wire.Credential{Id: "c", Name: "app"}}}), wire.Code_OK)
	rotate := func(want wire.Code) {
		t.Helper()
		stage := m.roster.Keys.GetStage()
		if wantCode(t, byMaster(t, m, rotation(wire.RotateKeys_BEGIN, stage)), want); want == wire.Code_OK {
			wantCode(t, byMaster(t, m, rotation(wire.RotateKeys_SWITCH, stage+1)), wire.Code_OK)
			wantCode(t, byMaster(t, m, keysSaid("m1", "key", stage+2, "")), wire.Code_OK)
		}
	}
	for range wire.MaxAuthorities - 1 {
		rotate(wire.Code_OK)
	}
	rotate(wire.Code_LIMIT_EXCEEDED)
	wantCode(t, byMaster(t, m, &wire.Command{Op: &wire.Command_RevokeCredential{RevokeCredential: &wire.Revoke{Name: "app"}}}), wire.Code_OK)
	rotate(wire.Code_OK)
	if keys := m.roster.Keys; len(keys.Authorities) != wire.MaxAuthorities || keys.Authorities[0].Generation != 1 || keys.Unused != wire.MaxAuthorities-1 {
		t.Errorf("the keys are %v", keys)
	}
}

func TestAgentThatIsForgottenDuringARotationMakesItBeginAgain(t *testing.T) {
	m := New()
	m.setRoster(&wire.Roster{Members: []*wire.Member{{Id: "m1", Name: "one", Keys: [][]byte{{1}}}, {Id: "m2", Name: "two", Keys: [][]byte{{2}}, Agent: true, BySecret: true}}})
	wantCode(t, byMaster(t, m, rotation(wire.RotateKeys_BEGIN, 0)), wire.Code_OK)
	wantCode(t, byMaster(t, m, &wire.Command{Op: &wire.Command_Absences{Absences: &wire.Absences{Forget: []string{"m2"}}}}), wire.Code_OK)
	if exposed := m.roster.Keys.Exposed; len(exposed) != 1 || exposed[0] != "two" {
		t.Errorf("those that may have the keys are %q", exposed)
	}
	wantCode(t, byMaster(t, m, rotation(wire.RotateKeys_SWITCH, 1)), wire.Code_CONFLICT) // its folder may have the next gossip key
}
