package keys

import (
	"context"
	"testing"

	"google.golang.org/protobuf/proto"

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

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rotating returns the master r1 of a cell that has begun a rotation. r1 to r3 vote, and r4 is a standby. A member's
// ID is its name.
func rotating(t testing.TB) (_ *Server, keyOf map[string][]byte) {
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

// BenchmarkKeyring is what the master does for each member, at each step, in a cell with all the credentials it can have.
func BenchmarkKeyring(b *testing.B) {
	s, keyOf := rotating(b)
	roster := switchedWith(s, wire.MaxCredentials)
	for b.Loop() {
		_, err := s.Keyring(roster, "a1", keyOf["a1"])
		must(b, err)
	}
}

// switchedWith returns the roster as it would be after the switch, with some credentials from before it.
func switchedWith(s *Server, credentials int) *wire.Roster {
	roster, _ := s.config.Cell.Roster()
	roster = proto.CloneOf(roster)
	roster.Keys = &wire.Keys{Authorities: roster.Keys.All(), Stage: 2, Revision: 2}
	for range credentials {
		roster.Credentials = append(roster.Credentials, &wire.Credential{Id: pki.NewID(), Name: "web", PublicKey: roster.Members[0].Keys[0]})
	}
	return roster
}

func TestPinsAreMadeOnceForEachRevision(t *testing.T) {
	s, keyOf := rotating(t)
	pinsFor := func(roster *wire.Roster, member string) []byte {
		keyring, err := s.Keyring(roster, member, keyOf[member])
		must(t, err)
		return keyring.Pins
	}
	roster := switchedWith(s, 2)
	first := pinsFor(roster, "a1")
	if second := pinsFor(roster, "r2"); &first[0] != &second[0] {
		t.Error("each member's pins are made anew")
	}
	roster.Credentials, roster.Keys.Revision = nil, 3
	if later := pinsFor(roster, "r2"); len(later) != len(first)-2*len(pki.Pin{}) {
		t.Errorf("the pins had %d bytes, and without two credentials have %d", len(first), len(later))
	}
}
