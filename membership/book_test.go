package membership

import (
	"log/slog"
	"testing"
	"time"

	"chubby/internal/pki"
)

func testBook(known ...Member) *book {
	return newBook(Member{ID: "self"}, known, slog.New(slog.DiscardHandler))
}

func TestOnlyAnAnswerMovesAKnownMember(t *testing.T) {
	old, moved := Member{ID: "m", Address: "old:1"}, Member{ID: "m", Address: "new:1"}
	b := testBook(old)
	for _, step := range []struct {
		name string
		do   func()
		want Member
	}{
		{"a hint", func() { b.hint(moved) }, old},
		{"no answer", func() { b.tried("m", moved.Address, false) }, old},
		{"an answer", func() { b.tried("m", moved.Address, true) }, moved},
		{"stale gossip", func() { b.alive(old) }, moved},
	} {
		step.do()
		if got, _ := b.address("m"); got != step.want.Address {
			t.Fatalf("after %s the address is %q", step.name, got)
		}
	}
}

func TestOnlyLongAbsentAgentsAreDropped(t *testing.T) {
	b := testBook(Member{ID: "replica", Role: pki.RoleReplica, Address: "a:1"}, Member{ID: "absent", Role: pki.RoleAgent, Address: "b:1"})
	b.alive(Member{ID: "present", Role: pki.RoleAgent, Address: "c:1"})
	if b.dropLongAbsentAgents(time.Now()); len(b.members()) != 4 {
		t.Fatalf("too early: %+v", b.members())
	}
	b.dropLongAbsentAgents(time.Now().Add(absentAgentKept + time.Hour))
	if _, known := b.address("absent"); known || len(b.members()) != 3 {
		t.Errorf("left %+v", b.members())
	}
}
