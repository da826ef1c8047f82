package state

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"chubby/internal/wire"
)

var probes = []string{"/", "/a", "/a/b", "/a/c", "/a/b/c", "/a/b/c/d", "/a/b/c/d/e", "/a/x", "/a/c/x", "/b", "/b/a", "/b/a/x", "/l"}

// outcomes returns how each principal's calls on each path would end. They are made on a copy of the machine.
func outcomes(t tester, m *Machine) (all []string) {
	// This step always fails, and so undoes the one before.
	undo := &wire.Step{Kind: wire.Step_MKDIR, Path: "/undo", Ephemeral: true}
	m = restore(t, peek(t, m))
	for _, principal := range []string{"a", "b", "c"} {
		c := connect(m, principal)
		for _, path := range probes {
			note := func(what string, err *wire.Error) {
				denied := err.GetCode() == wire.Code_PERMISSION_DENIED && !strings.Contains(err.Message, undo.Path)
				all = append(all, fmt.Sprint(principal, " ", what, " ", path, " denied: ", denied))
			}
			for _, kind := range []wire.Query_Kind{wire.Query_READ, wire.Query_LIST, wire.Query_ACL, wire.Query_HOLDERS, wire.Query_WATCH} {
				note(kind.String(), c.m.Query(c.id, &wire.Query{Kind: kind, Path: path}).Error)
			}
			note("lock", c.call(acquireCommand(&wire.Acquire{Path: path, Try: true})).Error)
			note("force", c.call(&wire.Command{Op: &wire.Command_ForceRelease{ForceRelease: &wire.ForceRelease{Path: path}}}).Error)
			for _, kind := range []wire.Step_Kind{wire.Step_WRITE, wire.Step_MKDIR, wire.Step_DELETE, wire.Step_SET_ACL} {
				note(kind.String(), c.call(editCommand(&wire.Step{Kind: kind, Path: path, Recursive: true}, undo)).Error)
			}
		}
	}
	return all
}

func TestRaisingTheVersionLeavesEveryPermissionAsItWas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := atVersion(New(), wire.CellVersion1)
		admin := &client{m: m, id: apply(m, openCommand(&wire.OpenSession{Admin: true})).Opened[0]}
		for range 40 {
			step := drawStep(t, m)
			step.Acl.Admin = pick(t, nil, &wire.Principals{Names: []string{"a"}}, &wire.Principals{})
			admin.call(editCommand(step))
		}
		before, twin := outcomes(t, m), restore(t, peek(t, m))
		raise(m)
		audit(t, m)
		for i, after := range outcomes(t, m) {
			if after != before[i] {
				t.Fatalf("%s, and was %s", after, before[i])
			}
		}
		if raise(twin); !bytes.Equal(peek(t, m), peek(t, twin)) {
			t.Fatal("a replica that has restarted makes other rules")
		}
		m.rules.scan("/", "", func(path string, r *rule) bool {
			if r.acl == m.ACLAt(wire.Parent(path)) {
				t.Fatalf("%s has a rule that it does not need, and that would keep later changes out", path)
			}
			return true
		})
	})
}

func TestOnlyItsOwnStepsChangeARule(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, set := New(), map[string]*wire.Acl{"/": {Read: []string{"*"}, Write: []string{"*"}}}
		governing := func(path string) *wire.Acl {
			for set[path] == nil {
				path = wire.Parent(path)
			}
			return set[path]
		}
		for range 120 {
			c := drawCommand(t, m)
			s := m.sessions[c.Session]
			fresh := s != nil && (c.Seq >= s.nextSeq || s.calls[c.Seq] == unseen)
			if replies := apply(m, c).Replies; fresh && len(replies) == 1 && replies[0].Result.Error == nil {
				for _, step := range c.GetEdit().GetSteps() {
					switch step.Kind {
					case wire.Step_SET_ACL:
						set[step.Path] = changedACL(governing(step.Path), step.Acl)
					case wire.Step_CLEAR_ACL:
						delete(set, step.Path)
					}
				}
			}
			for _, path := range probes {
				if got := m.ACLAt(path); got.key != string(marshal(governing(path))) {
					t.Fatalf("%s is under %v, and should be under %v", path, got.Acl, governing(path))
				}
			}
		}
	})
}

func TestRulesAndUsageComeInPages(t *testing.T) {
	m := New()
	admin := &client{m: m, id: apply(m, openCommand(&wire.OpenSession{Admin: true})).Opened[0]}
	var want []string
	for i := range 12000 {
		path := fmt.Sprintf("/t/%05d", i)
		readers := []string{"nobody"}
		if i%5000 == 4999 {
			readers, want = []string{"a"}, append(want, path)
		}
		lists := &wire.AclChange{Read: &wire.Principals{Names: readers}}
		wantCode(t, admin.call(editCommand(&wire.Step{Kind: wire.Step_MKDIR, Path: path}, &wire.Step{Kind: wire.Step_SET_ACL, Path: path, Acl: lists})), wire.Code_OK)
	}
	reader := connect(m, "a")
	for _, kind := range []wire.Query_Kind{wire.Query_RULES, wire.Query_USAGE} {
		var got []string
		pages, named := 0, 0
		for q := (&wire.Query{Kind: kind, Path: "/t", Recursive: true}); q != nil; pages++ {
			a := m.Query(reader.id, q)
			for _, r := range a.Rules {
				if q.After, named = r.Path, named+1; r.Acl != nil {
					got = append(got, r.Path)
				}
			}
			for _, u := range a.Usages {
				q.After, got = u.Path, append(got, u.Path)
			}
			if !a.More {
				q = nil
			}
		}
		if !slices.Equal(got, want) || pages < 2 || kind == wire.Query_RULES && named != 12000 {
			t.Errorf("%v gave %q and named %d, in %d pages", kind, got, named, pages)
		}
	}
}

func TestEachQuotaOnTheWayIsCheckedAgainstItsOwnSubtree(t *testing.T) {
	quota := func(path string, bytes uint64) *wire.Step {
		return &wire.Step{Kind: wire.Step_SET_QUOTA, Path: path, QuotaBytes: bytes}
	}
	const file = "/a/b/c/d/e/f"
	for _, tight := range []string{"/a", "/a/b/c", "/a/b/c/d", file} {
		m := New()
		admin := &client{m: m, id: apply(m, openCommand(&wire.OpenSession{Admin: true})).Opened[0]}
		wantCode(t, admin.call(editCommand(quota("/a", 1<<20), quota("/a/b/c", 1<<20), quota("/a/b/c/d", 1<<20), quota(file, 1<<20), writeStep("/a/e", nil))), wire.Code_OK)
		wantCode(t, admin.call(editCommand(quota(tight, 8000))), wire.Code_OK)
		refused := func(steps ...*wire.Step) {
			t.Helper()
			if message := admin.call(editCommand(steps...)).Error.GetMessage(); !strings.Contains(message, fmt.Sprintf("take %q to", tight)) {
				t.Errorf("with a tight quota at %s, the error is %q", tight, message)
			}
		}
		refused(writeStep(file, make([]byte, 9000)))
		if tight != "/a" {
			refused(quota("/a", 0), quota("/a/b", 1<<20), writeStep(file, make([]byte, 9000)))
		}
		wantCode(t, admin.call(editCommand(writeStep(file, make([]byte, 1000)))), wire.Code_OK)
		wantCode(t, admin.call(editCommand(quota(tight, 1))), wire.Code_OK)
		wantCode(t, admin.call(editCommand(writeStep(file, make([]byte, 999)))), wire.Code_OK)
		refused(writeStep(file, make([]byte, 1000)))
	}
}

func TestLongNotesCountAgainstASubtreesQuota(t *testing.T) {
	m := New()
	admin := &client{m: m, id: apply(m, openCommand(&wire.OpenSession{Admin: true})).Opened[0]}
	team, note := connect(m, "team"), make([]byte, wire.MaxNoteBytes)
	lock := func(path string, note []byte) *wire.Result {
		defer audit(t, m)
		return team.call(acquireCommand(&wire.Acquire{Path: path, Note: note}))
	}
	wantCode(t, lock("/teams/a/before", note), wire.Code_OK)
	wantCode(t, admin.call(editCommand(&wire.Step{Kind: wire.Step_SET_QUOTA, Path: "/teams/a", QuotaBytes: 8000})), wire.Code_OK)
	wantCode(t, lock("/teams/a/x/second", note), wire.Code_OK)
	wantCode(t, lock("/teams/a/third", note), wire.Code_LIMIT_EXCEEDED)
	wantCode(t, lock("/teams/a/plain", note[:100]), wire.Code_OK)
	wantCode(t, team.call(&wire.Command{Op: &wire.Command_SetNote{SetNote: &wire.SetNote{Request: team.seq, Note: note}}}), wire.Code_LIMIT_EXCEEDED)
	wantCode(t, lock("/teams/ab", note), wire.Code_OK)
	wantCode(t, team.call(editCommand(writeStep("/teams/a/f", note))), wire.Code_LIMIT_EXCEEDED)
	wantCode(t, team.call(releaseCommand(1)), wire.Code_OK)
	wantCode(t, lock("/teams/a/third", note), wire.Code_OK)
}

// One transaction can make and delete a directory 500 times, so a delete must not look at every rule below it.
func TestDeleteLooksAtFewRulesWithoutNodes(t *testing.T) {
	m := New()
	admin := &client{m: m, id: apply(m, openCommand(&wire.OpenSession{Admin: true})).Opened[0]}
	closed := &wire.AclChange{Write: &wire.Principals{}}
	for _, name := range strings.Split("abcdefghijklmnopqrstuvwxyz", "") {
		wantCode(t, admin.call(editCommand(&wire.Step{Kind: wire.Step_SET_ACL, Path: "/few/" + name, Acl: closed})), wire.Code_OK)
		wantCode(t, admin.call(editCommand(writeStep("/many/"+name, nil))), wire.Code_OK)
	}
	wantCode(t, admin.call(editCommand(writeStep("/few/c", nil), writeStep("/few/0", nil), &wire.Step{Kind: wire.Step_SET_ACL, Path: "/many/c", Acl: closed})), wire.Code_OK)
	for _, path := range []string{"/few", "/many"} {
		p := m.find(path)
		if names := slices.Sorted(maps.Keys(maps.Collect(rulesToCheck(p.node.dir, p.rule)))); !slices.Equal(names, []string{"c"}) {
			t.Errorf("a delete of %s looks at %q", path, names)
		}
		wantCode(t, connect(m, "user").call(deleteCommand(path)), wire.Code_PERMISSION_DENIED)
		wantCode(t, admin.call(deleteCommand(path+"/c")), wire.Code_OK)
		wantCode(t, connect(m, "user").call(deleteCommand(path)), wire.Code_OK)
	}
}
