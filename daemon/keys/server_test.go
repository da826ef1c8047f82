package keys

import (
	"context"
	"testing"

	"chubby/daemon/consensus"
	"chubby/daemon/datadir"
	"chubby/daemon/master"
	"chubby/internal/pki"
	"chubby/internal/state"
	"chubby/internal/wire"
)

// machineCell is a master without replicas.
type machineCell struct{ *state.Machine }

func (c machineCell) Roster() (*wire.Roster, <-chan struct{}) { return c.Machine.Roster(), nil }

func (c machineCell) Propose(_ context.Context, command *wire.Command, _ master.Condition) (*wire.Result, error) {
	result := c.Apply(c.Index()+1, 0, &wire.Batch{Commands: []*wire.Command{command}}).Replies[0].Result
	if result.Error != nil {
		return result, result.Error
	}
	return result, nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rotating returns the master r1 of a cell that has begun a rotation. r1 to r3 vote, and r4 is a standby. A member's
// ID is its name.
func rotating(t *testing.T) (_ *Server, keyOf map[string][]byte) {
	authority, err := pki.NewAuthority()
	must(t, err)
	own, err := authority.Issue(pki.Identity{ID: "r1", Name: "r1", Role: pki.RoleReplica}, nil)
	must(t, err)
	keyOf = map[string][]byte{"r1": own.Key().Public()}
	cell := machineCell{state.Found(&wire.Member{Id: "r1", Name: "r1", Keys: [][]byte{keyOf["r1"]}})}
	propose := func(c *wire.Command) {
		_, err := cell.Propose(t.Context(), c, nil)
		must(t, err)
	}
	for _, name := range []string{"r2", "r3", "r4", "a1"} {
		hash, agent := make([]byte, 32), name[0] == 'a'
		keyOf[name] = pki.NewKey().Public()
		propose(&wire.Command{Op: &wire.Command_AddInvitation{AddInvitation: &wire.Invitation{Id: name, SecretHash: hash, TtlMs: 1, Agent: agent}}})
		propose(&wire.Command{Op: &wire.Command_Enrol{Enrol: &wire.Enrol{
			Invitation: name, SecretHash: hash, Member: &wire.Member{Id: name, Name: name, Agent: agent, Keys: [][]byte{keyOf[name]}},
		}}})
	}
	s := NewServer(ServerConfig{
		Keeper: NewKeeper("", datadir.Identity{Credentials: own, Authority: authority}), Cell: cell,
		Servers: func() []consensus.Server {
			return []consensus.Server{{ID: "r1", Voter: true}, {ID: "r2", Voter: true}, {ID: "r3", Voter: true}, {ID: "r4"}}
		},
	})
	begin := &wire.RotateKeys{Step: wire.RotateKeys_BEGIN}
	must(t, s.Prepare(begin))
	propose(&wire.Command{Op: &wire.Command_RotateKeys{RotateKeys: begin}})
	return s, keyOf
}

func TestSwitchWaitsForAMajorityOfTheVoters(t *testing.T) {
	s, keyOf := rotating(t)
	for _, name := range []string{"r1", "a1", "r4", "r2"} {
		_, err := s.answer(t.Context(), pki.Identity{ID: name}, keyOf[name], request{Stage: 1, Revision: 1})
		must(t, err)
		if err := s.Prepare(&wire.RotateKeys{Step: wire.RotateKeys_SWITCH, Stage: 1}); (err == nil) != (name == "r2") {
			t.Errorf("once %s has stored the keys, the switch gives %v", name, err)
		}
	}
}

func TestOnlyAReplicasRecordedKeyIsGivenAnAuthority(t *testing.T) {
	s, keyOf := rotating(t)
	for _, c := range []struct {
		name, member string
		key          []byte
		want         bool
	}{
		{"a replica", "r2", keyOf["r2"], true},
		{"an agent", "a1", keyOf["a1"], false},
		{"a replica's name with another key", "r2", pki.NewKey().Public(), false},
		{"no member", "r9", keyOf["r2"], false},
	} {
		// A next key that is on record spares the machine's own check of the asker.
		for _, r := range []request{{NextKey: pki.NewKey().Public()}, {NextKey: keyOf[c.member]}, {Borrow: true}} {
			answer, err := s.answer(t.Context(), pki.Identity{ID: c.member}, c.key, r)
			if got := answer.Signers != nil || answer.Keyring != nil && answer.Keyring.Grants[1].Signer != nil; got != c.want {
				t.Errorf("%s, asking %+v, is given an authority: %v (%v)", c.name, r, got, err)
			}
		}
	}
}
