package state

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"chubby/internal/gcpace"
	"chubby/internal/wire"
)

// These benchmarks time what a master does under its mutex, where KeepAlives wait. Run them with -benchtime=1x.

func timeOf(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

func reportMs(b *testing.B, unit string, d time.Duration) {
	b.ReportMetric(d.Seconds()*1000, unit+"-ms")
	b.ReportMetric(0, "ns/op")
}

func BenchmarkPauseOfAnUpgrade(b *testing.B) {
	for b.Loop() {
		m := closedAfterFilling(b, 2_000_000).m
		runtime.GC()
		reportMs(b, "prepare", timeOf(func() { m.Prepare(raising) }))
		reportMs(b, "apply", timeOf(func() { raise(m) }))
		user := connect(m, "user")
		reportMs(b, "delete", timeOf(func() { wantCode(b, user.call(deleteCommand("/d")), wire.Code_OK) }))
	}
}

func BenchmarkPauseOfADeleteUnderLongLists(b *testing.B) {
	for b.Loop() {
		user := underLongLists(b, 100_000)
		runtime.GC()
		reportMs(b, "delete", timeOf(func() { user.call(deleteCommand("/d")) }))
	}
}

func TestADeleteChecksOnlySoManyWriters(t *testing.T) {
	user := underLongLists(t, wire.MaxCheckedWriters/wire.MaxACLEntries+1)
	wantCode(t, user.call(deleteCommand("/d")), wire.Code_LIMIT_EXCEEDED)
	user = underLongLists(t, wire.MaxCheckedWriters/wire.MaxACLEntries)
	wantCode(t, user.call(deleteCommand("/d")), wire.Code_OK)
}

// underLongLists gives each file in /d the longest write list, all different, with the returned user at its end.
func underLongLists(t tester, files int) *client {
	m := New()
	admin := &client{m: m, id: apply(m, openCommand(&wire.OpenSession{Admin: true})).Opened[0]}
	var others []string
	for i := range wire.MaxACLEntries - 2 {
		others = append(others, fmt.Sprint(i, "@*"))
	}
	for i := range files {
		path, writers := fmt.Sprint("/d/", i), slices.Concat(others, []string{fmt.Sprint(i), "user@host"})
		rule := &wire.Step{Kind: wire.Step_SET_ACL, Path: path, Acl: &wire.AclChange{Write: &wire.Principals{Names: writers}}}
		wantCode(t, admin.call(editCommand(writeStep(path, nil), rule)), wire.Code_OK)
	}
	return connect(m, "user@host")
}

// BenchmarkPauseOfQuotas writes the most and the deepest files that a transaction can, under a quota at every level.
func BenchmarkPauseOfQuotas(b *testing.B) {
	c, writes := underQuotas(b, wire.MaxEditSteps)
	for b.Loop() {
		runtime.GC()
		reportMs(b, "write", timeOf(func() { wantCode(b, c.call(editCommand(writes...)), wire.Code_OK) }))
		var quotas []*wire.Step
		for _, w := range writes {
			quotas = append(quotas, &wire.Step{Kind: wire.Step_SET_QUOTA, Path: w.Path, QuotaBytes: 1 << 20})
		}
		reportMs(b, "set", timeOf(func() { wantCode(b, c.call(editCommand(quotas...)), wire.Code_OK) }))
	}
}

// underQuotas makes files at the greatest depth, and returns the steps that write them.
func underQuotas(t tester, files int) (admin *client, writes []*wire.Step) {
	m := New()
	admin = &client{m: m, id: apply(m, openCommand(&wire.OpenSession{Admin: true})).Opened[0]}
	for i := range files {
		path := fmt.Sprint("/", i, strings.Repeat("/"+strings.Repeat("n", 60), wire.MaxPathDepth-1))
		steps := []*wire.Step{writeStep(path, nil)}
		for above := range wire.Lineage(path) {
			if above != "/" {
				steps = append(steps, &wire.Step{Kind: wire.Step_SET_QUOTA, Path: above, QuotaBytes: 1 << 20})
			}
		}
		wantCode(t, admin.call(editCommand(steps...)), wire.Code_OK)
		writes = append(writes, steps[0])
	}
	return admin, writes
}

// fullHistory has as many shares as fit, and the longest read list, which does not have the user.
func fullHistory(t tester) (m *Machine, admin, user uint64) {
	m = New()
	root := &client{m: m, id: apply(m, openCommand(&wire.OpenSession{Admin: true})).Opened[0]}
	readers := &wire.Principals{}
	for i := range wire.MaxACLEntries {
		readers.Names = append(readers.Names, fmt.Sprintf("%04d@*", i))
	}
	wantCode(t, root.call(editCommand(&wire.Step{Kind: wire.Step_SET_ACL, Path: "/", Acl: &wire.AclChange{Read: readers}})), wire.Code_OK)
	for i := range 8000 {
		c, path := connect(m, fmt.Sprintf("%04d@host", i)), fmt.Sprint("/teams/", i)
		for range 3 {
			c.call(editCommand(writeStep(path+"/a/f", nil), &wire.Step{Kind: wire.Step_DELETE, Path: path + "/a/f"}))
			c.call(deleteCommand(path))
			c.call(acquireCommand(&wire.Acquire{Path: path}))
			c.call(releaseCommand(c.seq))
		}
		c.call(acquireCommand(&wire.Acquire{Path: path}))
		if i%2 == 0 {
			c.call(&wire.Command{Op: &wire.Command_CloseSession{CloseSession: &wire.CloseSession{}}})
		} else {
			apply(m, &wire.Command{Op: &wire.Command_EndSession{EndSession: &wire.EndSession{Session: c.id}}})
		}
	}
	return m, root.id, connect(m, "user@host").id
}

func BenchmarkPauseOfTheHistory(b *testing.B) {
	m, admin, user := fullHistory(b)
	for b.Loop() {
		for name, session := range map[string]uint64{"admin": admin, "user": user} {
			var times []time.Duration
			for page := (&wire.Answer{More: true}); page.More; {
				times = append(times, timeOf(func() {
					page = m.Query(session, &wire.Query{Kind: wire.Query_HISTORY, Path: "/", AfterNumber: page.History.GetNext()})
				}))
			}
			reportMs(b, name+"-page", slices.Max(times))
		}
		reportMs(b, "snapshot", timeOf(func() { m.Snapshot() }))
		b.ReportMetric(float64(m.HistoryBytes())/(1<<20), "history-MiB")
	}
}

// BenchmarkPauseOfUpkeep rewrites files among a million, 64 to an entry, beside other work. GOGC=100 turns the pacing off.
func BenchmarkPauseOfUpkeep(b *testing.B) {
	const files = 1_000_000
	gcpace.Start()
	c, next := fill(b, files), 0
	for _, beside := range []struct {
		name  string
		start func() (work func())
	}{
		{"nothing", func() func() { return func() { time.Sleep(200 * time.Millisecond) } }},
		{"collection", func() func() { return runtime.GC }},
		{"snapshot", func() func() { s := c.m.Snapshot(); return func() { _, _ = s.WriteTo(io.Discard) } }},
	} {
		b.Run(beside.name, func(b *testing.B) {
			var times []time.Duration
			for b.Loop() {
				for range 10 {
					work, done := beside.start(), make(chan struct{})
					go func() { work(); close(done) }()
					for !isClosed(done) {
						var steps []*wire.Step
						for range 64 {
							next = (next + 7919) % files
							steps = append(steps, writeStep(fmt.Sprintf("/d/file-%07d", next), make([]byte, 100)))
						}
						times = append(times, timeOf(func() { c.call(editCommand(steps...)) }))
						time.Sleep(time.Millisecond)
					}
				}
			}
			slices.Sort(times)
			reportMs(b, "p99", times[len(times)*99/100])
			reportMs(b, "longest", times[len(times)-1])
		})
	}
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
