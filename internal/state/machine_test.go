package state

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"chubby/internal/wire"
)

func TestBatchOfAnotherTermIsIgnored(t *testing.T) {
	m := New()
	c := connect(m, "a")
	end := &wire.Command{Op: &wire.Command_EndSession{EndSession: &wire.EndSession{Session: c.id}}}
	e := m.Apply(9, 2, &wire.Batch{Term: 1, Commands: []*wire.Command{end}})
	if _, alive := m.Session(c.id); !alive || len(e.Replies) > 0 || m.Index() != 9 {
		t.Fatalf("alive: %v, replies: %v, index: %d", alive, e.Replies, m.Index())
	}
}

func TestMalformedCommandsAreRefused(t *testing.T) {
	m := New()
	c := connect(m, "a")
	for _, command := range []*wire.Command{
		{}, {Op: &wire.Command_Edit{}}, {Op: &wire.Command_Acquire{}}, {Op: &wire.Command_SetNote{}},
		{Op: &wire.Command_ForceRelease{}}, {Op: &wire.Command_Edit{Edit: &wire.Edit{Guards: []*wire.Guard{nil}}}},
		editCommand(nil), editCommand(writeStep("", nil)), editCommand(&wire.Step{Kind: 99, Path: "/f"}),
	} {
		wantCode(t, c.call(command), wire.Code_INVALID_ARGUMENT)
	}
	before := indexes(m)
	e := apply(m, nil, &wire.Command{Op: &wire.Command_OpenSession{}}, &wire.Command{Op: &wire.Command_Enrol{}},
		&wire.Command{Op: &wire.Command_AddInvitation{}}, &wire.Command{Op: &wire.Command_AddCredential{}},
		&wire.Command{Op: &wire.Command_Sweep{}}, &wire.Command{Op: &wire.Command_Evict{}}, &wire.Command{Op: &wire.Command_EndDelay{}},
		&wire.Command{Op: &wire.Command_EndSession{}}, &wire.Command{Op: &wire.Command_SetCaching{}}, &wire.Command{Op: &wire.Command_RemoveMember{}})
	if len(e.Replies) != 10 || indexes(m) != before || e.RosterChanged {
		t.Fatalf("empty commands gave %q", renderer{}.effects(e))
	}
}

func TestWouldWait(t *testing.T) {
	m := New()
	connect(m, "a").call(acquireCommand(&wire.Acquire{Path: "/l", Shared: true}))
	for a, want := range map[*wire.Acquire]bool{
		{Path: "/l"}: true, {Path: "/l", Shared: true, Limit: 1}: true,
		{Path: "/l", Shared: true}: false, {Path: "/l", Try: true}: false, {Path: "/free"}: false,
	} {
		if m.WouldWait(a) != want {
			t.Errorf("WouldWait(%v) is not %v", a, want)
		}
	}
}

func TestPatterns(t *testing.T) {
	principals := []string{"app", "al@one", "al@two", "bo@one", "al@corp@one"}
	for pattern, want := range map[string]string{
		"*": strings.Join(principals, " "), "app": "app", "al": "", "a*": "", "app@*": "", "al@one": "al@one",
		"al@*": "al@one al@two", "*@one": "al@one bo@one al@corp@one", "al@corp@*": "al@corp@one", "*@corp": "",
		"*@*": "al@one al@two bo@one al@corp@one", "@*": "", "*@": "",
	} {
		m := New()
		got := slices.DeleteFunc(slices.Clone(principals), func(p string) bool {
			return !m.MayRead(connect(m, p).id, m.share(&wire.Acl{Read: []string{pattern}}))
		})
		if strings.Join(got, " ") != want {
			t.Errorf("%q matches %q, want %q", pattern, got, want)
		}
	}
}

func TestClientAtItsLimitCanStillLetGo(t *testing.T) {
	m := New()
	connect(m, "holder").call(acquireCommand(&wire.Acquire{Path: "/l"}))
	c := connect(m, "a")
	for range wire.MaxCallsInFlight {
		if result := c.call(acquireCommand(&wire.Acquire{Path: "/l"})); result != nil {
			t.Fatalf("a waiter got %v", result)
		}
	}
	for request := range uint64(wire.MaxCallsInFlight) {
		wantCode(t, c.call(releaseCommand(request+1)), wire.Code_OK)
		c.acks = nil
	}
	wantCode(t, c.call(editCommand(writeStep("/f", nil))), wire.Code_LIMIT_EXCEEDED)
	c.acks = nil
	c.call(&wire.Command{Op: &wire.Command_CloseSession{}})
	if _, alive := m.Session(c.id); alive || m.Exists("/f") {
		t.Fatalf("alive: %v, written: %v", alive, m.Exists("/f"))
	}
}

func TestLimitsOfASessionAndOfTheCell(t *testing.T) {
	m := New()
	c := connect(m, "a")
	for name, limit := range map[string]struct {
		count   int
		command func(path string) *wire.Command
	}{
		"locks": {wire.MaxLockRequests, func(path string) *wire.Command { return acquireCommand(&wire.Acquire{Path: path}) }},
		"files": {wire.MaxEphemeralFiles, func(path string) *wire.Command {
			return editCommand(&wire.Step{Kind: wire.Step_CREATE, Path: path, Ephemeral: true})
		}},
	} {
		for i := range limit.count {
			wantCode(t, c.call(limit.command(fmt.Sprintf("/%s/%d", name, i))), wire.Code_OK)
		}
		result := c.call(limit.command("/one/more"))
		wantCode(t, result, wire.Code_LIMIT_EXCEEDED)
		if !strings.Contains(result.Error.Message, fmt.Sprint(limit.count)) || m.Exists("/one") {
			t.Errorf("past the limit of %s: %v; parent left: %v", name, result.Error, m.Exists("/one"))
		}
	}
	open := openCommand(&wire.OpenSession{})
	replies := apply(m, slices.Repeat([]*wire.Command{open}, wire.MaxSessions)...).Replies
	wantCode(t, replies[wire.MaxSessions-2].Result, wire.Code_OK)
	wantCode(t, replies[wire.MaxSessions-1].Result, wire.Code_LIMIT_EXCEEDED)
}

func TestPagesAreBoundedAndComplete(t *testing.T) {
	const items = 5000
	m := New()
	long := strings.Repeat("x", 240)
	var c *client
	for i := range items {
		c = &client{m: m, id: apply(m, openCommand(&wire.OpenSession{Host: long})).Opened[0]}
		path := fmt.Sprintf("/d/%d%s", i, long)
		c.call(editCommand(writeStep(path, nil)))
		c.call(acquireCommand(&wire.Acquire{Path: path}))
		c.call(acquireCommand(&wire.Acquire{Path: "/l", Shared: true}))
	}
	for range items {
		c.call(acquireCommand(&wire.Acquire{Path: "/l"}))
	}
	for _, q := range []*wire.Query{
		{Kind: wire.Query_LIST, Path: "/d"}, {Kind: wire.Query_LOCKS, Path: "/d"}, {Kind: wire.Query_SESSIONS},
		{Kind: wire.Query_HOLDERS, Path: "/l"}, {Kind: wire.Query_WAITERS, Path: "/l"},
	} {
		total, pages := 0, 0
		for more := true; more && pages < items; pages++ {
			a := m.Query(c.id, q)
			if a.Error != nil || a.SizeVT() > wire.MaxPageBytes {
				t.Fatalf("%v: a page of %d bytes, error %v", q.Kind, a.SizeVT(), a.Error)
			}
			total, more = total+turnPage(q, a), a.More
		}
		if total != items || pages < 2 {
			t.Errorf("%v gave %d items in %d pages", q.Kind, total, pages)
		}
	}
}

// turnPage moves a query past an answer, and returns the number of items in that.
func turnPage(q *wire.Query, a *wire.Answer) int {
	for _, entry := range a.Entries {
		q.After = entry.Name
	}
	for _, l := range a.Locks {
		q.After = l.Path
	}
	for _, s := range a.Sessions {
		q.AfterNumber = s.Id
	}
	for _, r := range a.Requests {
		q.AfterNumber = r.Number
	}
	return len(a.Entries) + len(a.Locks) + len(a.Sessions) + len(a.Requests)
}

func TestLargestFileAtDeepestPathSurvivesASnapshot(t *testing.T) {
	m := atVersion(New(), wire.CellVersion1)
	c := connect(m, "a")
	path, data := strings.Repeat("/d", wire.MaxPathBytes/2), bytes.Repeat([]byte("0123456789abcdef"), wire.MaxFileBytes/16)
	wantCode(t, c.call(editCommand(writeStep(path, data))), wire.Code_OK)
	a := restore(t, encode(t, m.Snapshot())).Query(c.id, &wire.Query{Path: path})
	if !bytes.Equal(a.Data, data) {
		t.Fatalf("read %d bytes, error %v", len(a.Data), a.Error)
	}
}

func TestChecksumIsCRC32C(t *testing.T) {
	result := connect(New(), "a").call(editCommand(writeStep("/f", []byte("123456789"))))
	if stat := result.Stats[0]; stat.Checksum != 0xe3069283 || stat.Size != 9 {
		t.Fatalf("got %v", stat)
	}
}
