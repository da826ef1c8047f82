package state

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"chubby/internal/wire"
)

// maxItems is more replies, events or orphans than the budget lets one entry have.
const maxItems = 12000

func deleteCommand(path string) *wire.Command {
	return editCommand(&wire.Step{Kind: wire.Step_DELETE, Path: path, Recursive: true})
}

func endCommand(session uint64) *wire.Command {
	return &wire.Command{Op: &wire.Command_EndSession{EndSession: &wire.EndSession{Session: session}}}
}

// applyStarved applies a command as if others had used up its entry's budget, and most of its own.
func applyStarved(m *Machine, c *wire.Command, work int) *Effects {
	m.index++
	m.effects.reset()
	m.budget, m.quotaBytes = budget{own: work}, wire.DefaultQuotaBytes
	m.apply(c)
	m.settleLocks()
	return &m.effects
}

// backlogged returns a small machine with timers and unfinished tasks.
func backlogged(t tester) *Machine {
	m := New()
	a, b := connect(m, "a"), connect(m, "b")
	a.call(editCommand(writeStep("/d/e/f", nil), &wire.Step{Kind: wire.Step_CREATE, Path: "/d/g", Ephemeral: true}))
	a.call(acquireCommand(&wire.Acquire{Path: "/l"}))
	apply(m, &wire.Command{Op: &wire.Command_Elapse{Elapse: &wire.Elapse{Ms: 5, Started: []*wire.Timer{{Id: b.id, RemainingMs: 9}}}}})
	remove := deleteCommand("/d")
	remove.Session, remove.Seq = b.id, 1
	applyStarved(m, remove, 0)
	applyStarved(m, endCommand(a.id), 0)
	audit(t, m)
	return m
}

// drain applies a command and then Continues until the backlog is empty. It wants the work spread
// over several entries of bounded size, and passes on the effects of each.
func drain(t *testing.T, m *Machine, c *wire.Command, each func(*Effects)) {
	t.Helper()
	entries := 0
	for more := true; more; entries++ {
		e := apply(m, c)
		if items := len(e.Replies) + len(e.Changes) + len(e.Orphans) + len(e.Expiring); items > 2*maxItems || len(e.Forced) > maxItems {
			t.Fatalf("one entry has %d effects", items+len(e.Forced))
		}
		each(e)
		if more, c = e.Backlog, (&wire.Command{Op: &wire.Command_Continue{}}); entries == 0 {
			audit(t, m)
		}
	}
	if audit(t, m); entries < 2 {
		t.Fatal("one entry did all of the work")
	}
}

func (c *client) numbered(command *wire.Command) *wire.Command {
	c.seq++
	command.Session, command.Seq = c.id, c.seq
	return command
}

func TestLargeSessionEndsInPartsWithItsFilesFirst(t *testing.T) {
	const n = 20000
	m := New()
	c := connect(m, "a")
	for i := range n {
		c.call(acquireCommand(&wire.Acquire{Path: fmt.Sprint("/l/", i)}))
		c.call(editCommand(&wire.Step{Kind: wire.Step_CREATE, Path: fmt.Sprint("/f/", i), Ephemeral: true}))
	}
	orphans, freed, ended := 0, 0, 0
	drain(t, m, c.numbered(&wire.Command{Op: &wire.Command_CloseSession{}}), func(e *Effects) {
		orphans, freed, ended = orphans+len(e.Orphans), freed+len(e.Changes), ended+len(e.Ended)
		if freed > 0 && orphans < n {
			t.Fatalf("a lock was freed with only %d files orphaned", orphans)
		}
	})
	if orphans != n || freed != n || ended != 1 || m.Stats().Locks != 0 {
		t.Fatalf("%d orphans, %d locks freed, %d ends; %+v", orphans, freed, ended, m.Stats())
	}
}

func TestCrowdOfReadersIsLetInAndForcedOutInParts(t *testing.T) {
	const n = 30000
	m := New()
	admin := &client{m: m, id: apply(m, openCommand(&wire.OpenSession{Admin: true})).Opened[0]}
	admin.call(acquireCommand(&wire.Acquire{Path: "/l"}))
	for range n {
		connect(m, "reader").call(acquireCommand(&wire.Acquire{Path: "/l", Shared: true}))
	}
	var granted []uint64
	drain(t, m, admin.numbered(releaseCommand(1)), func(e *Effects) {
		for _, r := range e.Replies {
			if r.Result.Token != 0 {
				granted = append(granted, r.Session)
			}
		}
	})
	if len(granted) != n || !slices.IsSorted(granted) {
		t.Fatalf("%d readers were let in; in order: %v", len(granted), slices.IsSorted(granted))
	}
	broken, reported := 0, uint64(0)
	drain(t, m, admin.numbered(&wire.Command{Op: &wire.Command_ForceRelease{ForceRelease: &wire.ForceRelease{Path: "/l"}}}), func(e *Effects) {
		broken += len(e.Forced)
		for _, r := range e.Replies {
			if r.Session == admin.id && broken == n {
				reported = r.Result.Count
			}
		}
	})
	if reported != n {
		t.Fatalf("%d holds were forced, and the reply after that says %d", broken, reported)
	}
}

func TestRevocationExpiresACrowdInPartsAndAnswersLast(t *testing.T) {
	const n = 30000
	m := Found(founder)
	admin := &client{m: m, id: apply(m, openCommand(&wire.OpenSession{Admin: true})).Opened[0]}
	admin.call(&wire.Command{Op: &wire.Command_AddCredential{AddCredential: &wire.Credential{Id: "c", Name: "app"}}})
	apply(m, slices.Repeat([]*wire.Command{openCommand(&wire.OpenSession{Via: "c"})}, n)...)
	expiring, expiringAtReply := 0, 0
	drain(t, m, admin.numbered(&wire.Command{Op: &wire.Command_RevokeCredential{RevokeCredential: &wire.Revoke{Name: "app"}}}), func(e *Effects) {
		if expiring += len(e.Expiring); slices.ContainsFunc(e.Replies, func(r Reply) bool { return r.Session == admin.id }) {
			expiringAtReply = expiring
		}
	})
	if expiringAtReply != n {
		t.Fatalf("the reply came with %d of %d sessions expiring", expiringAtReply, expiring)
	}
}

func TestThawGrantsManyLocksInParts(t *testing.T) {
	const n = 15000
	m := New()
	m.Reincarnate(founder, 0)
	c := connect(m, "a")
	for i := range n {
		c.call(acquireCommand(&wire.Acquire{Path: fmt.Sprint("/l/", i)}))
	}
	drain(t, m, &wire.Command{Op: &wire.Command_Thaw{}}, func(*Effects) {})
	if holds := m.sessions[c.id].holds; holds != n {
		t.Fatalf("%d locks were granted", holds)
	}
}

func writeFiles(t tester, c *client, dir string, files int) {
	t.Helper()
	for i := 0; i < files; i += wire.MaxEditSteps {
		steps := make([]*wire.Step, wire.MaxEditSteps)
		for j := range steps {
			steps[j] = writeStep(fmt.Sprintf("%s/%d/%d", dir, i%3, i+j), nil)
		}
		wantCode(t, c.call(editCommand(steps...)), wire.Code_OK)
	}
}

func TestLargeTreeIsGoneAtOnceAndCountedOutInParts(t *testing.T) {
	m := New()
	empty, c := m.Stats().StoredBytes, connect(m, "a")
	writeFiles(t, c, "/big", 300000)
	full := m.Stats()
	failing := deleteCommand("/big")
	failing.GetEdit().Steps = append(failing.GetEdit().Steps, &wire.Step{Kind: wire.Step_CHECK, Path: "/missing"})
	wantCode(t, c.call(failing), wire.Code_NOT_FOUND)
	if now := m.Stats(); now.Nodes != full.Nodes || now.StoredBytes != full.StoredBytes || !m.Exists("/big/0/0") || m.backlog.Len() > 0 {
		t.Fatalf("a failed delete took %+v to %+v", full, now)
	}
	before, want := m.Snapshot(), peek(t, m)
	drain(t, m, c.numbered(deleteCommand("/big")), func(*Effects) {
		if m.Exists("/big") {
			t.Fatal("the tree can still be read")
		}
	})
	if now := m.Stats(); now.Nodes != 1 || now.StoredBytes != empty {
		t.Fatalf("with the tree gone the sizes are %+v", now)
	}
	if !bytes.Equal(encode(t, before), want) {
		t.Fatal("a snapshot from before the delete has changed")
	}
}

// With almost no budget every task is put off, and meets every other command while it is half done.
func TestTasksThatAreHalfDoneKeepTheInvariants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, twin := New(), New()
		for range 80 {
			c, work := drawCommand(t, m), pick(t, 0, 3, 70, 140, 256)
			if m.backlog.Len() > 0 && pick(t, false, false, true) {
				c = &wire.Command{Op: &wire.Command_Continue{}}
			}
			twin = restore(t, peek(t, twin))
			if got, want := (renderer{}).effects(applyStarved(twin, c, work)), (renderer{}).effects(applyStarved(m, c, work)); !slices.Equal(got, want) {
				t.Fatalf("after a restore the effects are %q, and should be %q", got, want)
			}
			audit(t, m)
		}
		if !bytes.Equal(peek(t, m), peek(t, twin)) {
			t.Fatal("the states differ")
		}
		old := restore(t, encode(t, m.Backup(wire.CellVersion1)))
		old.Reincarnate(founder, 0)
		twin.Reincarnate(founder, 0)
		if !bytes.Equal(encode(t, old.Backup(wire.CellVersion1)), encode(t, twin.Backup(wire.CellVersion1))) {
			t.Fatal("a backup of version 1 restores another state")
		}
		audit(t, twin)
		for _, id := range m.sessionLog.Keys() {
			apply(m, endCommand(id))
		}
		for range 2 {
			apply(m, chores(m.Outstanding())...)
		}
		if left := len(m.sessions) + m.requestLog.Len() + m.ephemerals.Len() + m.orphans.Len() + m.backlog.Len(); left > 0 || m.usage.replyBytes != 0 {
			t.Fatalf("with no session left there is still\n%s", indexes(m))
		}
	})
}

func TestTransactionHasItsLimitsOfDepthNodesAndLists(t *testing.T) {
	m := New()
	c := &client{m: m, id: apply(m, openCommand(&wire.OpenSession{Admin: true})).Opened[0]}
	chains := func(count, depth int) *wire.Command {
		steps := make([]*wire.Step, count)
		for i := range steps {
			steps[i] = writeStep(fmt.Sprint("/", c.seq, "-", i)+strings.Repeat("/a", depth-1), nil)
		}
		return editCommand(steps...)
	}
	wantCode(t, c.call(chains(1, wire.MaxPathDepth+1)), wire.Code_LIMIT_EXCEEDED)
	wantCode(t, c.call(chains(1000, 2000)), wire.Code_LIMIT_EXCEEDED)
	wantCode(t, c.call(chains(wire.MaxEditNodes/wire.MaxPathDepth+1, wire.MaxPathDepth)), wire.Code_LIMIT_EXCEEDED)
	if m.Stats().Nodes != 1 {
		t.Fatalf("the refused transactions left %d nodes", m.Stats().Nodes)
	}
	wantCode(t, c.call(chains(wire.MaxEditNodes/wire.MaxPathDepth, wire.MaxPathDepth)), wire.Code_OK)

	long := &wire.Principals{Names: slices.Repeat([]string{strings.Repeat("x", wire.MaxNameBytes)}, wire.MaxACLEntries)}
	wantCode(t, c.call(editCommand(&wire.Step{Kind: wire.Step_SET_ACL, Path: "/", Acl: &wire.AclChange{Read: long, Write: long}})), wire.Code_OK)
	copyLists := &wire.Step{Kind: wire.Step_SET_ACL, Path: "/", Acl: &wire.AclChange{Admin: &wire.Principals{}}}
	wantCode(t, c.call(editCommand(slices.Repeat([]*wire.Step{copyLists}, 1000)...)), wire.Code_LIMIT_EXCEEDED)
}

func TestListingPassesOverWhatItMayNotShowInParts(t *testing.T) {
	m := New()
	admin := &client{m: m, id: apply(m, openCommand(&wire.OpenSession{Admin: true})).Opened[0]}
	admin.call(editCommand(&wire.Step{Kind: wire.Step_MKDIR, Path: "/secret"},
		&wire.Step{Kind: wire.Step_SET_ACL, Path: "/secret", Acl: &wire.AclChange{Read: &wire.Principals{}}}))
	for i := range 5000 {
		admin.call(acquireCommand(&wire.Acquire{Path: fmt.Sprint("/secret/", i)}))
	}
	admin.call(acquireCommand(&wire.Acquire{Path: "/visible"}))
	apply(m, slices.Repeat([]*wire.Command{openCommand(&wire.OpenSession{})}, 2*maxScanWork)...)
	c := connect(m, "a")
	for _, q := range []*wire.Query{{Kind: wire.Query_LOCKS, Path: "/"}, {Kind: wire.Query_SESSIONS}} {
		if _, rest := m.QueryPart(c.id, q); rest == nil {
			t.Errorf("%v was answered in one part", q.Kind)
		}
		if a := m.Query(c.id, q); len(a.Locks)+len(a.Sessions) != 1 {
			t.Errorf("%v gave %.200v", q.Kind, a)
		}
	}
}
