package state

import (
	"fmt"
	"slices"
	"testing"

	"chubby/internal/wire"
)

// hoard has a session make large calls and acknowledge none, until one is refused.
func hoard(t *testing.T, m *Machine) (c *client, calls int) {
	t.Helper()
	c = connect(m, "hoarder")
	steps := slices.Repeat([]*wire.Step{{Kind: wire.Step_CHECK, Path: "/"}}, wire.MaxEditSteps)
	for ; c.call(editCommand(steps...)).Error == nil; calls++ {
		c.acks = nil
	}
	return c, calls
}

func TestUnacknowledgedRepliesAreBoundedAndCostNobodyElseALock(t *testing.T) {
	m := New()
	first, _ := hoard(t, m)
	for calls := 1; calls > 0; {
		_, calls = hoard(t, m)
	}
	if got := m.Stats().SessionBytes; got < wire.MaxReplyBytes || got > wire.MaxReplyBytes+1<<20 {
		t.Fatalf("the sessions are shown as taking %d bytes", got)
	}
	bystander := connect(m, "bystander")
	wantCode(t, bystander.call(acquireCommand(&wire.Acquire{Path: "/l"})), wire.Code_OK)
	wantCode(t, bystander.call(editCommand(writeStep("/f", nil))), wire.Code_OK)

	// A client may also open thousands of numbers at a stroke, by skipping them.
	m.usage.replyBytes += wire.MaxReplyBytes
	skipper := connect(m, "skipper")
	skipper.seq += maxOpenCalls / 2
	wantCode(t, skipper.call(editCommand()), wire.Code_LIMIT_EXCEEDED)
	if info, _ := m.Session(skipper.id); !info.Expiring || len(m.sessions[skipper.id].calls) > 0 {
		t.Fatalf("expiring: %v, with %d calls", info.Expiring, len(m.sessions[skipper.id].calls))
	}
	wantCode(t, bystander.call(releaseCommand(1)), wire.Code_OK)
	m.usage.replyBytes -= wire.MaxReplyBytes

	apply(m, endCommand(first.id))
	if _, calls := hoard(t, m); calls == 0 {
		t.Fatal("the end of a session made no room")
	}
}

func TestCellFullOfLocksStillElects(t *testing.T) {
	m := New()
	var leaker *client
	for i := range wire.MaxCellLockRequests {
		if i%(wire.MaxLockRequests-1) == 0 {
			leaker = connect(m, "leaker")
		}
		leaker.call(acquireCommand(&wire.Acquire{Path: "/l", Shared: true}))
	}
	wantCode(t, leaker.call(acquireCommand(&wire.Acquire{Path: "/more"})), wire.Code_LIMIT_EXCEEDED)
	c := connect(m, "a")
	for i := range wire.SpareLockRequests {
		wantCode(t, c.call(acquireCommand(&wire.Acquire{Path: fmt.Sprint("/", i)})), wire.Code_OK)
	}
	wantCode(t, c.call(acquireCommand(&wire.Acquire{Path: "/more"})), wire.Code_LIMIT_EXCEEDED)
}

func TestRevokedIdentitiesAreBounded(t *testing.T) {
	m := Found(founder)
	r := m.draftRoster()
	for i := range wire.MaxIdentities - 2 {
		r.Revoked = append(r.Revoked, fmt.Sprintf("%016x", i))
	}
	m.setRoster(r)
	issue := func(id string) *wire.Result {
		return apply(m, &wire.Command{Op: &wire.Command_AddCredential{AddCredential: &wire.Credential{Id: id, Name: "app"}}}).Replies[0].Result
	}
	wantCode(t, issue("a"), wire.Code_OK)
	wantCode(t, issue("b"), wire.Code_LIMIT_EXCEEDED)
	m.Reincarnate(founder, 0)
	wantCode(t, issue("b"), wire.Code_OK)
}
