package diagnosis

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

func history(t *testing.T, tool *cell.Tool, args ...string) []client.HistoryRecord {
	t.Helper()
	return runJSON[[]client.HistoryRecord](t, tool, append([]string{"history", "-n", "0"}, args...)...)
}

func awaitRecord(t *testing.T, c *cell.Cell, path, action, detail string) (found client.HistoryRecord) {
	t.Helper()
	cell.Eventually(t, fmt.Sprintf("a record %q of %s with %q", action, path, detail), func() bool {
		return slices.ContainsFunc(history(t, c.Tool, path, "--action", action), func(r client.HistoryRecord) bool {
			found = r
			return strings.Contains(r.Detail, detail)
		})
	})
	return found
}

func TestHistoryOutlastsAFailOverARestartAndARestore(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Flags: []string{"--snapshot-after=4KiB"}})
	deploy := c.With("CHUBBY_CREDENTIALS=" + c.Issue("deploy", false))
	deploy.MustRun("put", "/app/db/config", strings.Repeat("x", 8<<10))
	deploy.MustRun("rm", "-r", "/app")
	before := history(t, c.Tool, "/app/db/config")
	cell.Expect(t, len(before) == 2 && before[1].Action == "deleted" && before[1].Path == "/app" && before[1].Principal == "deploy" &&
		before[1].PID != 0 && time.Since(before[1].Time).Abs() < 5*time.Minute, "the history is %+v", before)
	same := func(tool *cell.Tool) {
		t.Helper()
		after := history(t, tool, "/app/db/config")
		cell.Expect(t, reflect.DeepEqual(before, after), "the history is now %+v", after)
	}

	old := c.Master()
	old.Kill()
	same(c.Tool)
	old.Start()
	for _, m := range c.Members {
		m.Kill()
	}
	for _, m := range c.Members {
		m.Start()
	}
	same(c.Tool)
	c.WaitReady()
	c.MustRun("verify")

	backup := filepath.Join(c.TempDir(), "backup")
	c.MustRun("backup", backup)
	acts := c.MustRun("history", "--since", "1h")
	for _, words := range [][]string{{"member-joined", "r2, replica"}, {"credentials-issued", "deploy"}, {"backup-started", "admin"}, {"backup-saved", "admin"}} {
		cell.Expect(t, hasLine(acts, words...), "no line has %q:\n%s", words, acts)
	}
	for _, m := range c.Members {
		m.Kill()
	}
	restored := cell.Start(t, cell.Options{Replicas: 1, Backup: backup})
	same(restored.Tool)
	awaitRecord(t, restored, "/", "cell-restored", "r1")
}

func TestHistoryAndLogSayWhyHoldsWereLost(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	m := c.Members[0]

	cut, proxy := c.ConnectThroughProxy(client.Options{Lease: time.Second})
	hold := cell.Lock(t, cut, "/cut", client.LockOptions{})
	proxy.Drop(cell.BothWays)
	lost := awaitRecord(t, c, "/cut", "lost", "its lease ran out")
	cell.Expect(t, lost.Token == hold.Token() && lost.Session == cut.ID() && lost.LastedMs > 0, "the record is %+v", lost)
	awaitLine(t, c.Members, "a session has ended", "its lease ran out", fmt.Sprint("session=", cut.ID()))

	watcher := m.Spawn("watch", "/")
	cell.Eventually(t, "the watch", func() bool { return strings.Contains(watcher.Stderr(), "watching") })
	watcher.Kill()
	died := awaitRecord(t, c, "/", "session-ended", "its process died")
	cell.Expect(t, died.PID == watcher.PID(), "the record is %+v", died)

	leaked := c.Issue("leaked", false)
	s := c.Connect(client.Options{Credentials: leaked})
	cell.Lock(t, s, "/forced", client.LockOptions{})
	cell.Lock(t, s, "/revoked", client.LockOptions{})
	c.MustRun("unlock", "--force", "/forced")
	awaitRecord(t, c, "/forced", "lost", "by force")
	awaitLine(t, c.Members, "an administrative act", "action=force-released", "path=/forced", "principal=admin")
	c.MustRun("credentials", "revoke", "leaked")
	awaitRecord(t, c, "/revoked", "lost", "its access was revoked")
	awaitLine(t, c.Members, "action=credentials-revoked", "detail=leaked", "principal=admin")

	for range 15 {
		_, err := client.Connect(cell.Context(t), client.Options{Credentials: leaked, Getenv: cell.NoEnv})
		cell.Fails(t, err, client.ErrPermissionDenied)
	}
	used := c.Invite("agent")
	invitation := runJSON[[]struct{ ID string }](t, c.Tool, "invite", "list")[0].ID
	c.MustRun("invite", "revoke", invitation)
	refused(t, c.Tool, 77, "invitation", append([]string{"join", used}, c.NewMember("late").Flags()...)...)
	awaitLine(t, c.Members[:1], "refused a join", "invitation") // which is behind all of the refusals in the log
	lines := strings.Count(m.Log(), "refused credentials")
	cell.Expect(t, lines > 0 && lines <= 10 && hasLine(m.Log(), "refused credentials", "leaked", "revoked"), "the log is\n%s", m.Log())
}

func TestHistoryIsPagedAndFollowedThroughAFailOver(t *testing.T) {
	t.Parallel()
	c, ctx := cell.Start(t, cell.Options{}), cell.Context(t)
	admin, team := c.Connect(client.Options{}), c.Issue("team", false)
	cell.Write(t, admin, "/secret", "")
	c.MustRun("acl", "/secret", "--read", "admin")
	for i := range 25 {
		cell.Write(t, admin, fmt.Sprint("/open/", i), "")
		cell.Write(t, admin, "/secret", "")
	}
	reader := c.Connect(client.Options{Credentials: team})
	var paths []string
	for options, pages := (client.HistoryOptions{Limit: 10}), 1; ; pages++ {
		page, err := reader.History(ctx, options)
		cell.OK(t, err)
		for _, r := range slices.Backward(page.Records) {
			paths = append(paths, r.Path)
		}
		if options.Before = page.Earlier; page.Earlier == 0 {
			cell.Expect(t, pages == 3 && len(paths) == 25 && paths[0] == "/open/24" && paths[24] == "/open/0", "%d pages have %q", pages, paths)
			break
		}
	}

	follower := c.With("CHUBBY_CREDENTIALS="+team).Spawn("history", "--follow", "--json", "-n", "1")
	printed := func(path string) func() bool {
		return func() bool { return strings.Contains(follower.Stdout(), `"`+path+`"`) }
	}
	cell.Eventually(t, "the latest record", printed("/open/24"))
	cell.Write(t, admin, "/before", "")
	c.Master().Kill()
	cell.Write(t, admin, "/secret", "")
	cell.Write(t, admin, "/after", "")
	cell.Eventually(t, "the record after the fail-over", printed("/after"))
	cell.Expect(t, strings.Count(follower.Stdout(), "\n") == 3 && printed("/before")(), "it printed\n%s", follower.Stdout())
}

func TestFloodLeavesOtherRecordsAndReplicasAlike(t *testing.T) {
	t.Parallel()
	c, ctx := cell.Start(t, cell.Options{Flags: []string{"--snapshot-after=1MiB"}}), cell.Context(t)
	admin, careless := c.Connect(client.Options{}), c.Connect(client.Options{Credentials: c.Issue("careless", false)})
	cell.OK(t, cell.Lock(t, admin, "/quiet", client.LockOptions{}).Release(ctx))
	follower, busy := c.Followers()[0], "/busy"+strings.Repeat("/"+strings.Repeat("n", 250), 16)
	for i := range 600 {
		if i == 300 {
			follower.Restart() // from its snapshot
		}
		cell.OK(t, cell.Lock(t, careless, busy, client.LockOptions{}).Release(ctx))
	}
	r := c.Run("history", "/busy", "-n", "0")
	cell.Expect(t, r.Code == 0 && strings.Contains(r.Stderr, "dropped") && strings.Count(r.Stdout, "\n") < 1200, "no record was dropped: %s", r.Stderr)
	r = c.Run("history", "/quiet")
	cell.Expect(t, r.Stderr == "" && hasLine(r.Stdout, "locked", "admin") && hasLine(r.Stdout, "released", "admin"), "got %+v", r)
	awaitRecord(t, c, "/", "credentials-issued", "careless")
	c.MustRun("status", "--wait", "--healthy")
	c.MustRun("verify")
	refused(t, c.Tool, 64, "2h", "history", "--since", "yesterday")
}
