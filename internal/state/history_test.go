package state

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"chubby/internal/wire"
)

func TestEveryCommandIsRecordedOrRoutine(t *testing.T) {
	ops := (&wire.Command{}).ProtoReflect().Descriptor().Oneofs().ByName("op").Fields()
	for i := range ops.Len() {
		c := &wire.Command{}
		if field := ops.Get(i); field.Message() != nil {
			c.ProtoReflect().Mutable(field)
		} else {
			c.ProtoReflect().Set(field, field.Default())
		}
		if _, known := New().describeAct(c, &wire.Roster{}); known == isRoutine(c) {
			t.Errorf("the command %s must be in just one of describeAct and isRoutine, in acts.go", ops.Get(i).Name())
		}
	}
	aboutFiles := []protoreflect.Name{"CHECK", "WRITE", "CREATE", "MKDIR", "DELETE", "CLOSE"}
	for number, name := range wire.Step_Kind_name {
		if _, known := describeStep(&wire.Step{Kind: wire.Step_Kind(number)}); !known && !slices.Contains(aboutFiles, protoreflect.Name(name)) {
			t.Errorf("the step %s must be in describeStep, in acts.go, or in recordEdit", name)
		}
	}
}

// told returns all of the history that a session may see at a path, a record a line.
func told(t *testing.T, m *Machine, session uint64, path string) string {
	t.Helper()
	var lines []string
	for after, more := uint64(0), true; more; {
		a := m.Query(session, &wire.Query{Kind: wire.Query_HISTORY, Path: path, AfterNumber: after, History: &wire.HistoryFilter{Limit: 3}})
		if a.Error != nil {
			t.Fatal(a.Error)
		}
		for _, r := range a.History.Records {
			lines = append(lines, strings.Join(strings.Fields(fmt.Sprintln(r.Principal, r.Action, r.Path, r.Detail)), " "))
		}
		after, more = a.History.Next, a.More
	}
	return strings.Join(lines, "\n")
}

func playForHistory(t *testing.T, script string) (m *Machine, admin uint64) {
	s := newStory(t, wire.CellVersion2)
	for line := range strings.Lines("open root admin\n" + script) {
		if fields := strings.Fields(line); len(fields) > 0 {
			s.run(fields)
			audit(t, s.m)
			s.m = restore(t, peek(t, s.m))
		}
	}
	admin, _, _ = s.m.sessionLog.Min()
	return s.m, admin
}

func wantLines(t *testing.T, got, want string) {
	t.Helper()
	if want = strings.ReplaceAll(strings.TrimSpace(want), "\t", ""); got != want {
		t.Errorf("the history is\n%s\n\nand should be\n%s", got, want)
	}
}

func TestHistorySaysHowHoldsAndSessionsEnded(t *testing.T) {
	m, admin := playForHistory(t, `
		open a
		a acquire /l
		a release request=1
		a acquire /l shared
		a close_session
		open b
		b acquire /l
		b create /e ephemeral
		open waiter
		waiter acquire /l
		waiter release request=1
		master end_session session=b died
		open c
		c acquire /l
		master end_session session=c
		open d
		d acquire /l
		root force_release /l
		master evict session=d request=1
		d release request=1
		d acquire /l
		root expire_session session=d
		d close_session
		root add_credential id=x name=e
		open e via=x
		e acquire /l
		root revoke_credential name=e
		master end_session session=e`)
	wantLines(t, told(t, m, admin, "/"), `
		a locked /l
		a released /l
		a locked /l shared
		a session-closed
		a released /l with its session
		b locked /l
		b created /e
		b session-ended its process died
		b deleted /e ephemeral, and its session ended
		b lost /l its session ended: its process died
		c locked /l
		c session-ended its lease ran out
		c lost /l its session ended: its lease ran out
		d locked /l
		root force-released /l
		d lost /l it was released by force
		d locked /l
		root expiry-ordered session 17 of d
		d session-ended an administrator expired it
		d lost /l its session ended: an administrator expired it
		root credentials-issued e, ID x
		e locked /l
		root credentials-revoked e
		e session-ended its access was revoked
		e lost /l its session ended: its access was revoked`)
	if m.past.endings.Len() > 0 {
		t.Error("the reasons of sessions that are gone take space")
	}
}

func TestHistoryNamesWhoWasRemovedOrRevoked(t *testing.T) {
	m := New()
	m.setRoster(&wire.Roster{
		Members:     []*wire.Member{founder, {Id: "m2", Name: "two"}},
		Credentials: []*wire.Credential{{Id: "c1", Name: "web", ExpiresUnixMs: -1}, {Id: "c2", Name: "db"}, {Id: "c3", Name: "pay", ExpiresUnixMs: -1}},
	})
	apply(m, &wire.Command{Op: &wire.Command_RemoveMember{RemoveMember: &wire.Revoke{Name: "m2"}}})
	apply(m, &wire.Command{Op: &wire.Command_RevokeCredential{RevokeCredential: &wire.Revoke{Expired: true}}})
	wantLines(t, told(t, m, apply(m, openCommand(&wire.OpenSession{Admin: true})).Opened[0], "/"), `
		member-removed two, ID m2
		credentials-revoked expired: web, pay`)
}

func TestHistoryHasOnlyTheChangesThatWereMade(t *testing.T) {
	m, admin := playForHistory(t, `
		open a
		a write /d/e/f
		a#1 write /d/e/f
		a write /d/e/f ; check /d ; mkdir /d ; create /d/e/f replace
		a write /never ; check /missing
		a add_credential id=x name=refused
		a write /g ; delete /g
		a delete /d recursive`)
	wantLines(t, told(t, m, admin, "/"), `
		a created /d/e/f
		a written /d/e/f
		a replaced /d/e/f
		a created /g
		a deleted /g
		a deleted /d with all below it`)
	wantLines(t, told(t, m, admin, "/d/e/other"), `a deleted /d with all below it`)
}

func TestHistoryObeysTheAccessRules(t *testing.T) {
	m, _ := playForHistory(t, `
		root mkdir /secret ; set_acl /secret acl.read=b
		root write /secret/f ; write /open
		root acquire /secret/l
		root add_credential id=x name=app
		open a
		a close_session
		open b
		b close_session`)
	wantLines(t, told(t, m, connect(m, "a").id, "/"), "root created /open\na session-closed")
	wantLines(t, told(t, m, connect(m, "a").id, "/secret"), "")
	wantLines(t, told(t, m, connect(m, "b").id, "/secret"), `
		root created /secret
		root acl-set /secret read=b
		root created /secret/f
		root locked /secret/l`)
}

// If the two answers differed, anybody could try out names, and learn which a team uses and who works there.
func TestPageSaysNothingOfRecordsThatItLeavesOut(t *testing.T) {
	m, _ := playForHistory(t, `
		root set_acl /secret acl.read=b
		root write /open
		root write /secret/merger/f
		root write /open`)
	outsider := connect(m, "a").id
	ask := func(path string, limit uint32) *wire.HistoryPage {
		return m.Query(outsider, &wire.Query{Kind: wire.Query_HISTORY, Path: path, History: &wire.HistoryFilter{Limit: limit}}).History
	}
	if used, unused := ask("/secret/merger", 0), ask("/secret/other", 0); !proto.Equal(used, unused) {
		t.Errorf("a path that was written gives %v, and one that never was gives %v", used, unused)
	}
	if page := ask("/", 1); page.Next != page.Records[0].Number {
		t.Errorf("the page goes on from a record that it leaves out: %v", page)
	}
}

func TestPageOfHistoryLooksAtFewRecords(t *testing.T) {
	r := newRepeater(New())
	for range 20_000 {
		r.send(editCommand(writeStep("/a/b/busy", nil)))
	}
	answer, rest := r.m.QueryPart(r.id, &wire.Query{Kind: wire.Query_HISTORY, Path: "/a/b/quiet"})
	if page := answer.GetHistory(); rest != nil || !answer.More || page.Next == 0 || page.Next > 5000 || len(page.Records) > 0 {
		t.Errorf("got %v", answer)
	}
}

// BenchmarkWriteEntry is what a replica does with an entry of 64 clients' writes. Version 1 keeps no history.
func BenchmarkWriteEntry(b *testing.B) {
	for version := range uint32(wire.NewestCellVersion) {
		b.Run(fmt.Sprint("version", version+1), func(b *testing.B) {
			m, batch := atVersion(New(), version+1), &wire.Batch{Version: version + 1}
			for i := range 64 {
				c := editCommand(writeStep(fmt.Sprint("/app/db/config-", i), make([]byte, 100)))
				c.Session = connect(m, "app@ash").id
				batch.Commands = append(batch.Commands, c)
			}
			entry := marshal(batch)
			for seq := uint64(1); b.Loop(); seq++ {
				parsed, _ := wire.ParseBatch(entry)
				acks := []uint64{seq - 1}
				for _, c := range parsed.Commands {
					c.Seq, c.Acks = seq, acks
				}
				m.Apply(seq, 0, parsed)
			}
		})
	}
}

// BenchmarkPageOfFullHistory is how long a query may hold the master's mutex: every class has all the shares that fit.
func BenchmarkPageOfFullHistory(b *testing.B) {
	m := New()
	for i := range 30_000 {
		c := connect(m, fmt.Sprint("app@", i%5000))
		c.call(editCommand(writeStep("/f", nil), &wire.Step{Kind: wire.Step_DELETE, Path: "/f"}))
		c.call(acquireCommand(&wire.Acquire{Path: "/l"}))
		apply(m, &wire.Command{Op: &wire.Command_EndSession{EndSession: &wire.EndSession{Session: c.id}}})
	}
	asker := connect(m, "a")
	for b.Loop() {
		m.QueryPart(asker.id, &wire.Query{Kind: wire.Query_HISTORY, Path: "/"})
	}
}

func TestLongListsShortenAPageOfHistory(t *testing.T) {
	m := New()
	admin := &client{m: m, id: apply(m, openCommand(&wire.OpenSession{Admin: true})).Opened[0]}
	for range 3000 {
		wantCode(t, admin.call(editCommand(writeStep("/f", nil))), wire.Code_OK)
	}
	for _, readers := range []int{1, wire.MaxACLEntries} {
		change := &wire.AclChange{Read: &wire.Principals{Names: slices.Repeat([]string{"other"}, readers)}}
		wantCode(t, admin.call(editCommand(&wire.Step{Kind: wire.Step_SET_ACL, Path: "/f", Acl: change})), wire.Code_OK)
		if a := m.Query(connect(m, "user").id, &wire.Query{Kind: wire.Query_HISTORY, Path: "/"}); a.More != (readers > 1) {
			t.Errorf("with %d readers, the page is %v", readers, a)
		}
	}
}
