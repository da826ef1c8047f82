package keys

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"chubby/daemon/datadir"
	"chubby/internal/pki"
)

// Whatever is asked in the course of a rotation, only a member with its recorded key is answered, only a replica is given
// an authority's key, and nobody changes what the roster has of another.
func FuzzRequestForKeys(f *testing.F) {
	askers := []struct{ member, keyOf string }{{"r2", "r2"}, {"a1", "a1"}, {"r2", "a1"}, {"r9", "r2"}}
	for _, r := range []request{{NextKey: pki.NewKey().Public()}, {NextKey: []byte("no key")}, {Stage: 1, Revision: 1}, {Stage: 1 << 63}, {Borrow: true}} {
		text, err := json.Marshal(r)
		must(f, err)
		for i := range askers {
			f.Add(uint8(i), text)
		}
	}
	f.Fuzz(func(t *testing.T, who uint8, text []byte) {
		var r request
		if json.Unmarshal(text, &r) != nil {
			return
		}
		s, keyOf := rotating(t)
		asker := askers[int(who)%len(askers)]
		genuine := asker.member == asker.keyOf
		before, _ := s.config.Cell.Roster()
		before = proto.CloneOf(before)

		answer, err := s.answer(t.Context(), pki.Identity{ID: asker.member}, keyOf[asker.keyOf], r)

		hasSigner := answer.Signers != nil || answer.Keyring != nil && slices.ContainsFunc(answer.Keyring.Grants, func(g pki.Grant) bool { return g.Signer != nil })
		if err == nil && !genuine || hasSigner && asker != askers[0] {
			t.Fatalf("%+v is answered with %+v", asker, answer)
		}
		after, _ := s.config.Cell.Roster()
		for _, old := range before.Members {
			if now := after.Member(old.Id); !proto.Equal(now, old) && (old.Id != asker.member || !genuine) || now.Stage > after.Keys.Stage {
				t.Fatalf("%+v has turned %v into %v", asker, old, now)
			}
		}
	})
}

// A member takes a keyring only if that leaves it itself, with its own key and one for gossip. The input is laid over a genuine
// reply, since no fuzzer would hit on a signature.
func FuzzKeyringInAReply(f *testing.F) {
	s, keyOf := rotating(f)
	own := s.config.Keeper.Identity()
	roster, _ := s.config.Cell.Roster()
	keyring, err := s.Keyring(roster, "r1", keyOf["r1"])
	must(f, err)
	genuine, err := json.Marshal(reply{Keyring: keyring})
	must(f, err)
	take := func(t testing.TB, changes []byte) (id datadir.Identity, taken bool) {
		var answer reply
		must(t, json.Unmarshal(genuine, &answer))
		if json.Unmarshal(changes, &answer) != nil || answer.Keyring == nil {
			return id, false
		}
		id, err := own.WithKeyring(answer.Keyring, own.Credentials.Key())
		return id, err == nil
	}
	if _, taken := take(f, genuine); !taken {
		f.Fatal("the genuine keyring is refused")
	}
	f.Add(genuine)
	for _, fields := range []string{
		`"current":-1`, `"current":1,"unused":1`, `"current":2`, `"unused":-1`, `"unused":3`, `"pins":"AAAA"`, `"gossip_keys":[]`, `"gossip_keys":[""]`,
		`"grants":[]`, `"grants":[{"signer":null},{}],"current":1`, `"grants":[{},{"certificate":"MAA="}]`,
	} {
		f.Add([]byte(`{"keyring":{` + fields + `}}`))
	}
	f.Fuzz(func(t *testing.T, changes []byte) {
		id, taken := take(t, changes)
		if !taken {
			return
		}
		if id.Self() != own.Self() || !bytes.Equal(id.Credentials.Key().Public(), keyOf["r1"]) || len(id.GossipKeys()) == 0 {
			t.Fatalf("the member has become %+v, with the gossip keys %x", id.Self(), id.GossipKeys())
		}
		if id.Signers() != nil && id.Authority.Fingerprint() != id.Credentials.Fingerprint() {
			t.Fatal("the member would sign with another authority than its own")
		}
	})
}
